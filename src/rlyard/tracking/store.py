"""Where MLflow keeps a workspace's runs and models, and under which names."""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from rlyard.system.secret_values import split_login
from rlyard.tracking.workspace_name import FILE, chosen_name, has_any_commit, made_up_name
from rlyard.tracking.workspace_name import workspace_name as workspace_name

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import RegisteredModel

PLAIN_NAME = "rlyard"  # The name in a workspace's own store, and everywhere in earlier releases.
WORKSPACE_TAG = "rlyard.workspace"  # On each run, registered model and version.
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


def is_shared(root: Path) -> bool:
    """Return whether the store is any other than the one in the workspace's mlruns/."""
    address = tracking_uri(root)
    return Path(address.removeprefix("sqlite:///")).resolve() != database(root).resolve()


def _client(root: Path) -> MlflowClient:
    from mlflow import MlflowClient

    return MlflowClient(tracking_uri(root))


def all_pages(search: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
    """Yield the results of one of MLflow's searches, holding only a page at a time."""
    yield from (page := search(*arguments))
    while page.token:
        yield from (page := search(*arguments, page_token=page.token))


def experiment_name(root: Path) -> str:
    """Return the name of the experiment that gets this workspace's runs."""
    return os.environ.get("MLFLOW_EXPERIMENT_NAME") or _name_in_store(root)


def model_name(root: Path, task: str) -> str:
    """Return the name of a task's registered model.

    If two workspaces shared a model under an earlier release, the first to register again keeps it.
    """
    name = _name_in_store(root)
    if name == PLAIN_NAME and is_shared(root) and not chosen_name(root):
        model, own = find_model(_client(root), f"{name}-{task}"), made_up_name(root)
        name = own if model and model.tags.get(WORKSPACE_TAG, own) != own else name
    return f"{name}-{task}"


def find_model(client: MlflowClient, name: str) -> RegisteredModel | None:
    """Return a registered model. Unlike `get_registered_model`, this reads none of its versions."""
    found = client.search_registered_models(f"name = '{name}'")
    return next((model for model in found if model.name == name), None)


def _name_in_store(root: Path) -> str:
    if not is_shared(root):
        return PLAIN_NAME
    return chosen_name(root) or (PLAIN_NAME if _used_plain_name(root) else made_up_name(root))


def _used_plain_name(root: Path) -> bool:
    """Return whether an earlier release sent this workspace's runs to the shared store.

    Their commits tell. The answer is kept in the store, since those runs may be deleted.
    """
    from mlflow.exceptions import MlflowException

    if (root / FILE).exists():
        return False
    client, key = _client(root), f"{WORKSPACE_TAG}.{made_up_name(root)}"
    try:
        experiment = client.get_experiment_by_name(PLAIN_NAME)
    except MlflowException as error:
        if error.error_code != "PERMISSION_DENIED":  # Then it is another team's.
            raise
        return False
    if experiment is None or key in experiment.tags:
        return experiment is not None and experiment.tags[key] == "true"
    is_ours = _has_run_of(root, client, experiment.experiment_id)
    with suppress(MlflowException):  # It may be deleted, or only for others to change.
        client.set_experiment_tag(experiment.experiment_id, key, str(is_ours).lower())
    return is_ours


def _has_run_of(root: Path, client: MlflowClient, experiment: str) -> bool:
    from mlflow.entities import ViewType

    pipelines = "tags.`rlyard.pipeline_run` != ''"
    runs = all_pages(client.search_runs, [experiment], pipelines, ViewType.ALL)
    return has_any_commit(root, (run.data.tags.get("mlflow.source.git.commit", "") for run in runs))


def artifact_location(root: Path) -> str:
    return str(database(root).with_name("artifacts"))


def table_of_runs(root: Path) -> str:
    """Return the page of MLflow's UI that lists the learners' runs, with their scores."""
    client = _client(root)
    if (experiment := client.get_experiment_by_name(experiment_name(root))) is None:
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
    if is_shared(root) or not database(root).exists():
        return
    with closing(sqlite3.connect(database(root), timeout=60)) as connection, connection:

        def follow(table: str, column: str) -> int:
            """Change the column's paths that lead elsewhere, and return how many those were."""
            query = (
                f"UPDATE {table} SET {column} = :new || "
                f"substr({column}, instr({column}, :end) + length(:end)) "
                f"WHERE instr({column}, :end) AND instr({column}, :new) != 1"
            )
            values = {"new": artifact_location(root), "end": "/mlruns/artifacts"}
            return connection.execute(query, values).rowcount

        if follow("experiments", "artifact_location"):
            follow("runs", "artifact_uri")
            follow("logged_models", "artifact_location")
        for column in ("source", "storage_location"):  # Versions outlive their experiment.
            follow("model_versions", column)


def move_version(root: Path, name: str, version: str, folder: str) -> None:
    """Point a version in the workspace's store at other files. MLflow has no call for that."""
    with closing(sqlite3.connect(database(root), timeout=60)) as connection, connection:
        connection.execute(
            "UPDATE model_versions SET source = ?, storage_location = ? "
            "WHERE name = ? AND version = ?",
            [folder, folder, name, int(version)],
        )
