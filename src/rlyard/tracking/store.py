"""Where MLflow keeps a workspace's runs."""

from __future__ import annotations

import os
import sqlite3
from contextlib import closing
from pathlib import Path

EXPERIMENT = "rlyard"


def database(root: Path) -> Path:
    return root.resolve() / "mlruns" / "mlflow.db"


def own_store() -> str | None:
    """The store that the user chose in place of the workspace's."""
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def tracking_uri(root: Path) -> str:
    return own_store() or f"sqlite:///{database(root)}"


def artifact_location(root: Path) -> str:
    return str(database(root).with_name("artifacts"))


def follow_workspace(root: Path) -> None:
    """MLflow stores absolute artifact paths. Point them at where the workspace is now."""
    if own_store() or not database(root).exists():
        return
    new = artifact_location(root)
    with closing(sqlite3.connect(database(root), timeout=60)) as connection, connection:
        query = "SELECT experiment_id, artifact_location FROM experiments WHERE name = ?"
        for experiment, old in connection.execute(query, [EXPERIMENT]).fetchall():
            if old != new:
                connection.execute(
                    "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?",
                    [new, experiment],
                )
                connection.execute(
                    "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts' "
                    "WHERE experiment_id = ?",
                    [new, experiment],
                )
