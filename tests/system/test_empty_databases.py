"""A new workspace's databases start from an empty copy in the user's cache."""

import sqlite3
from contextlib import closing

from rlyard.system.empty_databases import from_empty_copy


def open_and_add_a_row(file):
    """Return whether the database was copied, and its rows."""
    with from_empty_copy(file, "pytest") as is_copied, closing(sqlite3.connect(file)) as database:
        database.execute("CREATE TABLE IF NOT EXISTS runs (name)")
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("INSERT INTO runs VALUES (?)", [file.stem])
        return is_copied, [name for (name,) in database.execute("SELECT name FROM runs")]


def test_the_copy_holds_no_workspace_s_rows_and_a_damaged_one_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("RLYARD_CACHE", str(tmp_path / "cache"))
    assert open_and_add_a_row(tmp_path / "a.db") == (False, ["a"])
    assert open_and_add_a_row(tmp_path / "a.db") == (False, ["a", "a"])
    assert open_and_add_a_row(tmp_path / "b.db") == (True, ["b"])
    next(tmp_path.glob("cache/databases/*")).write_text("damaged" * 99)
    assert open_and_add_a_row(tmp_path / "c.db") == (False, ["c"])
    assert open_and_add_a_row(tmp_path / "d.db") == (True, ["d"])
