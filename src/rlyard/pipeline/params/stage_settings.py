"""Working out every stage's settings file from params.yaml. This is the work of `configure`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from rlyard.agents.registry import OWN
from rlyard.agents.starting import STARTS_FROM
from rlyard.agents.task_settings import borrowed_lists
from rlyard.data.mix import LOGS
from rlyard.pipeline.loaded.revisions import KnownResults
from rlyard.pipeline.params import by_task, starts
from rlyard.pipeline.params.library_code import LibraryCode, folder_of
from rlyard.pipeline.params.schema import ONLINE, Params
from rlyard.pipeline.params.settings_file import StageSettings, settings_path
from rlyard.pipeline.params.stage_kinds import stage_kinds
from rlyard.pipeline.params.task_learners import TaskLearner
from rlyard.pipeline.params.typed_settings import StartSettings, TrainSettings
from rlyard.system.errors import UserError

# This learner's stage has an empty output among the teachers' levels, since `select_teachers` needs
# that folder to exist.
_KEEPS_THE_FOLDER = "hourly_rule"


def all_settings(params: Params, known: KnownResults | None = None) -> dict[Path, StageSettings]:
    """Return each settings file by its path. Call it in the workspace, with DVC's lock held."""
    known, code = known or KnownResults(Path()), LibraryCode()
    return {
        path: settings if settings.skip else _revised(path, settings, known)
        for stage in stage_kinds().values()
        for path, settings in stage.settings_files(params, code)
    }


def _revised(path: Path, settings: StageSettings, known: KnownResults) -> StageSettings:
    def at(revision: int) -> StageSettings:
        return settings.model_copy(update={"revision": revision})

    return at(known.revision_for(path, lambda revision: at(revision).md5))


def compute_block(params: Params) -> dict[str, Any]:
    """Return the part of `compute` that can change a training stage's result."""
    return {"compute": params.compute.model_dump(include={"device", "threads", "deterministic"})}


def learner_path(learner: TaskLearner) -> Path:
    """Return the path of the settings file of a learner's stage."""
    name = learner.name if learner.script == "train" else None
    return settings_path(learner.script, learner.task, name)


def learner_settings(
    params: Params, learner: TaskLearner, code: LibraryCode | None = None
) -> StageSettings:
    """Return the settings of a learner's stage. They have code hashes only if `code` is given."""
    if not learner.is_trained:
        reason = f"the task has no {learner.lacking[0]}" if learner.enabled else "enabled is false"
        return StageSettings(skip=reason)
    kind, is_own = params.kind_of(learner.task), learner.algorithm.name == OWN
    config, start, name = learner.config, None, learner.starts_from
    if source := starts.source_of(params, learner):
        start = StartSettings(policy_hash=source.hash, trains=learner.trains)
        try:
            config = starts.config_with_start(learner, params, source)
        except UserError as error:  # Its source may yet be trained again, earlier in this run.
            start = start.model_copy(update={"refusal": str(error)})
    elif starts.made_by(params, name) or not learner.trains:
        return StageSettings(skip=f"it starts from {name}, which is not there yet")
    values = config.model_dump(mode="python" if is_own else "json")
    # The hash is among the params too, so that `rlyard status` and MLflow show it.
    shown = {f"{learner.block}.{STARTS_FROM}": start.policy_hash} if start else {}
    recorded = None
    if LOGS in (learner.learns_from or ()):
        recorded = tuple(by_task.collect_config(params, learner.task).or_random().mix)
    lists = [key for key in learner.algorithm.observation_keys if values.get(key)]
    return TrainSettings(
        learner=learner.name,
        algorithm=learner.reference,
        params={learner.block: values} | shown | (compute_block(params) if learner.seeded else {}),
        code=code.on_task(learner.script, kind, [folder_of(learner.algorithm)]) if code else {},
        block_key=learner.block,
        folder=learner.folder,
        seeded=learner.seeded,
        has_levels=learner.group == ONLINE or learner.name == _KEEPS_THE_FOLDER,
        learns_from=learner.learns_from,
        recorded=recorded,
        task_features=learner.task_features,
        optional_observations=kind.main_observations if lists else (),
        borrowed_lists=tuple(borrowed_lists(learner.algorithm, kind, values)),
        budget_steps=learner.budgeted.pending_steps,
        start=start,
    )
