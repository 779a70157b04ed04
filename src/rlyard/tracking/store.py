"""Where MLflow keeps a workspace's runs."""

from __future__ import annotations

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

from rlyard.system.secret_values import split_login

EXPERIMENT = "rlyard"
_ADDRESS = "MLFLOW_TRACKING_URI"
_LEARNERS = "params.algorithm != ''"
_PARAMS = ("task", "algorithm", "seed", "data_set")
_SCORES = ("final/validation", "final/test", "estimated/validation", "estimated/test")


def database(root: Path) -> Path:
    return root.resolve() / "mlruns" / "mlflow.db"


def own_store() -> str | None:
    """Return the store that the user chose in place of the workspace's.

    MLflow quotes a server's address in its errors, which logs and Prefect keep. Any login in the
    address is therefore moved to the variables that MLflow has for one.
    """
    address, user, password = split_login(os.environ.get(_ADDRESS, ""))
    if password and address.startswith(("http://", "https://")):
        os.environ[_ADDRESS] = address
        os.environ["MLFLOW_TRACKING_USERNAME"] = unquote(user)
        os.environ["MLFLOW_TRACKING_PASSWORD"] = unquote(password)
    return os.environ.get(_ADDRESS) or None


def tracking_uri(root: Path) -> str:
    return own_store() or f"sqlite:///{database(root)}"


def artifact_location(root: Path) -> str:
    return str(database(root).with_name("artifacts"))


def table_of_runs(root: Path) -> str:
    """Return the page of MLflow's UI that lists the learners' runs, with their scores."""
    from mlflow import MlflowClient

    client = MlflowClient(tracking_uri(root))
    if (experiment := client.get_experiment_by_name(EXPERIMENT)) is None:
        return ""
    page = f"#/experiments/{experiment.experiment_id}/runs?workflowType=machine_learning"
    if not (runs := client.search_runs([experiment.experiment_id], _LEARNERS, max_results=100)):
        return page
    scores = [name for name in _SCORES if any(name in run.data.metrics for run in runs)]
    columns = [*(f"metrics.`{name}`" for name in scores), *(f"params.`{n}`" for n in _PARAMS)]
    # Sorted by time, as by default, the runs would be folded into their pipeline's.
    view = {"searchFilter": _LEARNERS, "orderByKey": "params.`task`", "orderByAsc": True}
    # An address can't choose columns. This is the tag that the UI writes to share a view.
    state = json.dumps(view | {"selectedColumns": columns})
    client.set_experiment_tag(experiment.experiment_id, "mlflow.sharedViewState.learners", state)
    return f"{page}&viewStateShareKey=learners"


def move_default_experiment(root: Path) -> None:
    """Point MLflow's own experiment, in a copy of an empty store, at this workspace."""
    with closing(sqlite3.connect(database(root), timeout=60)) as connection, connection:
        query = "UPDATE experiments SET artifact_location = ? WHERE experiment_id = 0"
        connection.execute(query, [str(database(root).with_name("0"))])


def follow_workspace(root: Path) -> None:
    """Point MLflow's artifact paths, which are absolute, at where the workspace is now."""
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
