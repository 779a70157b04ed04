"""MLflow's model registry: one model for each task, with the alias `champion` on its best."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from mlflow.entities.model_registry import ModelVersion

from rlyard.tasks.interface import Context
from rlyard.tracking.delivery import JournalUploader
from rlyard.tracking.packaging import save_model

CHAMPION = "champion"


class Registry:
    def __init__(self, root: Path, task: str) -> None:
        # Creates the store, or updates its paths if the workspace has moved.
        uploader = JournalUploader(root)
        self._client, self._experiment = uploader.client, uploader.experiment
        self.name = f"rlyard-{task}"
        if not self._client.search_registered_models(f"name = '{self.name}'"):
            self._client.create_registered_model(self.name)

    def champion(self) -> ModelVersion | None:
        if CHAMPION not in self._client.get_registered_model(self.name).aliases:
            return None
        return self._client.get_model_version_by_alias(self.name, CHAMPION)

    def find(self, tag: str, value: str) -> ModelVersion | None:
        found = self._client.search_model_versions(
            f"name = '{self.name}' AND tag.{tag} = '{value}'"
        )
        return found[0] if found else None

    def add(self, policy: Path, context: Context, tags: Mapping[str, str]) -> ModelVersion:
        client = self._client
        # Mark the run as failed until it succeeds: it has no journal that would reveal a kill.
        run = client.create_run(self._experiment, tags=dict(tags), run_name=self.name).info.run_id
        client.set_terminated(run, "FAILED")
        with tempfile.TemporaryDirectory() as scratch:
            save_model(policy, context, model := Path(scratch, "model"))
            client.log_artifacts(run, str(model), "model")
        client.set_terminated(run, "FINISHED")
        # Refer to the model by run, not by path, so that it is found after the workspace moves.
        return client.create_model_version(self.name, f"runs:/{run}/model", run, tags=dict(tags))

    def with_policy(self, version: ModelVersion, use: Callable[[Path], float]) -> float:
        """Call `use` on a copy of the policy's own folder. No stored code is run."""
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(
                self._client.download_artifacts(str(version.run_id), "model/artifacts", scratch)
            )
            return use(next(folder.glob("*/config.json")).parent)

    def promote(self, version: ModelVersion) -> None:
        self._client.set_registered_model_alias(self.name, CHAMPION, version.version)
