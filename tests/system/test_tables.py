import contextlib
import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlyard.readers.tables import plain_name, read_table, write_table
from rlyard.system.errors import UserError


def read(tmp_path, content):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    table = read_table(path, lambda cell: plain_name(cell) in ("a", "b"), "a and b")
    return [table.numbers(column).tolist() for column in range(len(table.header))]


@given(
    rows=st.lists(st.tuples(*[st.floats(-1e9, 1e9)] * 2), min_size=1, max_size=8),
    style=st.sampled_from([",.", ";,", ";.", "\t.", "\t,"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from([[], ["Zähler 7", ""]]),
)
def test_numbers_survive_any_way_of_saving(tmp_path, rows, style, newline, encoding, title):
    (delimiter, mark), rows = style, [(0.5, 0.25), *rows]
    lines = [delimiter.join(map(repr, row)).replace(".", mark) for row in rows]
    text = newline.join([*title, f"A{delimiter}b", *lines, ""])
    assert read(tmp_path, text.encode(encoding)) == np.transpose(rows).tolist()


@given(st.text('0123456789.,;-+eE\t "\n_naif', max_size=40) | st.binary(max_size=40))
def test_any_content_gives_finite_numbers_or_a_user_error(tmp_path, body):
    with contextlib.suppress(UserError):
        header = b"a,b\n" if isinstance(body, bytes) else "a,b\n"
        assert np.isfinite(read(tmp_path, header + body)).all()


@given(st.lists(st.lists(st.text('x1 ,"\n', max_size=4).map(str.strip), max_size=4), max_size=9))
def test_ragged_rows_keep_their_cells_and_their_numbers_in_a_spreadsheet(tmp_path, rows):
    with (file := tmp_path / "table.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([["a"] * 4, *rows])
    table = read_table(file, lambda cell: cell == "a", "a")
    padded = [(n, row + [""] * (4 - len(row))) for n, row in enumerate(rows, 2) if any(row)]
    assert list(zip(table.lines, table.rows, strict=True)) == padded


@pytest.mark.parametrize("content", ["a\n0,5\n", "a,\n0.5,\n", "a;\n0,5;\n"])
def test_a_lone_column_may_have_decimal_commas_or_a_trailing_separator(tmp_path, content):
    (tmp_path / "one.csv").write_text(content)
    table = read_table(tmp_path / "one.csv", lambda cell: plain_name(cell) == "a", "a")
    assert table.numbers(0).tolist() == [0.5]


def test_thousands_are_read_only_where_the_file_settles_the_mark(tmp_path):
    assert read(tmp_path, "a;b\n1.234;0,5\n") == [[1234.0], [0.5]]
    assert read(tmp_path, "a;b\n1.234;0.5\n") == [[1.234], [0.5]]
    with pytest.raises(UserError, match=r"column 'a', row 2: '1.234' may be 1.234 or 1234"):
        read(tmp_path, "a;b\n1.234;7\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,5,2,5\n", "row 2: 4 cells under 2 headers"),
        ("a,b\n1\n", "column 'b', row 2: no value"),
        ("a,b\n1_000,2\n", "'1_000' is not a finite number"),
        ("x,y\n1,2\n", "no header row with a and b"),
        (b"PK\x03\x04\0\0", "not a text file"),
    ],
)
def test_faults_are_located(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)


def test_written_text_is_never_a_formula(tmp_path):
    write_table(tmp_path / "out.csv", ["agent", "score"], [["=1+1", -0.5]])
    assert (tmp_path / "out.csv").read_text() == "agent,score\n'=1+1,-0.5\n"


def test_spaces_may_group_thousands_and_accents_match_however_they_are_stored(tmp_path):
    (file := tmp_path / "table.csv").write_text("Cafe\u0301;b\n1\u00a0200,5;1'000\n")
    table = read_table(file, lambda cell: plain_name(cell) == "caf\u00e9", "its name")
    assert [table.numbers(0)[0], table.numbers(1)[0]] == [1200.5, 1000]
