"""What a run shows in Prefect's UI: each stage's output, and the link to its MLflow run."""

from __future__ import annotations

import contextlib
import logging
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.actions import ArtifactCreate
from prefect.context import TaskRunContext
from prefect.logging.handlers import APILogHandler
from prefect.settings import get_current_settings

from rlyard.pipeline.running.prefect_access import HOME
from rlyard.tracking.links import PrefectTask, for_browser, take_links

_POLL_SECONDS = 3
_UI_OF_SERVE = "http://127.0.0.1:4200"
# Prefect's own loggers would print each line again, or drop it under PREFECT_LOGGING_LEVEL.
_to_server = APILogHandler()


def send_log(text: str, flow_run: str, task_run: str | None, level: int = logging.INFO) -> None:
    """Add a line to the log of a flow run or a task run, and print nothing."""
    fields = {"name": "rlyard", "levelno": level, "msg": text}
    _to_server.emit(
        logging.makeLogRecord(fields | {"flow_run_id": flow_run, "task_run_id": task_run})
    )


def prefect_ui(root: Path | None = None) -> str:
    """Return the address of Prefect's UI. Give `root` in a run that no deployment has started.

    The server of such a run may have no UI, but then `rlyard serve` shows the same database.
    """
    is_private = root and os.environ.get("PREFECT_HOME") == str(root / HOME)
    if is_private and not os.environ.get("PREFECT_UI_URL"):
        return _UI_OF_SERVE
    return for_browser(get_current_settings().ui_url or _UI_OF_SERVE)


def flow_run_page(ui: str, flow_run: object) -> str:
    return f"{ui}/runs/flow-run/{flow_run}"


def current_task(ui: str) -> PrefectTask:
    context = TaskRunContext.get()
    assert context
    flow_run, task_run = str(context.task_run.flow_run_id), str(context.task_run.id)
    page = f"{ui}/runs/task-run/{task_run}"
    return PrefectTask(flow_run, task_run, flow_run_page(ui, flow_run), page)


@contextlib.contextmanager
def linking_to_mlflow(root: Path) -> Iterator[None]:
    """During the block and at its end, link each task to the run that the relay has made for it."""
    stop = threading.Event()

    def send() -> None:
        with contextlib.ExitStack() as stack:
            client, is_last = None, False
            while not is_last:
                is_last = stop.wait(_POLL_SECONDS)
                with contextlib.suppress(Exception):  # The link stays, for the next turn or run.
                    for task, page in take_links(root):
                        client = client or stack.enter_context(get_client(sync_client=True))
                        client.create_artifact(_link_artifact(task, page))
                        send_log(f"This stage in MLflow: {page}", task.flow_run, task.task_run)

    (thread := threading.Thread(target=send, daemon=True)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _link_artifact(task: PrefectTask, page: str) -> ArtifactCreate:
    return ArtifactCreate(
        type="markdown",
        description=f"[This stage in MLflow]({page})",
        data=f"[{page}]({page})",
        flow_run_id=UUID(task.flow_run),
        task_run_id=UUID(task.task_run),
    )
