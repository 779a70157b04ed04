"""A killed stage's checkpoints are checked against all that it loaded, up to the kill."""

import json
from pathlib import Path

import pytest

from rlyard.pipeline.dvc.lineage import Lineage
from rlyard.pipeline.params.settings_file import StageSettings
from rlyard.pipeline.paths import RESUME
from rlyard.pipeline.stage.load_watch import LoadWatch
from rlyard.system.file_notes import Note
from rlyard.system.files import file_state, write_text

CHECKPOINT, NOTES = RESUME / "train/key/checkpoint", RESUME / "train/notes.jsonl"


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    (tmp_path / "study").mkdir()
    monkeypatch.chdir(tmp_path / "study")
    for day in ("monday", "tuesday"):
        write_text(Path(f"{day}.csv"), "1")


def start():
    return LoadWatch("train", StageSettings(), Lineage({}, {}), CHECKPOINT.parent, False)


def work(kind, name):
    """Do what the worker does: take a note, and then save a checkpoint."""
    path = name if kind == "module" else str(Path(name).absolute())
    with NOTES.open("a") as notes:
        print(json.dumps(Note(kind, path, file_state(path), by_user=True)), file=notes)
    write_text(CHECKPOINT, "weights")


def is_resumed():
    start()
    return CHECKPOINT.exists()


def test_a_checkpoint_from_before_the_first_poll_is_resumed():
    start()
    work("read", "monday.csv")
    assert is_resumed()


@pytest.mark.parametrize("kills", [1, 2])
def test_an_edit_to_a_file_that_was_read_after_the_last_poll_counts(kills):
    watch = start()
    work("read", "monday.csv")
    assert not watch.edits()
    work("read", "tuesday.csv")
    assert kills == 1 or is_resumed()
    Path("tuesday.csv").write_text("22")
    assert not is_resumed()


def test_a_module_that_came_after_the_last_poll_may_have_led_anywhere():
    Path("mine.py").touch()
    watch = start()
    work("read", "monday.csv")
    assert not watch.edits()
    work("module", "mine")
    assert not is_resumed()


def test_what_the_stage_wrote_and_read_after_the_last_poll_is_no_input():
    start()
    work("wrote", "log.csv")
    Path("log.csv").write_text("1")
    work("read", "log.csv")
    Path("log.csv").write_text("1\n2")
    assert is_resumed()


def test_a_workspace_may_move_after_a_kill(tmp_path, monkeypatch):
    watch = start()
    work("read", "monday.csv")
    assert not watch.edits()
    work("wrote", CHECKPOINT)
    monkeypatch.chdir((tmp_path / "study").rename(tmp_path / "moved"))
    assert is_resumed()


def test_the_checkpoints_of_a_release_that_did_not_count_its_notes_are_resumed():
    watch = start()
    work("read", "monday.csv")
    assert not watch.edits()
    (RESUME / "train/notes-recorded.txt").unlink(missing_ok=True)
    assert is_resumed()
