"""How `evaluate` scores one controller on a task. A kind of task may subclass it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rlyard.tasks.contract import Task
from rlyard.tasks.interface import BatchEnv, Policy
from rlyard.tasks.rollout import play


class Played(NamedTuple):
    measures: dict[str, Any]  # For the leaderboard, `score` among them.
    details: dict[str, Any] | None = None  # For the task's sections of the report.
    # The referee replays the episode on an independent simulator, in another thread, and returns
    # that score. It raises if the two disagree, and gives up once the event is set.
    referee: Callable[[threading.Event], float] | None = None
    # The score in parts, which are the same episodes or days for every controller. Without them,
    # intervals cover only the training seeds.
    sample: Sample | None = None


class Sample(NamedTuple):
    """A score in parts, whose spread shows how far two scores differ by chance."""

    # (parts,), or (models, parts) on an estimated task. Their mean is the score.
    parts: np.ndarray
    unit: str  # What a part is. "days" are in order of time, and any other parts are independent.
    labels: Sequence[int] = ()  # Each part's number, of the kind that `training_labels` gives.
    doubt: str = ""  # Why no comparison on this task can be trusted.

    @property
    def score(self) -> float:
        return float(self.parts.mean())

    def only(self, mask: np.ndarray) -> Sample:
        return self._replace(
            parts=self.parts[..., mask], labels=np.array(self.labels)[mask].tolist()
        )


def _by_episode(results: Sequence[dict[str, float | None]]) -> Sample:
    return Sample(np.array([result["score"] or 0 for result in results], dtype=float), "episodes")


class Scorer:
    referee_name = ""  # The independent simulator that confirms scores, if the task has one.
    referee_key = "referee_score"  # The key, in a record, of the score that it gave.

    def __init__(self, task: Task) -> None:
        self.task = task

    def describe(self) -> dict[str, Any]:
        """Return facts about the test split for the report, the same for every controller."""
        return {}

    def play(self, env: BatchEnv, policy: Policy, split: str, agent: str = "") -> Played:
        sample = _by_episode(play(env, policy).results)
        return Played({"score": sample.score}, sample=sample)

    def sample(self, env: BatchEnv, policy: Policy) -> Sample:
        """Play the validation split, and return its score in parts."""
        return self.play(env, policy, "validation").sample or _by_episode(env.results())

    def training_labels(self) -> Sequence[int]:
        """Return the rising numbers of train's parts, if new data may move some into validation."""
        return ()

    def equipment_facts(self) -> list[Any]:
        """Return what a served policy is told of the equipment, if its requests don't tell it.

        A champion is packed again when these change, so more data must leave them alone.
        """
        return []

    def conclude(self, config: Any, make_chosen: Callable[[], Policy]) -> dict[str, Any]:
        """Return more facts for the report, from the task's block and the chosen controller."""
        return {}
