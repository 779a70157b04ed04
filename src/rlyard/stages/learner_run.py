"""Describing a learner's run from its stage's settings, for the stages that train one."""

from __future__ import annotations

from pathlib import Path

from rlyard.agents.starting import STARTS_FROM, StartingPoint
from rlyard.agents.training import LearnerRun
from rlyard.pipeline.params.typed_settings import StartSettings, TrainSettings
from rlyard.pipeline.paths import STARTS
from rlyard.pipeline.stage.context import Stage
from rlyard.system.errors import UserError


def learner_run(stage: Stage, settings: TrainSettings, prepared: Path) -> LearnerRun:
    """Return what `train_learner` needs to train on the task that is prepared in this folder."""
    paths, folder, seed = stage.paths, settings.folder, stage.seed if settings.seeded else None
    return LearnerRun(
        algorithm=settings.algorithm,
        settings=settings.params[settings.block_key],
        seed=stage.seed,
        device=stage.device,
        deterministic=settings.seeded and stage.deterministic,  # A rule is fitted on the CPU.
        prepared=prepared,
        offline=paths.offline,
        checkpoints=stage.resume_folder,
        policy=paths.policy(folder, seed),
        results=paths.training(folder, seed).parent,
        optional_observations=settings.optional_observations,
        borrowed_lists=settings.borrowed_lists,
        learns_from=settings.learns_from,
        recorded=settings.recorded,
        levels=paths.levels(folder, seed) if settings.has_levels and settings.seeded else None,
        task_features=settings.task_features,
        budget_steps=settings.budget_steps,
        start=starting_point(settings.start),
    )


def starting_point(start: StartSettings | None) -> StartingPoint | None:
    """Return the copy that `configure` has made of the policy to start from, if there is one."""
    if start is None:
        return None
    if start.refusal:
        raise UserError(f"{STARTS_FROM}: {start.refusal}")
    if not (folder := STARTS / start.policy_hash).is_dir():
        raise UserError(f"{STARTS_FROM} has changed since configure ran. Type `rlyard run`.")
    return StartingPoint(folder, start.trains)
