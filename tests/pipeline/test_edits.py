"""A result is recorded only with the inputs that it came from, and can be made afresh."""

import json
import shutil

import pytest
from commands import call, mlflow_runs
from toy_pipeline import hooks, recorded, toy_workspace

from rlyard.pipeline.dvc.graph import plan_run, stages_to_run
from rlyard.pipeline.dvc.reproducing import Reproducer
from rlyard.pipeline.params.settings_file import StageSettings
from rlyard.pipeline.running.runner import Runner, StageFailed
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.files import file_md5, write_text
from rlyard.system.locations import PACKAGE
from rlyard.tracking.relay import PIPELINE_RUN

WIDEN = "edit('params.yaml', 'width: 64', 'width: 128')"
EDIT = "edit('controllers/mine.py', '1', '22')"
UNDO = "edit('controllers/mine.py', '22', '1')"
system = pytest.mark.system


@pytest.fixture(autouse=True)
def no_relay(monkeypatch):
    monkeypatch.setenv(PIPELINE_RUN, "test")  # It spares each stage MLflow's import.


@pytest.fixture
def root(tmp_path):
    return toy_workspace(tmp_path / "study")


def repro(root, code=0):
    return call(root, "dvc", "repro", "toy", code=code)


def test_edited_params_are_not_recorded_and_undoing_the_edit_resumes(root):
    hooks(root, during=WIDEN)
    assert "train_dt.width changed from 64 to 128 while toy ran" in repro(root, 255)
    assert not recorded(root)
    # None of this changes what the stage read.
    harmless = """
        edit("params.yaml", "generations: 60", "generations: 7  # A comment.")
        edit("params.yaml", "width: 64", "width: 32")
        Path("controllers/mine.py").touch()
        sys.dont_write_bytecode = False
        sys.path.append("controllers")
        import mine
        time.sleep(1.5)
        edit("params.yaml", "width: 32", "width: 64")
    """
    call(root, "git", "checkout", "params.yaml")
    hooks(root, during=harmless)
    assert "resumed" in repro(root)
    assert (root / "controllers/__pycache__").exists() and not stages_to_run(root, ["toy"])


def test_an_edit_that_is_used_and_undone_at_once_is_not_recorded(root):
    hooks(root, during=f"{EDIT}; sys.path.append('controllers'); import mine; {UNDO}")
    assert "controllers/mine.py was edited while toy ran" in repro(root, 255)
    assert not recorded(root)


def test_a_file_behind_a_linked_folder_is_read_and_recorded_though_dvc_skips_it(root, tmp_path):
    write_text(tmp_path / "disk/gain.txt", "1")
    (root / "controllers/disk").symlink_to(tmp_path / "disk")
    read_and_record = """
        from rlyard.pipeline.loaded.recorder import Recorder
        from rlyard.system import file_notes
        file_notes.start_noting(notes := file_notes.begin_notes(Path(".rlyard/notes")), {})
        Path("controllers/disk/gain.txt").read_text(), Path("controllers/mine.py").read_text()
        with file_notes.unnoted():
            print("recorded:", list(Recorder(notes, Path(), ["controllers"]).record().files))
    """
    hooks(root, during=read_and_record)
    assert "recorded: ['controllers/disk/gain.txt']" in repro(root)


@system
@pytest.mark.parametrize(
    ("when", "code", "message"),
    [
        ("during", f"{EDIT}; time.sleep(600)", "controllers/mine.py was edited"),
        ("during", "edit('stages/toy.py', 'afresh', 'anew')", "stages/toy.py was edited"),
        ("during", "os.remove('controllers/mine.py')", "controllers/mine.py was removed"),
        ("during", "Path('controllers/new.py').touch()", "controllers/new.py was added"),
        ("during", "edit('params.yaml', 'seeds: [0]', 'seeds: [0')", "became unreadable"),
        ("after", f"import atexit; atexit.register(lambda: {WIDEN})", "from 64 to 128"),
        (
            "during",
            "os.system('cd controllers; cp mine.py ..; echo >mine.py; sleep 4; cp ../mine.py .')",
            "controllers/mine.py was edited",
        ),
    ],
)
def test_each_kind_of_change_is_named(root, when, code, message):
    hooks(root, **{when: code})
    printed = repro(root, 255)
    assert message in printed and "Run it again" in printed and "Traceback" not in printed
    assert not recorded(root)


@system
def test_checkpoints_from_mixed_inputs_are_not_resumed_even_after_a_kill(root):
    kill = "os.kill(os.getppid(), 9); os.kill(os.getpid(), 9)"
    hooks(root, during=f"{EDIT}; Path('controllers/mine.py').read_text(); {UNDO}; {kill}")
    repro(root, 255)
    hooks(root)
    assert "afresh" in repro(root)


@system
def test_code_that_is_edited_after_python_read_it_is_read_again(root):
    hooks(root, before="""edit('stages/toy.py', '"one"', '"two"'); os.remove('before.py')""")
    repro(root)
    assert (root / "out.txt").read_text() == "two 64"


@system
def test_a_script_that_rewrites_itself_at_each_start_is_not_restarted_for_ever(root):
    hooks(root, before="Path('stages/toy.py').touch()")
    assert "are written each time it starts" in repro(root, 255)


@system
def test_the_runner_drops_what_dvc_hashed_after_the_stage_s_last_check(tmp_path):
    late_edit = "python stages/toy.py && sed -i 's/width: 64/width: 128/' params.yaml"
    root = toy_workspace(tmp_path, late_edit)
    with Runner(root) as runner, pytest.raises(StageFailed, match="from 64 to 128") as failed:
        runner.run("toy")
    assert failed.value.by_user and not recorded(root)


@system
def test_a_temporary_experiment_is_watched_in_its_own_folder(root, monkeypatch):
    monkeypatch.delenv(PIPELINE_RUN)
    for setting in (("user.name", "rlyard"), ("user.email", "rlyard@localhost")):
        call(root, "git", "config", *setting)
    for edited, refused in ((root / "controllers/mine.py", False), ("controllers/mine.py", True)):
        hooks(root, during=f"edit('{edited}', '1', '11')")
        call(root, "git", "add", ".")
        call(root, "git", "commit", "-m", "Try")
        printed = call(root, "sh", "-c", "dvc exp run --temp toy; true")
        assert ("controllers/mine.py was edited" in printed) == refused
    assert recorded(root) == ["python stages/toy.py"]
    assert [run.info.status == "FINISHED" for run in mlflow_runs(root)[1][1::2]] == [True, False]


@system
def test_an_edit_to_the_installed_library_is_caught_with_no_link_to_it(tmp_path, monkeypatch):
    root = toy_workspace(tmp_path / "study", deps=["data/_settings/toy.yaml"])
    shutil.copytree(PACKAGE, tmp_path / "site/rlyard", ignore=shutil.ignore_patterns("__py*__"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    key, file = "src/rlyard/system/cores.py", tmp_path / "site/rlyard/system/cores.py"
    settings = StageSettings(code={key: file_md5(file)})
    write_text(root / "data/_settings/toy.yaml", settings.as_text())
    hooks(root, during=f"edit('{file}', 'import os', 'import os  # Edited.')")
    assert f"{key} was edited while toy ran" in repro(root, 255)
    assert not recorded(root) and not (root / "src").exists()


@system
def test_an_experiment_s_copy_of_the_library_must_be_the_one_that_runs(tmp_path):
    create_workspace(tmp_path, "tiny")
    (tmp_path / "src/rlyard").unlink(missing_ok=True)
    shutil.copytree(PACKAGE, tmp_path / "src/rlyard", ignore=shutil.ignore_patterns("__py*__"))
    (tmp_path / "src/rlyard/system/cores.py").write_text("# As it was when it was queued.")
    printed = call(tmp_path, "dvc", "repro", "prepare", code=255)
    assert "cores.py is running, but differs from src/rlyard/system/cores.py" in printed


@system
def test_force_replaces_a_cached_result_for_good_and_updates_what_follows(root, monkeypatch):
    monkeypatch.delenv(PIPELINE_RUN)
    hooks(root, during="result = 'wrong'")
    call(root, "dvc", "repro")
    hooks(root, during="raise RuntimeError")  # To leave a checkpoint.
    call(root, "dvc", "repro", "--force", "toy", code=255)
    hooks(root)
    assert "Did you mean toy?" in call(root, "rlyard", "run", "--force", "tox", code=2)
    assert "afresh" in call(root, "rlyard", "run", "--force", "toy")
    assert (root / "copy.txt").read_text() == "one 64"
    assert recorded(root).count("python stages/toy.py") == 2  # In the lock, and once in the cache.
    for name in ("dvc.lock", "out.txt"):
        (root / name).unlink()
    assert "is cached" in repro(root) and (root / "out.txt").read_text() == "one 64"


@system
def test_forcing_a_group_keeps_the_results_of_other_params(tmp_path):
    call(tmp_path, "dvc", "init", "--no-scm")
    do = {"cmd": "echo ${item} > ${item}", "params": ["n"], "outs": ["${item}"]}
    stages = {"echo": {"foreach": ["a", "b"], "do": do}}
    (tmp_path / "dvc.yaml").write_text(json.dumps({"stages": stages}))
    for n in (1, 2):
        (tmp_path / "params.yaml").write_text(f"n: {n}")
        call(tmp_path, "dvc", "repro")
    plan_run(tmp_path, forced=["echo"])
    assert set(stages_to_run(tmp_path)) == {"echo@a", "echo@b"}
    with Reproducer(tmp_path) as reproducer, pytest.raises(ZeroDivisionError):
        reproducer.reproduce("echo@a", lambda *_: 1 / 0)  # It fails once it has been started.
    assert sorted(recorded(tmp_path)) == ["echo a > a", *["echo b > b"] * 3]
    assert "Running stage" in call(tmp_path, "dvc", "repro", "echo@a")
    assert set(stages_to_run(tmp_path)) == {"echo@b"}
