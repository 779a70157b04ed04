"""Putting the deployments of prefect.yaml on a server, without undoing what users set there."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prefect import get_client
from prefect.exceptions import ObjectNotFound

from rlyard.pipeline.params.document import parse_yaml
from rlyard.system.errors import UserError
from rlyard.system.files import read_text, write_json
from rlyard.system.secret_values import hide_secrets

FILE = "prefect.yaml"


@dataclass(frozen=True)
class Deployments:
    """The deployments of a workspace that one worker runs: those in the first one's work pool."""

    root: Path
    document: dict[str, Any]
    entries: list[dict[str, Any]]

    @classmethod
    def read(cls, root: Path) -> Deployments:
        document = parse_yaml(read_text(root / FILE), FILE, "safe")
        try:
            listed = document["deployments"]
            pools = {each["name"]: each["work_pool"]["name"] for each in listed}
            first = pools[listed[0]["name"]]
        except (LookupError, TypeError):
            raise UserError(
                f"{FILE} should list deployments, each with a name and a work pool."
            ) from None
        return cls(root, document, [each for each in listed if pools[each["name"]] == first])

    @property
    def names(self) -> list[str]:
        return [each["name"] for each in self.entries]

    @property
    def pool(self) -> str:
        return str(self.entries[0]["work_pool"]["name"])

    @property
    def in_docker(self) -> bool:
        return "image" in (self.entries[0]["work_pool"].get("job_variables") or {})

    def deploy_missing(self, flow: str) -> list[str]:
        """Deploy those that the pool lacks, and return their names.

        One that moves here from another pool brings its schedules, and stays paused if it was.
        """
        missing = []
        with get_client(sync_client=True) as client:
            for entry in self.entries:
                try:
                    present = client.read_deployment_by_name(f"{flow}/{entry['name']}")
                except ObjectNotFound:
                    missing.append(entry)
                    continue
                if present.work_pool_name == self.pool:
                    self._refuse_another_folder(entry, present)
                else:
                    schedules = [_as_written(each) for each in present.schedules]
                    missing.append(entry | {"schedules": schedules, "paused": present.paused})
        if missing:
            self._deploy(missing)
        return [each["name"] for each in missing]

    def _refuse_another_folder(self, entry: dict[str, Any], present: Any) -> None:
        """Raise if the server's deployment was made from `$PWD` in another workspace."""
        folders = [
            arguments.get("directory", "")
            for step in present.pull_steps or ()
            for arguments in step.values()
        ]
        folders += [each.rpartition(":")[0] for each in present.job_variables.get("volumes", ())]
        is_ours = any(Path(folder).resolve() == self.root.resolve() for folder in folders if folder)
        if "$PWD" in str(entry) and not is_ours:
            raise UserError(
                f"The server's deployment {entry['name']} runs another folder than {self.root}. "
                "If this workspace takes its place, type `prefect deploy --all` here. Otherwise "
                f"give the deployments and the pool other names in {FILE}."
            )

    def _deploy(self, entries: list[dict[str, Any]]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            write_json(file := Path(folder, FILE), self.document | {"deployments": entries})
            command = [sys.executable, "-P", "-m", "prefect", "--no-prompt", "deploy", "--all"]
            done = subprocess.run(
                [*command, "--prefect-file", str(file)],
                cwd=self.root,
                env=os.environ | {"PWD": str(self.root)},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
        if done.returncode:
            raise UserError(
                f"Prefect could not deploy {FILE}:\n{hide_secrets(done.stdout[-2000:])}"
            )


def _as_written(schedule: Any) -> dict[str, Any]:
    """Return a server's schedule in the form that prefect.yaml has for it."""
    own = schedule.model_dump(mode="json", include={"active", "slug", "parameters"})
    fields = schedule.schedule.model_dump(mode="json") | own
    return {name: value for name, value in fields.items() if value is not None}
