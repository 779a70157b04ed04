"""Removing old state from .rlyard/: Prefect's runs, kept scores, logs and checkpoints."""

from __future__ import annotations

import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

from rlyard.pipeline.kept_scores import KeptScores
from rlyard.pipeline.nightly.cleaning.steps import Removal, removal_of_paths, shrink_database
from rlyard.pipeline.paths import LOGS, RESUME, SCORES, STATE
from rlyard.system.errors import UserError

_PREFECT_DATABASE = STATE / "prefect" / "prefect.db"
_SERVERS_LOGS = ("prefect", "prefect-serve", "warm-server")  # Each start writes them anew.
_OLD_FLOW_RUNS = """
    SELECT id FROM flow_run
    WHERE state_type IN ('COMPLETED', 'FAILED', 'CANCELLED', 'CRASHED') AND state_timestamp < ?
    AND flow_id IN (SELECT id FROM flow WHERE name = 'rlyard')
    AND id NOT IN (SELECT flow_run_id FROM artifact_collection WHERE flow_run_id IS NOT NULL)
"""


def state_removals(root: Path, cutoff: float, stages: Collection[str]) -> Iterator[Removal]:
    """Yield the steps that remove what is older than `cutoff`, and of no use to these stages."""

    def old(paths: Iterable[Path]) -> list[Path]:
        return sorted(path for path in paths if _last_change(path) < cutoff)

    if (root / _PREFECT_DATABASE).exists():
        yield _old_flow_runs(root / _PREFECT_DATABASE, cutoff)
    scores = set((root / SCORES).glob("*/*")) - _present_scores(root)
    yield removal_of_paths("kept score", old(scores))
    # A stage's next run replaces its log and its checkpoints, and the report reads its usage.
    stages = {name.partition("/")[0] for name in stages}  # A name may hold a path.
    in_use = {*stages, *_SERVERS_LOGS}
    logs = (
        path for path in (root / LOGS).glob("*") if path.name.removesuffix(".log") not in in_use
    )
    yield removal_of_paths("log", old(logs))
    checkpoints = (path for path in (root / RESUME).glob("*") if path.name not in stages)
    yield removal_of_paths("folder", old(checkpoints), "of abandoned checkpoints")


def _last_change(path: Path) -> float:
    return max(each.lstat().st_mtime for each in (path, *path.rglob("*")))


def _present_scores(root: Path) -> set[Path]:
    files: set[Path] = set()
    for folder in (root / SCORES).glob("*/"):
        with suppress(UserError, FileNotFoundError):  # The task is no longer in use.
            files.update(KeptScores(folder.name, root).files())
    return files


def _old_flow_runs(database: Path, cutoff: float) -> Removal:
    """Return the step that deletes Prefect's ended runs, but for that of the last leaderboard.

    It works whether or not `rlyard serve` is running. Prefect removes old events by itself.
    """
    time = datetime.fromtimestamp(cutoff, UTC).strftime("%Y-%m-%d %H:%M:%S.%f")
    with closing(sqlite3.connect(database, timeout=60)) as connection:
        runs = connection.execute(_OLD_FLOW_RUNS, [time]).fetchall()

    def remove() -> None:
        with closing(sqlite3.connect(database, timeout=60)) as connection:
            connection.execute("PRAGMA foreign_keys = ON")  # A run's tasks and states go with it.
            for run in runs:
                with connection:
                    connection.execute("DELETE FROM log WHERE flow_run_id = ?", run)
                    connection.execute("DELETE FROM artifact WHERE flow_run_id = ?", run)
                    connection.execute("DELETE FROM flow_run WHERE id = ?", run)
        shrink_database(database)

    return Removal("Prefect run", len(runs), 0, remove)
