"""Records of unattended runs: what they hold, what they leave alone, and restoring them."""

import json
import shutil

import pytest
from in_process import run_command
from recorded_runs import (
    JOIN,
    add_remotes,
    append,
    commit,
    dvc_add,
    git,
    night,
    result,
    small_workspace,
    write,
)

from rlyard.pipeline.dvc.graph import plan_run
from rlyard.pipeline.dvc.repository import open_repo
from rlyard.pipeline.loaded.record import Loaded
from rlyard.pipeline.nightly import records, restoring
from rlyard.pipeline.nightly.git import GitError
from rlyard.pipeline.nightly.git import git as unattended_git
from rlyard.pipeline.nightly.loop import StepsFailed
from rlyard.pipeline.nightly.records import list_records, name_version, remove_record
from rlyard.pipeline.nightly.remotes import unpushed_records
from rlyard.pipeline.nightly.restoring import restore
from rlyard.pipeline.params.file import read_params
from rlyard.system.errors import UserError
from rlyard.system.files import file_md5


@pytest.fixture(autouse=True)
def no_git_identity(monkeypatch, tmp_path):
    (tmp_path / "gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))


@pytest.fixture
def root(tmp_path):
    write(root := small_workspace(tmp_path / "site"), {"inputs/a.csv": "a1\n"})
    return root


def restored(name, source, folder):
    """Restore a record, and check that nothing in it is stale."""
    workspace = restore(name, folder, source).workspace
    assert not plan_run(workspace).stages
    return workspace


def git_state(top):
    files = (path for path in (top / ".git").rglob("*") if path.is_file())
    own = ("objects", "rlyard")
    return {path: path.read_bytes() for path in files if not set(own) & set(path.parts[-4:])}


def test_a_night_in_the_middle_of_a_merge_changes_nothing_of_git_s_and_runs_no_hook(root, tmp_path):
    write(root, {"notes.txt": "one\n", "inputs/b.csv": "b1\n"})
    append(root / ".dvc/config", "    autostage = true\n")
    dvc_add(root, "inputs/b.csv")
    commit(root)
    for branch in ("other", "mine"):
        git(root, "checkout", "-b", branch, "main")
        write(root, {"notes.txt": branch})
        commit(root)
    write(root, {"notes.txt": "stashed"})
    git(root, "stash")
    git(root, "merge", "other", check=False)
    for hook in ("reference-transaction", "post-index-change", "pre-commit"):
        write(root, {f".git/hooks/{hook}": f"#!/bin/sh\ntouch {tmp_path / 'hooked'}\n"})
        (root / ".git/hooks" / hook).chmod(0o755)
    write(root, {"stages/head.txt": "uncommitted\n"})
    append(root / "inputs/b.csv", "b2\n")
    before, inode = git_state(root), (root / "inputs/b.csv").stat().st_ino
    assert root / ".git/MERGE_HEAD" in before

    record = night(root)

    assert git_state(root) == before and not (tmp_path / "hooked").exists()
    assert (root / "inputs/b.csv").stat().st_ino == inode
    assert "<<<<" in (root / "notes.txt").read_text()
    assert git(root, "rev-list", record) == record
    assert f"Head: {git(root, 'rev-parse', 'HEAD')}" in git(root, "show", "-s", record)
    assert result(restored(record, root, tmp_path / "new")) == "uncommitted\na1\nb1\nb2\n"


@pytest.mark.parametrize("kind", ["no commit", "detached", "subfolder"])
def test_each_night_is_restored_in_any_kind_of_repository(tmp_path, kind):
    top = tmp_path / "top"
    root = top / "my studies/site" if kind == "subfolder" else top
    small_workspace(root, top, is_committed=kind != "no commit")
    if kind == "detached":
        git(root, "checkout", "--detach")
    write(root, {"inputs/zähler 1.csv": "a1\r\n"})
    first = night(root)
    write(root, {"inputs/zähler 1.csv": "a1\r\na2\r\n"})
    second = night(root)
    assert night(root) == second and [r.commit for r in list_records(root)] == [first, second]
    clone = restored(first[:8], root, tmp_path / "new")
    assert clone == tmp_path / "new" / root.relative_to(top)
    assert (clone / "inputs/zähler 1.csv").read_bytes() == b"a1\r\n" == result(clone).encode()
    assert "zähler" not in git(top, "-c", "core.quotePath=false", "ls-tree", "-r", second)
    assert not list(top.rglob("rlyard-record.*"))


def test_secrets_and_large_data_stay_out_of_git_and_secrets_off_the_dvc_remote(root, tmp_path):
    write(root, {"inputs/big.csv": "b\n", ".gitattributes": "* text=auto\n"})
    add_remotes(root, tmp_path)
    append(root / "inputs/big.csv", "1234567\n" * 140_000)
    append(root / ".gitignore", "private.txt\n")
    append(root / ".dvc/config", "['remote \"web\"']\nurl = https://example.org\npassword = hush\n")
    secrets = (".env", "inputs/.env", "inputs/private.txt", "stages/api_token.txt", "nohup.out")
    secrets += ("inputs/api_keys.json",)
    write(root, dict.fromkeys(secrets, "hush") | {".dvc/config.local": "# hush\n"})
    write(root, {"inputs/a.csv": "a1\r\n"})
    record = night(root)
    assert not git(root, "grep", "-e", "hush", "-e", "1234567", record, check=False)
    stored = [file.read_bytes() for file in (tmp_path / "shelf").rglob("*") if file.is_file()]
    assert stored and not any(b"hush" in content for content in stored)
    assert result(restored(record, tmp_path / "team.git", tmp_path / "new")) == result(root)
    assert (tmp_path / "new/inputs/a.csv").read_bytes() == b"a1\r\n"


@pytest.mark.parametrize("is_branch_pushed", [True, False])
def test_a_record_publishes_no_commit_and_no_unused_file_of_the_user_s(
    root, tmp_path, is_branch_pushed
):
    write(root, {"README.md": "Known\n"})
    add_remotes(root, tmp_path)
    team, published = tmp_path / "team.git", git(root, "rev-parse", "HEAD")
    if not is_branch_pushed:
        git(team, "update-ref", "-d", "refs/heads/main")
        git(root, "update-ref", "-d", "refs/remotes/origin/main")
    for files in ({"stages/head.txt": "hush"}, {"stages/head.txt": "new\n", "draft.txt": "hush"}):
        write(root, files)
        commit(root)
    record = night(root)
    assert git(team, "rev-parse", f"{record}^@") == (published if is_branch_pushed else "")
    assert "hush" not in git(team, "log", "--all", "--patch")
    assert result(clone := restored(record, team, tmp_path / "new")) == "new\na1\n"
    assert (clone / "README.md").exists() == is_branch_pushed


def test_with_no_remote_a_record_has_the_committed_files_but_for_keys(root):
    write(root, {"notes.txt": "Notes", "deploy/server.key": "hush"})
    commit(root)
    names = git(root, "ls-tree", "-r", "--name-only", night(root)).split()
    assert "notes.txt" in names and "deploy/server.key" not in names


@pytest.mark.parametrize("is_committed", [True, False])
def test_a_record_has_the_metrics_and_variables_that_dvc_leaves_to_git(
    root, tmp_path, is_committed
):
    metrics = [{"score.json": {"cache": False}}]
    score = {"cmd": "echo '{\"a\": ${gain}}' >score.json", "deps": ["out"], "metrics": metrics}
    graph = {"vars": ["own.yaml:gain"], "stages": {"join": JOIN, "score": score}}
    write(root, {"dvc.yaml": json.dumps(graph), "own.yaml": "gain: 1\n"})
    first = night(root)
    if is_committed:
        git(root, "add", "score.json", "own.yaml")
        git(root, "commit", "-m", "Scores")
    write(root, {"own.yaml": "gain: 2\n"})
    second = night(root)
    assert (restored(second, root, tmp_path / "new") / "score.json").read_text() == '{"a": 2}\n'
    with open_repo(root) as repo:
        assert repo.metrics.diff(first, second)["diff"]["score.json"]["a"]["diff"] == 1


def test_the_record_has_the_rows_that_the_run_used_though_more_arrived_meanwhile(root, tmp_path):
    write(root, {"inputs/b.csv": "b1\n", "inputs/c.csv": "c1\n"})
    dvc_add(root, "inputs/b.csv")
    git(root, "add", "inputs/c.csv")
    git(root, "commit", "-m", "Data")

    def add_rows(names, row):
        for name in names:
            append(root / f"inputs/{name}.csv", row)

    record = night(
        root,
        after_planning=lambda: add_rows("abc", "early\n"),
        meanwhile=lambda: add_rows("abcd", "late\n"),
    )
    clone = restored(record, root, tmp_path / "new")
    assert [file.read_text() for file in sorted(clone.glob("inputs/*.csv"))] == [
        f"{name}1\nearly\n" for name in "abc"
    ]
    night(root)
    assert result(root).count("late") == 4


def test_code_that_is_edited_during_the_run_is_neither_recorded_nor_registered(root):
    def register(root, commit):
        pytest.fail("It was registered.")

    with pytest.raises(StepsFailed, match="stages has changed"):
        night(root, lambda: write(root, {"stages/head.txt": "edited"}), register)
    assert not list_records(root)


def test_failed_steps_stop_no_other_and_the_next_night_catches_up(root, tmp_path):
    def dead_tracker(root, commit):
        raise ConnectionError("MLflow is down")

    def register(root, commit):
        name_version(root, commit, "rlyard-site", "2")
        return ()

    add_remotes(root, tmp_path)
    (tmp_path / "team.git").rename(tmp_path / "away")
    (tmp_path / "shelf").touch()
    with pytest.raises(StepsFailed, match=r"(?s)pull new data.*DVC remote.*git remote"):
        night(root)
    assert len(unpushed_records(root, read_params(root).nightly)) == 1
    (tmp_path / "away").rename(tmp_path / "team.git")
    (tmp_path / "shelf").unlink()
    append(root / "inputs/a.csv", "a2\n")
    with pytest.raises(StepsFailed, match=r"^Could not register.*MLflow is down$"):
        night(root, register=dead_tracker)
    assert not unpushed_records(root, read_params(root).nightly)
    night(root, register=register)
    first, second = list_records(root)
    assert f"{second.commit[:12]}  " in (listed := run_command(root, "records"))
    assert listed.endswith("rlyard-site/2\n")

    remove_record(root, first)  # It then comes from the remote.
    assert result(restored(first.commit, root, tmp_path / "first")) == "a1\n"
    shutil.rmtree(root)
    run_command(tmp_path, "restore", "rlyard-site/2", "second", "--from", tmp_path / "team.git")
    assert (tmp_path / "second/inputs/a.csv").read_text() == "a1\na2\n"


def test_a_version_s_number_from_two_stores_restores_neither_by_guess(root, tmp_path):
    def register(root, commit):
        name_version(root, commit, "rlyard-site", "1")
        return ()

    add_remotes(root, tmp_path)
    git(tmp_path, "clone", "team.git", "mate")
    append(tmp_path / "mate/inputs/a.csv", "a2\n")
    commits = sorted(night(each, register=register)[:12] for each in (root, tmp_path / "mate"))
    with pytest.raises(UserError, match=f"several records.*{commits[0]}, {commits[1]}"):
        restore("rlyard-site/1", tmp_path / "new", tmp_path / "team.git")
    assert result(restored("rlyard-site/1", root, tmp_path / "new")) == "a1\n"


def test_restore_names_the_rlyard_to_install_and_leaves_nothing_after_a_failure(
    root, tmp_path, monkeypatch
):
    record, present = night(root), restoring.installed()
    assert not restore(record, tmp_path / "same", root).warnings
    monkeypatch.setattr(records, "installed", lambda: present._replace(digest="0", commit="abc"))
    (warning,) = restore(night(root), tmp_path / "other", root).warnings
    assert "install commit abc" in warning
    shutil.rmtree(root / ".dvc/cache")
    for name, folder, message in [
        (record, "same", "not empty"),
        (record, "new", "neither in DVC's cache"),
        (git(root, "rev-parse", "HEAD"), "new", "no record of"),
        ("rlyard-site@champion", "new", "Only MLflow"),
        ("--all", "new", "neither a version"),
    ]:
        with pytest.raises(UserError, match=message):
            restore(name, tmp_path / folder, root)
    assert not list(tmp_path.glob("*new"))
    monkeypatch.setattr(records, "FORMAT_VERSION", 0)
    with pytest.raises(UserError, match="Upgrade rlyard"):
        restore(record, tmp_path / "new", root)


def test_restore_says_what_lay_behind_a_link_or_outside_the_workspace(tmp_path):
    root = small_workspace(tmp_path / "top/site", tmp_path / "top")
    module, table = tmp_path / "top/shared.py", tmp_path / "disk/prices.csv"
    module.write_text("GAIN = 1\n")
    commit(root)
    write(tmp_path, {"top/shared.py": "GAIN = 2\n", "disk/prices.csv": "p1\n"})
    (root / "inputs/disk").symlink_to(table.parent)
    # A stage of rlyard's writes such a record of all that it opened.
    Loaded(files={str(file): file_md5(file) for file in (module, table)}).write(root / "opened")
    loaded = "results/_loaded/join.json"
    command = f"mkdir -p results/_loaded && cp opened {loaded}"
    stage = JOIN | {"cmd": command, "outs": [loaded]}
    write(root, {"dvc.yaml": json.dumps({"stages": {"join": stage}})})
    link, outside = restore(night(root), tmp_path / "new", root).warnings
    assert link.startswith("inputs/disk was a link")
    assert str(module) in outside and outside.endswith(f"The record lacks {table}.")
    assert (tmp_path / "new/shared.py").read_text() == "GAIN = 2\n"


def test_plain_dvc_reads_a_record_s_untracked_inputs(root):
    from dvc.api import read

    first = night(root)
    append(root / "inputs/a.csv", "a2\n")
    assert read("inputs/a.csv", str(root), rev=first) == "a1\n"


def test_a_git_remote_that_never_answers_is_given_up(root, monkeypatch):
    monkeypatch.setenv("RLYARD_GIT_TIMEOUT", "0.3")
    git(root, "config", "remote.slow.url", root)
    git(root, "config", "remote.slow.uploadpack", "sleep 600 #")
    with pytest.raises(GitError, match="did not end"):
        unattended_git(root, "fetch", "slow")
