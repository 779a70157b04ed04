"""Turning a user's bytes into text."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlyard.system import files
from rlyard.system.errors import UserError
from rlyard.system.files import read_text

TEXTS = ["", "é", "€,b\n", "a,b\n£,1\n", "°C", "# coding: cp1252\nZähler", "a|é|-1\n" * 900]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_short_files_symbols_and_a_late_accent_are_read_exactly(tmp_path, encoding):
    # From 10 MB on, the library decodes lazily.
    for text in (*TEXTS, "1,2\n" * 2_600_000 + "é,1\n1,2\n"):
        (file := tmp_path / "text").write_bytes(text.encode(encoding))
        is_exact = read_text(file) == text
        assert is_exact, text[:40]


@given(
    text=st.text().filter(lambda text: not text.startswith("\ufeff")),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_unicode_text_is_read_exactly(tmp_path, text, encoding):
    (file := tmp_path / "text").write_bytes(text.encode(encoding))
    assert read_text(file) == text


@pytest.mark.parametrize("rows", [0, 5000])
def test_bytes_that_fit_no_encoding_are_refused(tmp_path, rows):
    (file := tmp_path / "home.csv").write_text("1,2\n" * rows + "消費電力", "shift_jis")
    with pytest.raises(UserError, match=r"home.csv is not a text file in .* Save it as UTF-8"):
        read_text(file)


@given(text=st.text("a\r\n\u2028", max_size=20))
def test_lines_are_whole_wherever_a_piece_ends(text):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "_PIECE", 3)
        lines = list(files.lines_of(text))
    assert "".join(lines) == text.replace("\r\n", "\n").replace("\r", "\n")
    assert all(line.find("\n") == len(line) - 1 for line in lines[:-1])


def test_what_side_environments_import_loads_without_the_decoder():
    code = "import sys, rlyard.readers.tables; sys.exit('charset_normalizer' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_file_marked_as_utf_8_with_a_row_in_windows_1252_is_refused(tmp_path):
    (file := tmp_path / "log.csv").write_bytes("a,b\n".encode("utf-8-sig") + b"caf\xe9,1\n")
    with pytest.raises(UserError, match="is marked as UTF-8, but some of its text"):
        read_text(file)
