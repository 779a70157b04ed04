"""MLflow's model registry: one model for each task, whose versions are policies.

A version's files are a logged model of MLflow's, and belong to no run. So deleting runs, even with
`mlflow gc`, leaves every version whole.
"""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts
from mlflow.entities import LoggedModel, Metric, Param, Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from rlyard.system.errors import UserError
from rlyard.tasks.interface import Context
from rlyard.tracking import store
from rlyard.tracking.aliases import CHAMPION, FORMAT_TAG, FORMAT_VERSION, Aliases
from rlyard.tracking.linked_delivery import LinkingUploader

# Tags of a version: the id of the logged model with its files, and of the run that trained it.
LOGGED_MODEL, TRAINING_RUN = "logged_model", "training_run"
COMMIT, POLICY_HASH = "git_commit", "policy_hash"


class CannotServeError(UserError):
    """A policy can't be packed as a model that serves it."""


def registered_tasks(root: Path) -> list[str]:
    """Return the tasks for which this workspace has a model, also those that it no longer runs."""
    is_shared = store.is_shared(root)
    if not is_shared and not store.database(root).exists():
        return []
    client, workspace = MlflowClient(store.tracking_uri(root)), store.workspace_name(root)
    tasks = []
    for prefix in dict.fromkeys([store.model_name(root, ""), f"{workspace}-"]):
        for model in store.all_pages(client.search_registered_models, f"name LIKE '{prefix}%'"):
            task, owner = model.name.removeprefix(prefix), model.tags.get(store.WORKSPACE_TAG)
            # An earlier release named no owner.
            is_ours = owner == workspace if owner else (root / "data" / task).exists()
            if (is_ours or not is_shared) and store.model_name(root, task) == model.name:
                tasks.append(task)
    return tasks


def versions(root: Path) -> list[ModelVersion]:
    """Return all of this workspace's versions."""
    found: list[ModelVersion] = []
    for task in registered_tasks(root):
        search = MlflowClient(store.tracking_uri(root)).search_model_versions
        found += store.all_pages(search, _named(store.model_name(root, task)))
    return found


def lives_in_a_run(version: ModelVersion) -> bool:
    """Return whether an earlier release registered the version, as an artifact of a run."""
    return str(version.source).startswith("runs:/") and POLICY_HASH in version.tags


def _named(model: str) -> str:
    return f"name = '{model}'"


class Registry:
    """One task's registered model."""

    def __init__(self, root: Path, task: str) -> None:
        # Creates the store, or updates its paths if the workspace has moved.
        self.uploader = uploader = LinkingUploader(root)
        self.client, self._experiment = uploader.client, uploader.experiment
        self.root, self.task, self.name = root, task, store.model_name(root, task)
        self._owner = {store.WORKSPACE_TAG: uploader.workspace}
        self.aliases = Aliases(self.client, self.name)

    def claim(self) -> None:
        """Create the model if it is new, and mark it as this workspace's."""
        model = store.find_model(self.client, self.name)
        if model is None:
            tags = self._owner | {FORMAT_TAG: str(FORMAT_VERSION)}
            self.client.create_registered_model(self.name, tags)
        elif model.tags.get(store.WORKSPACE_TAG) != (owner := self.uploader.workspace):
            self.client.set_registered_model_tag(self.name, store.WORKSPACE_TAG, owner)

    def champion(self) -> ModelVersion | None:
        number = self.aliases.get(CHAMPION).version
        return self.get(number) if number else None

    def get(self, number: str) -> ModelVersion:
        try:
            return self.client.get_model_version(self.name, number)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            raise UserError(f"{self.name} has no version {number}.") from None

    def all(self) -> list[ModelVersion]:
        """Return every version, the oldest first."""
        found = store.all_pages(self.client.search_model_versions, _named(self.name))
        return sorted(found, key=lambda version: int(version.version))

    def find(self, tag: str, value: str) -> ModelVersion | None:
        """Return the newest version whose tag has this value, unless its files are lost."""
        query = f"{_named(self.name)} AND tag.{tag} = '{value}'"
        found = self.client.search_model_versions(query, 1, ["version_number DESC"])
        return found[0] if found and not self.has_lost_files(found[0]) else None

    def tag(self, version: ModelVersion, key: str, value: str) -> None:
        self.client.set_model_version_tag(self.name, str(version.version), key, value)

    def add(
        self, policy: Path, context: Context, tags: Mapping[str, str], metrics: Mapping[str, float]
    ) -> ModelVersion:
        """Register a policy's folder. `metrics` go into a new run if it has no training run."""
        from rlyard.tracking.packaging import save_model

        with tempfile.TemporaryDirectory() as scratch:
            try:
                save_model(policy, context, folder := Path(scratch, "model"))
            except UserError as error:
                raise CannotServeError(str(error)) from None
            run = self.training_run(tags[POLICY_HASH]) or self.new_run(tags, metrics)
            return self.add_version(self.store_files(folder, run), run, tags)

    def store_files(self, folder: Path, run: Run) -> LoggedModel:
        """Upload a model's folder, with a copy of the run's params that outlives the run."""
        params = {name: value for name, value in run.data.params.items() if value}
        model = self.client.create_logged_model(
            self._experiment, self.task.replace(".", "_"), run.info.run_id, self._owner, params
        )
        self.client.log_model_artifacts(model.model_id, str(folder))
        return self.client.finalize_logged_model(model.model_id, "READY")

    def add_version(self, model: LoggedModel, run: Run, tags: Mapping[str, str]) -> ModelVersion:
        run_id = run.info.run_id
        tags = {**tags, **self._owner, LOGGED_MODEL: model.model_id, TRAINING_RUN: run_id}
        if COMMIT in tags:  # The run's own commit is the one that it started from.
            self.client.set_tag(run_id, COMMIT, tags[COMMIT])
        # A source of `models:/ID` would be looked up in the process's default store.
        return self.client.create_model_version(
            self.name,
            model.artifact_location,
            run_id,
            tags,
            await_creation_for=0,  # It is ready at once, and waiting only prints a line.
            model_id=model.model_id,
        )

    def training_run(self, policy_hash: str) -> Run | None:
        """Return the latest run that made a policy, unless it has been deleted."""
        query = f"params.{POLICY_HASH} = '{policy_hash}'"
        found = self.client.search_runs([self._experiment], query, max_results=1)
        return found[0] if found else None

    def new_run(self, tags: Mapping[str, str], metrics: Mapping[str, float]) -> Run:
        """Return a run that stands for a rule, or for a training run that is gone."""
        params = {"task": self.task} | {n: tags[n] for n in ("agent", POLICY_HASH) if n in tags}
        own = self._owner | ({"mlflow.source.git.commit": tags[COMMIT]} if COMMIT in tags else {})
        info = self.client.create_run(self._experiment, tags=own, run_name=self.name).info
        self.client.set_terminated(info.run_id)  # At once: it has no journal to reveal a kill.
        self.client.log_batch(
            info.run_id,
            [Metric(name, value, info.start_time, 0) for name, value in metrics.items()],
            [Param(name, value) for name, value in params.items()],
        )
        return self.client.get_run(info.run_id)

    def has_lost_files(self, version: ModelVersion) -> bool:
        """Return whether an earlier release's version lost its run before it could be copied."""
        return lives_in_a_run(version) and LOGGED_MODEL not in version.tags

    @contextmanager
    def files_of(self, version: ModelVersion) -> Iterator[Path]:
        """Yield a copy of a version's model folder."""
        with tempfile.TemporaryDirectory() as scratch:
            yield files_of(self.client, version, Path(scratch))


def files_of(client: MlflowClient, version: ModelVersion, folder: Path) -> Path:
    """Download a version's model into `folder`, and return where it is."""
    source = version.source
    if lives_in_a_run(version) and LOGGED_MODEL in version.tags:
        source = client.get_logged_model(version.tags[LOGGED_MODEL]).artifact_location
    return Path(download_artifacts(source, dst_path=str(folder), tracking_uri=client.tracking_uri))
