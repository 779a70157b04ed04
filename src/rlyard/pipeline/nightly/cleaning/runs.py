"""Removing this workspace's old MLflow runs and logged models, with their files."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from mlflow import MlflowClient
from mlflow.entities import Run, ViewType
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from rlyard.pipeline.nightly.cleaning.steps import Removal, shrink_database
from rlyard.pipeline.nightly.store_trailer import present_store
from rlyard.system.files import folder_bytes
from rlyard.tracking import store
from rlyard.tracking.connection import TrackerError
from rlyard.tracking.delivery import PARENT_TAG, PIPELINE_RUN_TAG
from rlyard.tracking.store import all_pages

_INPUT_TAG = "dvc.hash."


class _RunFacts(NamedTuple):
    """This holds what the clean-up needs of a run, without its params and metrics."""

    id: str
    name: str
    parent: str | None
    inputs: frozenset[str]  # The DVC hashes of its stage's dependencies.
    status: str
    seconds: float  # The time at which it ended, or else began.
    artifacts: str

    @classmethod
    def of(cls, run: Run) -> _RunFacts:
        info, tags = run.info, run.data.tags
        return cls(
            id=info.run_id,
            name=str(info.run_name),
            parent=tags.get(PARENT_TAG),
            inputs=frozenset(md5 for key, md5 in tags.items() if key.startswith(_INPUT_TAG)),
            status=info.status,
            seconds=max(info.start_time or 0, info.end_time or 0) / 1000,
            artifacts=info.artifact_uri,
        )


class Runs:
    """This reads what the workspace's pipeline has sent to MLflow. `needed` has versions' ids."""

    def __init__(self, root: Path, client: MlflowClient, cutoff: float, needed: set[str]) -> None:
        self._root, self._client, self._cutoff, self._needed = root, client, cutoff, needed
        self._is_local, self._workspace = not store.is_shared(root), store.workspace_name(root)
        # A database has the calls with which `mlflow gc` frees rows. A server's API has none.
        self._backend: Any = client._tracking_client.store
        self._can_purge = hasattr(self._backend, "_hard_delete_run")
        if self._is_local:
            found = list(all_pages(partial(client.search_experiments, ViewType.ALL)))
        elif experiment := client.get_experiment_by_name(name := store.experiment_name(root)):
            found = [experiment]
        else:  # It is not the store that the runs went to.
            raise TrackerError(f"MLflow at {present_store()} has no experiment {name}.")
        self._experiments = [each.experiment_id for each in found]
        view = ViewType.ALL if self._can_purge else ViewType.ACTIVE_ONLY
        runs = all_pages(partial(client.search_runs, self._experiments, run_view_type=view))
        self._runs = [_RunFacts.of(run) for run in runs if self._is_ours(run.data.tags)]

    def _is_ours(self, tags: dict[str, str]) -> bool:
        if self._is_local:
            # Earlier releases named no workspace. A user's own run has none of these tags.
            marks = (store.WORKSPACE_TAG, PIPELINE_RUN_TAG, _INPUT_TAG)
            return any(key.startswith(marks) for key in tags)
        return tags.get(store.WORKSPACE_TAG) == self._workspace

    def inputs_of_versions(self) -> set[str]:
        """Return the hashes of what the versions were trained on. An early one has no record."""
        return {md5 for run in self._runs if run.id in self._needed for md5 in run.inputs}

    def removals(self, in_use: set[str]) -> Iterator[Removal]:
        """Yield the steps that delete the logged models and the runs that are not needed.

        A stage's last run on inputs that are `in_use` is needed, as a later version may lead to it.
        """
        models = {
            model.model_id: model.artifact_location
            for model in all_pages(partial(self._client.search_logged_models, self._experiments))
            if self._is_ours(model.tags) and model.creation_timestamp / 1000 < self._cutoff
            if model.model_id.removeprefix("m-") not in self._needed
        }
        yield self._removal("logged model", "logged_model", "models", list(models.items()))

        last = {
            (run.name, run.inputs): run.id
            for run in sorted(self._runs, key=lambda run: run.seconds)
            if run.status == "FINISHED" and run.inputs and run.inputs <= in_use
        }
        kept: set[str | None] = {*self._needed, *last.values()}
        kept |= {r.id for r in self._runs if r.seconds >= self._cutoff or r.status == "RUNNING"}
        kept |= {run.parent for run in self._runs if run.id in kept}
        # A parent goes after its children, since MLflow's UI lists them under it.
        old = sorted((r for r in self._runs if r.id not in kept), key=lambda run: not run.parent)
        yield self._removal("MLflow run", "run", "", [(run.id, run.artifacts) for run in old])

    def _removal(
        self, noun: str, kind: str, folder: str, things: Sequence[tuple[str, str]]
    ) -> Removal:
        """Return the step that deletes `things`, each an id with the address of its artifacts."""
        delete: Callable[[str], None] = (
            getattr(self._backend, f"_hard_delete_{kind}")
            if self._can_purge
            else getattr(self._client, f"delete_{kind}")
        )
        # In a copy of a workspace, the stored addresses still name the original's folders.
        local = Path(store.artifact_location(self._root), folder)
        sizes = {
            name: folder_bytes(local / name) if self._is_local else _bytes_in(_artifacts(address))
            for name, address in things
        }

        def remove() -> None:
            for name, address in things:  # Files go first, or a kill would leave no way to them.
                if self._is_local and (local / name).exists():
                    shutil.rmtree(local / name)
                elif not self._is_local and sizes[name]:
                    _artifacts(address).delete_artifacts()
                delete(name)
            if self._is_local:
                shrink_database(store.database(self._root))

        return Removal(noun, len(things), sum(sizes.values()), remove)


def _artifacts(address: str) -> ArtifactRepository:
    return get_artifact_repository(address, store.own_store())


def _bytes_in(artifacts: ArtifactRepository, folder: str | None = None) -> int:
    return sum(
        _bytes_in(artifacts, each.path) if each.is_dir else each.file_size or 0
        for each in artifacts.list_artifacts(folder)
    )
