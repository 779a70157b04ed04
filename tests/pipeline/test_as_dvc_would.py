"""The runner's graph, hashes, dvc.lock and run cache are those that DVC itself would have."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest
from commands import call
from dvc.dvcfile import Lockfile
from dvc.utils.serialize import dumps_yaml, load_yaml
from hypothesis import given
from hypothesis import strategies as st

from rlyard.pipeline.dvc.definitions import StageGraph
from rlyard.pipeline.dvc.graph import plan_run, stages_to_run
from rlyard.pipeline.dvc.hashes import PathHashes
from rlyard.pipeline.dvc.repository import open_repo
from rlyard.pipeline.lock_file import LockFile, parse_plain_entry
from rlyard.pipeline.running.runner import Runner
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.errors import UserError

WORDS = st.text("ab1_.-/ :#'é", min_size=1, max_size=50) | st.text("ab1/-", min_size=1, max_size=99)
ITEMS = st.lists(
    st.fixed_dictionaries(
        {"path": WORDS, "hash": st.just("md5"), "md5": st.text("0e1a", min_size=32, max_size=32)}
        | {"size": st.integers(0, 10**9)},
        optional={"nfiles": st.integers(0, 9), "isexec": st.just(True)},
    ),
    min_size=1,
    max_size=2,
)
COMMANDS = st.lists(WORDS, max_size=5).map(lambda words: " ".join(["python", *words]))
ENTRIES = st.fixed_dictionaries({"cmd": COMMANDS, "deps": ITEMS, "outs": ITEMS})
STAGES = {
    "first": {"cmd": ["mkdir -p out/a", "cp in.txt out/a"], "deps": ["in.txt"], "outs": ["out/a"]},
    "second": {"cmd": "echo $DVC_STAGE ${n} > out/b", "params": ["n"], "outs": ["out/b"]},
    "third": {"cmd": "ls -R ../out > c", "wdir": "sub", "deps": ["../out"], "outs": ["c"]},
    "kept": {"cmd": "cat sub/c >> d", "deps": ["sub/c"], "outs": [{"d": {"persist": True}}]},
}


def ordered(entry):
    keys = ("path", "hash", "md5", "size", "nfiles", "isexec")
    lists = {
        key: [{name: item[name] for name in keys if name in item} for item in entry[key]]
        for key in ("deps", "outs")
    }
    return {"cmd": entry["cmd"]} | lists


@given(st.lists(ENTRIES.map(ordered), min_size=1, max_size=3))
def test_dvc_lock_is_read_and_written_as_dvc_does(entries):
    stages = {f"stage@task-{number}": entry for number, entry in enumerate(entries)}
    with tempfile.TemporaryDirectory() as folder:
        LockFile(root := Path(folder)).update(stages)
        assert (root / "dvc.lock").read_text() == dumps_yaml({"schema": "2.0", "stages": stages})
        assert LockFile(root).entries == Lockfile.validate(load_yaml(root / "dvc.lock"))["stages"]


def test_an_entry_of_our_own_is_read_without_a_yaml_parser_even_if_its_lines_are_folded():
    item = {"path": "data/" + "long/" * 20 + "a", "hash": "md5", "md5": "a" * 32, "size": 1}
    entry = {
        "cmd": "python stages/train.py" + " --task a-v1" * 9,
        "deps": [item],
        "outs": [{**item}],
    }
    assert parse_plain_entry(dumps_yaml(entry)) == entry


@pytest.fixture
def root(tmp_path):
    create_workspace(root := tmp_path / "ours")
    (root / "dvc.yaml").write_text(json.dumps({"stages": STAGES}))
    (root / "params.yaml").write_text("n: 1")
    (root / "in.txt").write_text("one")
    for name in ("sub", "out"):
        (root / name).mkdir()
    return root


def run_all(root):
    with Runner(root) as runner:
        for stage in stages_to_run(root):
            runner.run(stage)


def test_a_folder_gets_dvc_s_hash_with_links_large_files_and_ignored_ones(root):
    files = {"a b": b"", "a/é": b"\r\n", "a/b/large": bytes(10**6), "a.b": b"1", "a/x~": b"2"}
    for name, content in (files | {"__pycache__/x": b"3"}).items():
        (file := root / "out" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    (root / "out/empty").mkdir()
    (root / "out/to-file").symlink_to(root / "in.txt")
    (root / "out/to-folder").symlink_to(root / "envs")
    with open_repo(root) as repo:
        (dependency,) = repo.stage.get_target("third").deps
        dependency.save()
        item = PathHashes(repo).of("out").as_item("out")
    expected = (dependency.hash_info.value, dependency.meta.size, 5)
    assert (item["md5"], item["size"], item["nfiles"]) == expected


def test_the_graph_is_dvc_s_with_added_data_and_is_refused_where_dvc_refuses_it(tmp_path):
    create_workspace(tmp_path, "control")
    (tmp_path / "inputs/log.csv").write_text("1")
    with open_repo(tmp_path) as repo:
        repo.add("inputs/log.csv")
    with open_repo(tmp_path) as repo:
        ours, graph = StageGraph(repo).needs, repo.index.graph
        assert ours == {s.addressing: sorted(e.addressing for e in graph[s]) for s in graph}
    assert "inputs/log.csv.dvc" in ours["prepare@CartPole-v1"]
    with (tmp_path / "dvc.yaml").open("a") as file:
        file.write("  mine:\n    cmd: echo\n    outs: [reports]\n")
    with pytest.raises(UserError, match="overlap"):
        plan_run(tmp_path)


def test_stages_of_one_s_own_leave_what_dvc_repro_leaves(root):
    theirs = shutil.copytree(root, root.with_name("theirs"))
    call(theirs, "dvc", "repro")
    run_all(root)
    assert load_yaml(root / "dvc.lock") == load_yaml(theirs / "dvc.lock")
    ours, dvc_s = ({f.relative_to(r) for f in r.glob(".dvc/cache/**/*")} for r in (root, theirs))
    assert ours == dvc_s and (root / "out/b").read_text() == "second 1\n"
    assert not stages_to_run(root)


def test_each_kind_of_change_is_seen_and_the_run_cache_undoes_it(root, capsys):
    def reasons():
        return {name: own.reasons for name, own in plan_run(root).stages.items() if own.reasons}

    run_all(root)
    (root / "in.txt").write_text("two")
    (root / "params.yaml").write_text("n: 2")
    expected = {
        "first": ["in.txt has changed"],
        "second": ["n has changed", "its command has changed"],
    }
    assert reasons() == expected
    run_all(root)
    (root / "in.txt").write_text("one")
    capsys.readouterr()
    run_all(root)
    assert "✓ first (unchanged or cached)" in capsys.readouterr().out
    assert (root / "out/a/in.txt").read_text() == "one"
    shutil.rmtree(root / ".dvc/cache/files")
    assert reasons()["first"] == ["out/a is not in cache"]


def test_a_frozen_stage_is_not_run(root):
    run_all(root)
    stages = STAGES | {"first": STAGES["first"] | {"frozen": True}}
    (root / "dvc.yaml").write_text(json.dumps({"stages": stages}))
    (root / "in.txt").write_text("two")
    assert not stages_to_run(root)
    with pytest.raises(UserError, match="first is frozen"):
        plan_run(root, forced=["first"])
