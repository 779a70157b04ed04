"""Turning journals into MLflow runs: a parent for each pipeline run, a child for each stage.

Each journal is delivered independently. After a temporary failure, such as a server that is down,
the journal stays for the next attempt. A journal that MLflow will never accept in full is moved to
`mlruns/undelivered/` once its stage has ended, and the user is told then.

That happens if its run was deleted, or if it has a damaged line, a newer format, a value that
MLflow rejects or a missing artifact. Moved back to `mlruns/journals/`, it is sent again as a new
run. Stages outlive a deleted parent run, and a deleted experiment is restored.
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock, Timeout
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Metric, Param, Run
from mlflow.exceptions import MlflowException
from pydantic import BaseModel, NonNegativeInt

from rlyard.system.empty_databases import from_empty_copy
from rlyard.system.files import write_json, write_text
from rlyard.tracking import journal, store
from rlyard.tracking.events import (
    Event,
    Start,
    Status,
    UndeliverableError,
    read_events,
    read_start,
)

PARENT_TAG, PIPELINE_RUN_TAG = "mlflow.parentRunId", "rlyard.pipeline_run"
_MAX_PARAM_LENGTH = 6000
_EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}  # Not GenAI's pages.
_RECEIPT, _REASON = "delivered.json", "reason.txt"
_REJECTED, _NOT_FOUND = "INVALID_PARAMETER_VALUE", "RESOURCE_DOES_NOT_EXIST"  # MLflow's codes.


class _Receipt(BaseModel):
    """A receipt records how much of a journal has been delivered, and to which runs."""

    run: str
    parent: str
    offset: NonNegativeInt = 0
    time: int | None = None
    status: Status = "KILLED"  # Until the journal's end says otherwise.
    left_out: list[str] = []  # Descriptions of what could not be delivered.


def _legal(name: str) -> str:
    """Return a user's name with any character that MLflow refuses replaced."""
    parts = (re.sub(r"[^\w\-. :]|^\.+", "_", part) or "_" for part in name.split("/"))
    return "/".join(parts)[:250].rstrip("/")


def _storable(value: object) -> str:
    """Return the value as text for a database, which can't hold a file name's undecodable bytes."""
    return str(value).encode(errors="backslashreplace").decode()[:_MAX_PARAM_LENGTH]


def _has_writer(folder: Path) -> bool:
    try:
        with FileLock(folder / journal.WRITER_LOCK, blocking=False):
            return False
    except Timeout:
        return True


def _read_receipt(folder: Path) -> _Receipt | None:
    try:
        return _Receipt.model_validate_json((folder / _RECEIPT).read_bytes())
    except FileNotFoundError:
        return None
    except ValueError:
        raise UndeliverableError(f"its journal's {_RECEIPT} is damaged") from None


def _set_aside(folder: Path, problem: str) -> None:
    """Move a journal to `undelivered/`, where it is not retried, and tell the user."""
    kept = folder.parent.with_name("undelivered") / folder.name
    kept.parent.mkdir(exist_ok=True)
    shutil.rmtree(kept, ignore_errors=True)  # The same journal, if the user copied it back.
    folder.rename(kept)
    (kept / _RECEIPT).unlink(missing_ok=True)  # So that, moved back, it becomes a whole new run.
    stage = folder.name.partition("-")[2] or folder.name
    message = f"MLflow's record of {stage} is incomplete: {problem}."
    print(f"{message} The journal is kept in {kept}.", file=sys.stderr)
    write_text(kept / _REASON, f"{_storable(message)}\n")


def _open_client(root: Path) -> MlflowClient:
    if address := store.own_store():
        return MlflowClient(address)
    with from_empty_copy(store.database(root), "mlflow") as is_copied:
        if is_copied:
            store.move_default_experiment(root)
        return MlflowClient(store.tracking_uri(root))


class JournalUploader:
    """This delivers a workspace's journals. Several may run at once, since a lock orders them."""

    def __init__(self, root: Path) -> None:
        self._root, self._journals = root, journal.journals_folder(root)
        self._journals.mkdir(parents=True, exist_ok=True)
        self._deleted_parents: set[str] = set()
        # Also keeps two processes from racing to create a new store's tables.
        self._turn = FileLock(self._journals.with_name("delivery.lock"))
        with self._turn:
            self.client = _open_client(root)
            self.workspace = store.workspace_name(root)
            self._experiment_name = store.experiment_name(root)
            self.experiment = self._open_experiment()
            store.follow_workspace(root)

    def _open_experiment(self) -> str:
        """Return the experiment's id. A deleted one is restored, as it still holds the name."""
        name = self._experiment_name
        experiment = self.client.get_experiment_by_name(name)
        if experiment is None:
            location = None if store.is_shared(self._root) else store.artifact_location(self._root)
            return self.client.create_experiment(name, location, _EXPERIMENT_TAGS)
        if experiment.lifecycle_stage == "deleted":
            self.client.restore_experiment(experiment.experiment_id)
            print(
                f"MLflow's experiment {name} was deleted. "
                "It has been restored with its runs, because new runs go there.",
                file=sys.stderr,
            )
        return str(experiment.experiment_id)

    def deliver(self) -> None:
        """Deliver every journal. If any must be tried again later, raise the first one's error."""
        failures = []
        with self._turn:
            folders = sorted(file.parent for file in self._journals.glob(f"*/{journal.EVENTS}"))
            if folders:  # The user may have deleted the experiment since the last time.
                self.experiment = self._open_experiment()
            for folder in folders:
                try:
                    self._deliver(folder)
                except Exception as error:
                    failures.append(error)
        if failures:
            raise failures[0]

    def _deliver(self, folder: Path) -> None:
        alive = _has_writer(folder)  # Before reading, or an ending stage would look killed.
        receipt, problem = None, ""
        try:
            receipt = _read_receipt(folder) or self._start(folder)
            if receipt:
                self._send_new_events(folder, receipt)
        except UndeliverableError as error:
            problem = str(error)
        if alive:
            return
        if receipt:
            self._end(receipt)
        if receipt and receipt.left_out and not problem:
            first, *others = receipt.left_out
            problem = f"it lacks {first}, and {len(others)} more" if others else f"it lacks {first}"
        if problem:
            _set_aside(folder, problem)
        else:
            shutil.rmtree(folder)

    def _runs(self, experiment: str, tag: str, value: str) -> list[Run]:
        return self.client.search_runs(
            [experiment], f"tags.`{tag}` = '{value}'", order_by=["start_time ASC"]
        )

    def _active_run(self, run_id: str) -> Run | None:
        """Return the run, or None if it was deleted or `mlflow gc` has removed it."""
        try:
            run = self.client.get_run(run_id)
        except MlflowException as error:
            if error.error_code != _NOT_FOUND:
                raise
            return None
        return run if run.info.lifecycle_stage == "active" else None

    def _check_active(self, run_id: str) -> None:
        if self._active_run(run_id) is None:
            raise UndeliverableError("its run was deleted, or is in another tracking store")

    def _start(self, folder: Path) -> _Receipt | None:
        start = read_start(folder)
        if start is None:
            return None
        tags = {_legal(name): _storable(value) for name, value in start.tags.items()}
        tags[store.WORKSPACE_TAG] = self.workspace
        try:
            parent = self._open_parent(start, tags)
            run = self.client.create_run(
                self.experiment, start.time, tags | {PARENT_TAG: parent}, _storable(start.stage)
            )
        except MlflowException as error:
            if error.error_code != _REJECTED:
                raise
            reason = error.message.partition("\n")[0][:200]
            raise UndeliverableError(f"MLflow refused to create its run ({reason})") from None
        receipt = _Receipt(run=run.info.run_id, parent=parent)
        write_json(folder / _RECEIPT, receipt.model_dump())
        return receipt

    def _open_parent(self, start: Start, tags: dict[str, str]) -> str:
        if parents := self._runs(self.experiment, PIPELINE_RUN_TAG, start.pipeline_run):
            self.client.update_run(parents[0].info.run_id, status="RUNNING")
            return str(parents[0].info.run_id)
        shared = {name: value for name, value in tags.items() if not name.startswith("dvc.")}
        shared[PIPELINE_RUN_TAG] = start.pipeline_run
        name = time.strftime("pipeline %Y-%m-%d %H:%M:%S", time.localtime(start.time / 1000))
        name = tags.get("rlyard.study", name)
        return str(self.client.create_run(self.experiment, start.time, shared, name).info.run_id)

    def _send_new_events(self, folder: Path, receipt: _Receipt) -> None:
        if (folder / journal.EVENTS).stat().st_size <= receipt.offset:
            return
        self._check_active(receipt.run)
        events, damaged_lines, offset = read_events(folder, receipt.offset)
        left_out = ["what a damaged line of its journal held"] if damaged_lines else []
        left_out += self._send(receipt.run, events, folder)
        for event in events:
            receipt.time = event.time
            if event.kind == "end":
                receipt.status = event.status
        receipt.offset = offset
        receipt.left_out = list(dict.fromkeys(receipt.left_out + left_out))
        write_json(folder / _RECEIPT, receipt.model_dump())

    def _send(self, run: str, events: list[Event], folder: Path) -> list[str]:
        """Send the events, and return descriptions of what was left out."""
        values: list[Metric | Param] = []
        by_policy: dict[str, list[Metric]] = {}
        for event in events:
            if event.kind == "policy":
                by_policy.setdefault(event.name, []).extend(
                    Metric(_legal(name), value, event.time, 0)
                    for name, value in event.metrics.items()
                )
                continue
            if data_set := event.params.get("data_set"):
                self._log_data_set(run, _storable(data_set))
            values += [Param(_legal(n), _storable(value)) for n, value in event.params.items()]
            values += [
                Metric(_legal(name), value, event.time, event.step)
                for name, value in event.metrics.items()
            ]
        for policy_hash, metrics in by_policy.items():
            self._send_to_makers(policy_hash, metrics)
        rejected = self._log(run, values)
        left_out = [f"a value of {value.key}, which MLflow rejected" for value in rejected]
        for event in events:
            if event.kind == "artifact":
                path = folder / journal.ARTIFACTS / event.name
                if os.access(path, os.R_OK):
                    self.client.log_artifact(run, str(path))
                else:
                    left_out.append(f"the artifact {event.name}, whose file is missing")
        return left_out

    def _log_data_set(self, run: str, name: str) -> None:
        """Record the run's data set, by which MLflow can then group runs."""
        digest = hashlib.sha256(name.encode()).hexdigest()[:8]
        self.client.log_inputs(run, [DatasetInput(Dataset(name[:250], digest, "code", "{}"))])

    def _send_to_makers(self, policy_hash: str, metrics: list[Metric]) -> None:
        """Log metrics in the runs that made a policy, which may be from an earlier day, or gone."""
        policy_hash = re.sub(r"\W", "", policy_hash)
        for run in self.client.search_runs(
            [self.experiment], f"params.policy_hash = '{policy_hash}'"
        ):
            self._log(run.info.run_id, metrics)

    def _log(self, run: str, values: Sequence[Metric | Param]) -> list[Metric | Param]:
        """Log the values, and return those that MLflow rejects, found by halving the batch."""
        metrics = [value for value in values if isinstance(value, Metric)]
        params = [value for value in values if isinstance(value, Param)]
        try:
            self.client.log_batch(run, metrics, params)
        except MlflowException as error:
            if error.error_code != _REJECTED:
                raise
            self._check_active(run)  # A run that has just been deleted gives the same code.
            if len(values) == 1:
                return list(values)
            middle = len(values) // 2
            return self._log(run, values[:middle]) + self._log(run, values[middle:])
        return []

    def _end(self, receipt: _Receipt) -> None:
        if self._active_run(receipt.run):
            self.client.set_terminated(receipt.run, receipt.status, receipt.time)
        parent = self._active_run(receipt.parent)
        if parent is None:
            self._report_deleted_parent(receipt)
            return
        if not self._children(parent, "attributes.status = 'RUNNING'", most=1):
            self.client.set_terminated(receipt.parent, self._outcome_of(parent), receipt.time)

    def _children(self, parent: Run, condition: str, most: int = 1000) -> list[Run]:
        """Return the stages' runs that meet the condition, the latest first."""
        query = f"tags.`{PARENT_TAG}` = '{parent.info.run_id}' AND {condition}"
        return self.client.search_runs(
            [parent.info.experiment_id], query, max_results=most, order_by=["start_time DESC"]
        )

    def _outcome_of(self, parent: Run) -> str:
        """Return the worst status of a run's stages. Only a stage's last attempt counts."""
        statuses, unfinished = set(), self._children(parent, "attributes.status != 'FINISHED'")
        for name in {run.info.run_name for run in unfinished}:
            # MLflow's filters can't quote every name, so any other character matches anything.
            pattern = re.sub(r"[^\w@. -]", "%", str(name))
            attempts = self._children(parent, f"attributes.run_name LIKE '{pattern}'")
            statuses.update([run.info.status for run in attempts if run.info.run_name == name][:1])
        return next((bad for bad in ("FAILED", "KILLED") if bad in statuses), "FINISHED")

    def _report_deleted_parent(self, receipt: _Receipt) -> None:
        if receipt.parent not in self._deleted_parents and self._active_run(receipt.run):
            self._deleted_parents.add(receipt.parent)
            print(
                "This pipeline's parent run was deleted in MLflow. Its stages are still recorded.",
                file=sys.stderr,
            )
