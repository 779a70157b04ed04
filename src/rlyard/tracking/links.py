"""The links between Prefect's pages and MLflow's, with the addresses that a browser knows.

Only the relay learns the id of a stage's MLflow run, and perhaps days later, after an outage. It
leaves the link in `mlruns/links/`, from where the next flow to look passes it on to Prefect.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rlyard.system.files import write_json
from rlyard.system.secret_values import split_login

MLFLOW_UI = "RLYARD_MLFLOW_UI"
_FORMAT_VERSION = 1
_LOCAL_MLFLOW_UI = "http://127.0.0.1:5000"  # Where `rlyard ui` shows the workspace's own store.
_VIEW = "?workflowType=machine_learning"  # Otherwise MLflow shows the menus for GenAI.


class PrefectTask(NamedTuple):
    """This names the Prefect task that runs a stage, with its page and that of its flow run."""

    flow_run: str
    task_run: str
    flow_page: str
    task_page: str

    def write(self, file: Path, **more: str) -> None:
        write_json(file, {"format_version": _FORMAT_VERSION} | self._asdict() | more)

    @classmethod
    def read(cls, file: Path) -> tuple[PrefectTask, str] | None:
        """Return a file's task and any `mlflow_page`, or None if it is missing or damaged."""
        try:
            fields = json.loads(file.read_bytes())
            return cls(*(str(fields[name]) for name in cls._fields)), fields.get("mlflow_page", "")
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            return None


def for_browser(address: str) -> str:
    """Return a UI's address without its login, its query and its last slash."""
    return split_login(address).address.partition("?")[0].rstrip("/")


def mlflow_ui() -> str:
    server = os.environ.get("MLFLOW_TRACKING_URI", "")
    default = server if server.startswith(("http://", "https://")) else _LOCAL_MLFLOW_UI
    return for_browser(os.environ.get(MLFLOW_UI) or default)


def run_page(experiment: str, run: str) -> str:
    return f"{mlflow_ui()}/#/experiments/{experiment}/runs/{run}{_VIEW}"


def version_page(model: str, version: str) -> str:
    return f"{mlflow_ui()}/#/models/{model}/versions/{version}{_VIEW}"


def _links_folder(root: Path) -> Path:
    return root / "mlruns" / "links"


def leave_link(root: Path, task: PrefectTask, experiment: str, run: str) -> None:
    """Keep the link from a task to its MLflow run, until a flow passes it on."""
    task.write(_links_folder(root) / f"{run}.json", mlflow_page=run_page(experiment, run))


def take_links(root: Path) -> Iterator[tuple[PrefectTask, str]]:
    """Yield each waiting task with its run's page. A link is deleted once the caller goes on."""
    for file in sorted(_links_folder(root).glob("[!.]*.json")):
        if link := PrefectTask.read(file):
            yield link
        file.unlink(missing_ok=True)
