"""The stages that score and rank the controllers: `evaluate` and `report`."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Iterator
from typing import Any

from rlyard.agents.registry import OWN
from rlyard.evaluation.controllers import Controller
from rlyard.learning.job import NO_SIMULATOR
from rlyard.pipeline.params import by_task, task_learners
from rlyard.pipeline.params.library_code import (
    ALL_BUT_STAGES,
    LEARNING,
    LibraryCode,
    folder_of,
    folders_playing,
    stored_algorithm,
)
from rlyard.pipeline.params.schema import Params
from rlyard.pipeline.params.settings_file import StageSettings, settings_path
from rlyard.pipeline.params.stage_kinds import SettingsFiles, StageKind, stage_kinds
from rlyard.pipeline.params.task_learners import TaskLearner
from rlyard.pipeline.params.typed_settings import (
    EvaluateSettings,
    ReportedLearner,
    ReportedTask,
    ReportSettings,
)
from rlyard.pipeline.params.variants import changes_of
from rlyard.pipeline.paths import TaskPaths
from rlyard.system.plugins import is_reference


class Evaluate(StageKind):
    name = "evaluate"
    Settings = EvaluateSettings
    uses = (*LEARNING, "evaluation/*", "evaluation/films/job.py")

    def settings_files(self, params: Params, code: LibraryCode) -> SettingsFiles:
        for task in params.tasks:
            yield settings_path(self.name, task), self.settings_for(params, task, code)

    def settings_for(self, params: Params, task: str, code: LibraryCode) -> StageSettings:
        kind, config = params.kind_of(task), by_task.evaluate_config(params, task)
        if "simulator" not in kind.provides:
            return StageSettings(skip=NO_SIMULATOR)
        trained = [each for each in task_learners.learners_of(params, task) if each.is_trained]
        ranked = [each for each in trained if task_learners.is_ranked(params, each)]
        folders = folders_playing([*kind.baselines, *config.controllers.values()], kind)
        folders += [folder_of(each.algorithm) for each in ranked]
        blocks: dict[str, Any] = {"evaluate": config.model_dump(mode="json")}
        blocks["seeds"] = list(params.seeds)
        if kind.scoring_keys:
            blocks[kind.name] = by_task.task_values(params, task, kind)
        return EvaluateSettings(
            params=blocks,
            code=code.on_task(self.name, kind, folders),
            controllers=tuple(self._controllers(params, task, ranked, code)),
            unranked=tuple(
                each.name for each in trained if not task_learners.is_ranked(params, each)
            ),
            concluding_kind=kind.name if kind.scoring_keys else None,
            films=config.film and kind.can_be_filmed,
        )

    def _controllers(
        self, params: Params, task: str, ranked: list[TaskLearner], code: LibraryCode
    ) -> Iterator[Controller]:
        """Yield the user's controllers, the baselines, the learners and the oracle.

        The user's come first, so that a fault in one shows before the long work.
        """
        kind, config = params.kind_of(task), by_task.evaluate_config(params, task)
        teachers = task_learners.teachers(params, task)

        @functools.cache
        def digest(*folders: str) -> str:
            hashes = code.on_task(self.name, kind, folders)
            return hashlib.sha256(repr(hashes).encode()).hexdigest()[:16]

        baselines = {name: name for name in kind.baselines if name not in config.controllers}
        for agent, policy in {**config.controllers, **baselines}.items():
            yield Controller(
                agent=agent,
                policy=str(teachers.get(policy, policy)),
                may_load_policies=is_reference(policy),
                runs_own_code=is_reference(policy) or stored_algorithm(policy) == OWN,
                code=digest(*folders_playing([policy], kind)),
            )
        for learner in (each for each in ranked if each.name not in config.controllers):
            for seed in params.seeds if learner.seeded else params.seeds[:1]:
                yield Controller(
                    agent=learner.name,
                    policy=str(learner.policy(seed)),
                    algorithm=learner.algorithm.name,
                    seed=seed if learner.seeded else None,
                    refereed=config.referee and not learner.algorithm.is_rule,
                    runs_own_code=learner.algorithm.name == OWN,
                    code=digest(folder_of(learner.algorithm)),
                )
        if kind.oracle:
            actions = str(TaskPaths(task).policy("oracle"))
            yield Controller(agent="oracle", policy=actions, is_replay=True, code=digest())


class Report(StageKind):
    name = "report"
    Settings = ReportSettings
    uses = (*ALL_BUT_STAGES, "stages/task_results.py", "stages/diagnosis.py")

    def settings_files(self, params: Params, code: LibraryCode) -> SettingsFiles:
        adding = [stage for stage in stage_kinds().values() if stage.own_tasks(params)]
        settings = ReportSettings(
            params={"seeds": list(params.seeds)},
            code=code.of_stage(self.name, [path for each in adding for path in each.results_use]),
            tasks={task: _reported(params, task) for task in params.tasks},
            other_tasks={task: each.results for each in adding for task in each.own_tasks(params)},
            reference_scores=params.reference_scores,
        )
        yield settings_path(self.name), settings


def _reported(params: Params, task: str) -> ReportedTask:
    kind = params.kind_of(task)
    learners = {
        each.name: ReportedLearner(
            algorithm=each.algorithm.name,
            folder=each.folder,
            seeded=each.seeded,
            is_ranked=task_learners.is_ranked(params, each),
            starts_from=each.starts_from,
            is_online=each.algorithm.name != OWN
            and each.algorithm.settings_for_steps(each.config, 1, 1) is not None,
            sweep=each.row.sweep if each.row else "",
            changes=changes_of(params, each),
            block=_block_to_change(params, each),
            budget=_budget_of(params, each),
        )
        for each in task_learners.learners_of(params, task)
        if each.is_trained
    }
    return ReportedTask(
        kind=kind.name,
        has_logs=task in params.logs,
        own_controllers=tuple(by_task.evaluate_config(params, task).controllers),
        learners=learners,
        config=by_task.task_values(params, task, kind),
    )


def _block_to_change(params: Params, learner: TaskLearner) -> str:
    """Return the block in which a new setting takes effect, and retrains no other task."""
    is_overridden = params.written("per_task", learner.task, *learner.block.split("."))
    if learner.script == "train" and (is_overridden or len(params.tasks) > 1):
        return f"per_task.{learner.task}.{learner.block}"
    return learner.block


def _budget_of(params: Params, learner: TaskLearner) -> tuple[str, int] | None:
    """Return the key and the steps of the budget, if that decides how long the learner trains."""
    if learner.allowance is None or learner.budgeted.overridden_by:
        return None
    if learner.algorithm.settings_for_steps(learner.config, 1, 1) is None:
        return None
    is_own = params.written("per_task", learner.task, "budget") or len(params.tasks) > 1
    return f"{f'per_task.{learner.task}.' if is_own else ''}budget.steps", learner.allowance.steps


STAGES = (Evaluate(), Report())
