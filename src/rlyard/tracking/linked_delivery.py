"""Delivering what the runner adds to a journal: the stage's output, and its Prefect task."""

from __future__ import annotations

import shutil
from pathlib import Path

from rlyard.tracking import journal
from rlyard.tracking.delivery import JournalUploader, _has_writer, _Receipt
from rlyard.tracking.links import PrefectTask, leave_link

_DESCRIPTION = "mlflow.note.content"  # MLflow shows it, as Markdown, at the top of a run's page.


class LinkingUploader(JournalUploader):
    """This also gives each run its stage's output, and links it with its Prefect task."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._workspace = root
        self._linked_parents: set[str] = set()

    def deliver(self) -> None:
        # A runner that was killed leaves the folder of a command that had begun no journal.
        for output in journal.journals_folder(self._workspace).glob(f"*/{journal.OUTPUT}"):
            if not output.with_name(journal.EVENTS).exists() and _is_abandoned(output.parent):
                shutil.rmtree(output.parent, ignore_errors=True)
        super().deliver()

    def _send_new_events(self, folder: Path, receipt: _Receipt) -> None:
        super()._send_new_events(folder, receipt)
        if found := PrefectTask.read(folder / journal.PREFECT_TASK):
            self._check_active(receipt.run)
            self._link(found[0], receipt)
            (folder / journal.PREFECT_TASK).unlink()
        output = folder / journal.OUTPUT
        if output.exists() and not _has_writer(folder) and output.stat().st_size:
            self._check_active(receipt.run)
            self.client.log_artifact(receipt.run, str(output))

    def _link(self, task: PrefectTask, receipt: _Receipt) -> None:
        from mlflow.entities import RunTag

        in_flow = {"prefect.flow_run": task.flow_run}
        own = in_flow | {"prefect.task_run": task.task_run}
        tags = {receipt.run: own | {_DESCRIPTION: f"[This stage in Prefect]({task.task_page})"}}
        if receipt.parent not in self._linked_parents and self._active_run(receipt.parent):
            description = f"[This run in Prefect]({task.flow_page})"
            tags[receipt.parent] = in_flow | {_DESCRIPTION: description}
        for run, values in tags.items():
            self.client.log_batch(run, tags=[RunTag(*pair) for pair in values.items()])
        self._linked_parents.add(receipt.parent)
        leave_link(self._workspace, task, self.experiment, receipt.run)


def _is_abandoned(folder: Path) -> bool:
    """Return whether a folder has no writer and no journal. The writer is looked for first."""
    return not _has_writer(folder) and not (folder / journal.EVENTS).exists()
