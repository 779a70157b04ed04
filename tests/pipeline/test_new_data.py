"""New data on its way into an unattended run, from a teammate, an import or `git pull`."""

import pytest
from recorded_runs import (
    add_remotes,
    append,
    dvc_add,
    git,
    night,
    publish,
    result,
    small_workspace,
    train,
    write,
)

from rlyard.pipeline.dvc.graph import plan_run
from rlyard.pipeline.dvc.repository import open_repo
from rlyard.pipeline.nightly.loop import StepsFailed
from rlyard.pipeline.running.runner import Runner
from rlyard.system.errors import UserError


@pytest.fixture
def root(tmp_path):
    root = small_workspace(tmp_path / "site")
    add_remotes(root, tmp_path)
    write(root, {"inputs/a.csv": "a1\n", "inputs/days/1.csv": "d1\n"})
    publish(root, "inputs/a.csv", "inputs/days")
    return root


@pytest.fixture
def mate(root, tmp_path):
    git(tmp_path, "clone", "team.git", "mate")
    write(tmp_path / "mate", {"inputs/a.csv": "a1\n", "inputs/days/1.csv": "d1\n"})
    return tmp_path / "mate"


def test_a_teammate_s_rows_and_files_arrive_beside_local_ones_but_no_code_does(root, mate):
    head = git(root, "rev-parse", "HEAD", "origin/main")
    write(root, {"inputs/days/3.csv": "mine\n"})
    news = {"inputs/a.csv": "a1\nbad\n", "inputs/b.csv": "b1\n", "inputs/days/2.csv": "d2\n"}
    write(mate, news | {"stages/head.txt": "code\n"})
    publish(mate, "inputs/a.csv", "inputs/b.csv", "inputs/days")
    night(root)
    assert result(root) == "a1\nbad\nb1\nd1\nd2\nmine\n"
    for name in ("b.csv", "b.csv.dvc", "days/1.csv"):
        (mate / "inputs" / name).unlink()
    write(mate, {"inputs/a.csv": "a1\na2\n"})
    publish(mate, "inputs/a.csv", "inputs/days")
    night(root)
    assert result(root) == "a1\na2\nd2\nmine\n"
    assert git(root, "rev-parse", "HEAD", "origin/main") == head


def test_a_local_edit_is_never_overwritten_even_after_a_run_has_stored_it(root, mate):
    append(root / "inputs/a.csv", "mine\n")
    train(root)
    append(mate / "inputs/a.csv", "theirs\n")
    publish(mate, "inputs/a.csv")
    with pytest.raises(StepsFailed, match=r"inputs/a\.csv changed both here and on the remote"):
        night(root)
    git(root, "checkout", "inputs/a.csv.dvc")  # As one does before `git pull`.
    git(root, "pull")
    with pytest.raises(UserError, match="has been edited here"):
        night(root)
    assert result(root) == "a1\nmine\nd1\n"
    (root / "inputs/a.csv").unlink()
    night(root)
    assert result(root) == "a1\ntheirs\nd1\n"


def test_moving_an_edit_away_takes_the_remote_s_version_whole(root, mate):
    write(root, {"inputs/days/2.csv": "mine\n"})
    write(mate, {"inputs/days/2.csv": "d2\n"})
    publish(mate, "inputs/days")
    with pytest.raises(StepsFailed, match="Move yours away"):
        night(root)
    (root / "inputs/days").rename(root / "my days")
    night(root)
    assert result(root) == "a1\nd1\nd2\n"


def test_data_that_was_never_pushed_fails_the_night_until_it_is(root, mate):
    write(mate, {"inputs/days/2.csv": "d2\n"})
    publish(mate, "inputs/days", with_data=False)
    with pytest.raises(StepsFailed, match="dvc push"):
        night(root)
    assert result(root) == "a1\nd1\n"
    with open_repo(mate) as repo:
        repo.push(["inputs/days"], remote="shelf")
    night(root)
    assert result(root) == "a1\nd1\nd2\n"


def test_a_pointer_from_git_pull_is_followed_and_not_written_over(root, mate):
    append(mate / "inputs/a.csv", "a2\n")
    publish(mate, "inputs/a.csv")
    git(root, "pull")
    with pytest.raises(UserError, match="has not been downloaded"):
        train(root)
    night(root)
    assert result(root) == "a1\na2\nd1\n"
    write(root, {"inputs/a.csv": "a1\n"})  # Going back by hand is an edit like any other.
    night(root)
    assert result(root) == "a1\nd1\n"


def test_an_import_follows_its_source_unless_it_was_edited_here(root, tmp_path):
    write(tmp_path, {"export.csv": "e1\n"})
    with open_repo(root) as repo:
        repo.imp_url(str(tmp_path / "export.csv"), "inputs/e.csv")
    append(tmp_path / "export.csv", "e2\n")
    night(root)
    assert result(root).endswith("e1\ne2\n")
    append(root / "inputs/e.csv", "mine\n")
    train(root)
    append(tmp_path / "export.csv", "e3\n")
    with pytest.raises(StepsFailed, match="both here and at its source"):
        night(root)
    assert result(root).endswith("e2\nmine\n")
    with open_repo(root) as repo:
        repo.update(["inputs/e.csv.dvc"])
    (tmp_path / "export.csv").unlink()
    with pytest.raises(StepsFailed, match="update the imported data"):
        night(root)
    assert result(root).endswith("e2\ne3\n")


def test_the_runner_stores_new_rows_whatever_the_path_in_their_stage_s_name(root, tmp_path):
    write(root, {"inputs/sub folder/deep/f.csv": "f1\n", "../export.csv": "e1\n"})
    dvc_add(root, "inputs/sub folder/deep/f.csv")
    with open_repo(root) as repo:
        repo.imp_url(str(tmp_path / "export.csv"), "inputs/e.csv")
    for name in ("a.csv", "days/1.csv", "e.csv", "sub folder/deep/f.csv"):
        append(root / "inputs" / name, "new\n")
    plan = plan_run(root)
    assert sum(name.endswith(".dvc") for name in plan.stages) == 4
    with Runner(root, graph=plan.graph) as runner:
        for name in plan.stages:
            runner.run(name)
    assert result(root).count("new") == 4 and not plan_run(root).stages


@pytest.mark.parametrize("key", ["dvc_remote", "git_remote"])
def test_an_unknown_remote_is_refused_before_any_stage(tmp_path, key):
    append((root := small_workspace(tmp_path)) / "params.yaml", f"nightly: {{{key}: tema}}\n")
    with pytest.raises(UserError, match=f"nightly.{key}: ... has no remote tema"):
        night(root)
    assert not (root / "out").exists()
