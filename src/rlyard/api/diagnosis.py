"""Telling the caller of `rlyard.train` what went wrong in the run."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rlyard.agents.loading import make_policy
from rlyard.agents.registry import OWN
from rlyard.agents.starting import cost_of_start
from rlyard.api.settings import PER_ITERATION, Plan
from rlyard.learning.diagnosis.advice import Place
from rlyard.learning.diagnosis.findings import Finding, diagnose
from rlyard.learning.diagnosis.run import Rival, Run
from rlyard.learning.history import History
from rlyard.learning.metrics import Log
from rlyard.tasks.rollout import mean_score

if TYPE_CHECKING:
    from rlyard.agents.training import Trained

logger = logging.getLogger(__name__)


class Diagnosis:
    """Keeps what a run logs, and then runs its algorithm's checks."""

    def __init__(self, plan: Plan, seed: int, log: Log) -> None:
        self._plan, self._seed, self._log, self._history = plan, seed, log, History()

    def log(self, step: int, metrics: dict[str, Any]) -> None:
        self._history.add(step, metrics)
        self._log(step, metrics)

    def of_learner(self, done: Trained) -> list[Finding]:
        """Return the findings of a run whose environments are still open."""
        task, name = done.job.task, self._plan.kind.baselines[0]

        def play_baseline() -> Rival | None:
            return (
                Rival(name, mean_score(done.job.validation_env, make_policy(name)))
                if task
                else None
            )

        if not self._plan.algorithm.checks:
            return []
        run = Run(
            self._with_history(done.evidence()),
            lower_is_better=bool(task and task.lower_is_better),
            find_baseline=play_baseline,
        )
        return self._findings(run, task.action_repeat if task else 1)

    def of_team(
        self, settings: Mapping[str, float], measures: Mapping[str, float]
    ) -> list[Finding]:
        """Return the findings of a team, which has no validation."""
        evidence = {"settings": settings, "measures": measures} | cost_of_start(self._plan.start)
        return self._findings(Run(self._with_history(evidence)))

    def _with_history(self, evidence: Mapping[str, Any]) -> dict[str, Any]:
        return {**evidence, "history": self._history.to_json()}

    def _findings(self, run: Run, action_repeat: int = 1) -> list[Finding]:
        is_per_iteration = self._plan.algorithm.name != OWN and "iterations" in run.settings
        steps = self._plan.steps  # The keyword counts the environment's own steps, in all.
        if steps is None and action_repeat > 1 and not is_per_iteration:
            steps = action_repeat * int(run.settings.get("steps", 0))
        renamed = {"steps": PER_ITERATION} if is_per_iteration and self._plan.steps is None else {}
        place = Place(budget=("steps", steps) if steps else None, renamed=renamed)
        try:
            return diagnose(self._plan.algorithm.checks, {self._seed: run}, place)
        except Exception as error:  # A finished policy is worth more than its diagnosis.
            logger.warning("The run was not checked, since that raised %r.", error)
            return []
