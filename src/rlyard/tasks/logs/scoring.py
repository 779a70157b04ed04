"""Estimating a policy's return in the learned model, with measures of how reliable that is."""

from __future__ import annotations

from typing import Any

from rlyard.tasks.interface import BatchEnv, Policy
from rlyard.tasks.logs.task import LogsTask
from rlyard.tasks.rollout import play
from rlyard.tasks.scorer import Played, Sample, Scorer

WORST_ERROR = 0.5  # As a share of the spread of what is predicted.


def model_warning(facts: dict[str, Any]) -> str:
    errors = {"observations": facts["state_error"], "rewards": facts["reward_error"]}
    worst = max(errors, key=errors.__getitem__)
    if errors[worst] <= WORST_ERROR:
        return ""
    return (
        f"The model predicts held-out episodes badly: its error in the {worst} is "
        f"{errors[worst]:.0%} of their spread. Don't trust these estimates."
    )


class LogsScorer(Scorer):
    task: LogsTask

    def describe(self) -> dict[str, Any]:
        return {"model": self.task.facts, "warning": model_warning(self.task.facts)}

    def play(self, env: BatchEnv, policy: Policy, split: str, agent: str = "") -> Played:
        """Play every episode in each model. All the models start from the same states."""
        outcome = play(env, policy)
        (result,) = outcome.results
        returns = outcome.returns.reshape(-1, self.task.facts["episodes"])
        doubt = "the model predicts the logs badly" if model_warning(self.task.facts) else ""
        measures = {name: float(value or 0) for name, value in result.items()}
        return Played(measures, sample=Sample(returns, "episodes", doubt=doubt))
