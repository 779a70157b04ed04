"""How `evaluate` scores a Gymnasium task, and what it tells the report about its episodes."""

from __future__ import annotations

from typing import Any

from rlyard.system.errors import UserError
from rlyard.tasks.gymnasium.task import GymnasiumTask
from rlyard.tasks.interface import BatchEnv, Policy
from rlyard.tasks.scorer import Played, Scorer


class GymnasiumScorer(Scorer):
    task: GymnasiumTask

    def describe(self) -> dict[str, Any]:
        return {"warning": self.task.caveat} if self.task.caveat else {}

    def play(self, env: BatchEnv, policy: Policy, split: str, agent: str = "") -> Played:
        check_takes_raw_observations(self.task, policy, agent)
        return super().play(env, policy, split, agent)


def check_takes_raw_observations(task: GymnasiumTask, policy: Policy, agent: str = "") -> None:
    """Refuse a policy that was trained while the environment's normaliser was still running."""
    trained, present = getattr(policy, "conditions", None) or {}, task.conditions
    is_same = all(trained.get(key) == present.get(key) for key in ("environment", "wrappers"))
    if task.has_normaliser and is_same and not trained.get("raw_observations"):
        raise UserError(
            f"{agent or 'The policy'} was trained under NormalizeObservation, whose statistics "
            "were not stored with it. It can't be scored on raw observations: train it again."
        )
