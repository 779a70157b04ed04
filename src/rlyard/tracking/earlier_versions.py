"""Taking over a registered model that an earlier release kept.

Such a model has no marks that tell a person's move from rlyard's. The files of its versions are
artifacts of runs, and would be lost with them.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from rlyard.system.files import read_json
from rlyard.tasks.interface import Context
from rlyard.tracking import store
from rlyard.tracking.aliases import CHAMPION
from rlyard.tracking.registry import (
    LOGGED_MODEL,
    POLICY_HASH,
    TRAINING_RUN,
    Registry,
    lives_in_a_run,
)

COPY_OF = "copy_of"  # A version's tag: the number of the version whose files it has.


def take_over(registry: Registry, lower_is_better: bool | None) -> None:
    """Give each version files of its own, and mark the champion. This is done only once."""
    if registry.aliases.has_marks():
        return
    versions = registry.all()
    for version in filter(lives_in_a_run, versions):
        _copy_out(registry, version)
    if champion := registry.champion():
        is_held = not was_left_by_rlyard(champion, versions, lower_is_better)
        registry.aliases.adopt(str(champion.version), is_held)
    else:  # Deleting the alias was then the documented way to get a new champion.
        registry.aliases.adopt(None, is_held=False)


def was_left_by_rlyard(
    champion: ModelVersion, versions: Sequence[ModelVersion], lower_is_better: bool | None
) -> bool:
    """Return whether the tags show that the earlier release would have this champion.

    That release promoted any better version. So a better one on the same data means a rollback,
    and a later one on other data may mean one.
    """
    if lower_is_better is None:
        return len(versions) == 1
    sign = 1 if lower_is_better else -1

    def loss(version: ModelVersion) -> float:
        return sign * float(version.tags.get("validation_score", "nan"))

    return all(
        loss(champion) <= loss(each)
        if each.tags.get("task_hash") == champion.tags.get("task_hash")
        else int(each.version) < int(champion.version)
        for each in versions
    )


def fits(model: Path, context: Context) -> bool:
    """Return whether the model in a folder takes and returns the columns of today's task."""
    stored = read_json(model / "artifacts" / "task.json")
    keys = ("observation_shape", "observation_names", "action_names")
    today = context.observation_space.shape or (), context.observation_names, context.action_names
    return [stored.get(key) for key in keys] == list(map(list, today))


def _own_run(registry: Registry, version: ModelVersion) -> Run | None:
    try:
        return registry.client.get_run(str(version.run_id))
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def _copy_out(registry: Registry, version: ModelVersion) -> None:
    """Copy a version's files out of its run. In the workspace's store, it then uses the copy."""
    client = registry.client
    if LOGGED_MODEL in version.tags:
        model = client.get_logged_model(version.tags[LOGGED_MODEL])
    else:
        own = _own_run(registry, version)
        if own is None or not client.list_artifacts(own.info.run_id, "model"):
            return  # Its files are already lost.
        run = registry.training_run(version.tags[POLICY_HASH]) or own
        with registry.files_of(version) as folder:
            model = registry.store_files(folder, run)
        registry.tag(version, TRAINING_RUN, run.info.run_id)
        registry.tag(version, LOGGED_MODEL, model.model_id)
    if not store.is_shared(registry.root):
        store.move_version(registry.root, registry.name, version.version, model.artifact_location)


def lasting(registry: Registry, version: ModelVersion) -> ModelVersion:
    """Return the version, or a twin of it if deleting a run would break the version itself.

    A server can't be told that a version's files have moved. So the twin has a new number.
    """
    if not (lives_in_a_run(version) and LOGGED_MODEL in version.tags):
        return version
    if twin := registry.find(COPY_OF, str(version.version)):
        return twin
    run = registry.training_run(version.tags[POLICY_HASH]) or registry.new_run(version.tags, {})
    model = registry.client.get_logged_model(version.tags[LOGGED_MODEL])
    return registry.add_version(model, run, version.tags | {COPY_OF: str(version.version)})


def protect_champion(registry: Registry) -> str | None:
    """Move the champion to its twin if it needs one, and return a line that says so."""
    alias = registry.aliases.get(CHAMPION)
    if alias.version is None:
        return None
    twin = lasting(registry, version := registry.get(alias.version))
    if twin is version or not registry.aliases.move(CHAMPION, alias, str(twin.version)):
        return None
    return (
        f"{registry.name} version {twin.version} is a copy of the champion, version "
        f"{version.version}, that no deleted run can break. The alias now names the copy."
    )
