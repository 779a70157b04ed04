import pytest

from rlyard.agents.rules.district.hourly import HourlyRule
from rlyard.system.errors import UserError
from rlyard.system.files import (
    atomic_folder,
    read_versioned,
    read_whole_lines,
    write_json,
    write_text,
)


def test_a_failed_write_leaves_the_old_folder(tmp_path):
    write_text(tmp_path / "out" / "file", "old")
    with pytest.raises(KeyboardInterrupt), atomic_folder(tmp_path / "out") as draft:
        (draft / "file").write_text("new")
        raise KeyboardInterrupt
    assert (tmp_path / "out" / "file").read_text() == "old"
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_folder_of_other_things_is_never_replaced(tmp_path):
    write_text(tmp_path / "thesis.tex", "years of work")
    with pytest.raises(UserError, match="holds something else"), atomic_folder(tmp_path, "ours"):
        pass
    assert (tmp_path / "thesis.tex").exists()


def test_saving_a_policy_spares_a_user_s_config_and_notes(tmp_path):
    rule = HourlyRule([0.0] * 24)
    write_json(tmp_path / "project/config.json", {"mine": True})
    with pytest.raises(UserError, match="rlyard did not write it"):
        rule.save(tmp_path / "project")
    rule.save(tmp_path / "rule")
    write_text(tmp_path / "rule/notes/why.txt", "mine")
    rule.save(tmp_path / "rule")
    assert (tmp_path / "rule/notes/why.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("stored", "message"), [({"format_version": 2}, "Upgrade rlyard"), ({}, "no format_version")]
)
def test_an_unknown_format_is_refused(tmp_path, stored, message):
    write_json(tmp_path / "config.json", stored)
    with pytest.raises(UserError, match=message):
        read_versioned(tmp_path / "config.json", newest=1)


def test_a_half_written_last_line_is_read_only_once_it_is_whole(tmp_path):
    (file := tmp_path / "growing").write_bytes(b"one\nwith\ra return\nhal")
    assert (lines := read_whole_lines(file)) == [b"one\n", b"with\ra return\n"]
    assert read_whole_lines(file, offset := sum(map(len, lines))) == []
    with file.open("ab") as stream:
        stream.write(b"f\nnext")
    assert read_whole_lines(file, offset) == [b"half\n"]
