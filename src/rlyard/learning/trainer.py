"""What an algorithm gives the training loop: a step, its policy, and its state."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from rlyard.learning.acting import for_acting
from rlyard.learning.rewards_seen import with_rewards
from rlyard.learning.validation import SCORE, Judge, with_validation
from rlyard.tasks.interface import Policy

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike
    from torch import Tensor, nn
    from torch.optim import Optimizer

    from rlyard.learning.job import TrainingJob

Metrics = dict[str, Any]


class TrainedPolicy(Policy, Protocol):
    """What the pipeline needs of a trained policy. `StoredPolicy` is the usual base class.

    If its trainer validates and has checkpoints, it also needs `networks`, a torch module.
    """

    conditions: dict[str, Any]

    def save(self, path: str | os.PathLike[str]) -> None: ...


class Intervals(NamedTuple):
    """How often to log, validate and checkpoint, in the units of `Trainer.position`.

    All three also happen at the end of training. An interval of 0 means only at the end.
    """

    log: int = 1
    validate: int = 0
    checkpoint: int = 0  # There is also one after each validation.


@dataclass(kw_only=True)
class Progress:
    """The counters that the training loop keeps."""

    best_score: float | None = None  # On validation.
    seconds: float = 0.0  # Training time, summed over resumed runs.
    cpu_seconds: float = 0.0  # This process's CPU time, in training steps alone.
    # For each validation: its metric's name, the environment steps, `cpu_seconds` and the score.
    validations: list[tuple[str, int, float, float]] = field(default_factory=list)
    rewards_seen: dict[str, float] = field(default_factory=dict)
    validation_noise: dict[str, Any] = field(default_factory=dict)

    def note_rewards(self, rewards: ArrayLike, terminated: ArrayLike) -> None:
        """Note real training steps, so that a check can tell if no reward was ever found."""
        self.rewards_seen = with_rewards(self.rewards_seen, rewards, terminated)

    def note_validation(self, scores: np.ndarray) -> None:
        """Note the scores of a validation's episodes, so that a check can allow for their noise."""
        self.validation_noise = with_validation(self.validation_noise, scores)


class State(NamedTuple):
    """What a checkpoint holds beside the networks and the optimisers."""

    notes: dict[str, Any]  # Must be JSON-serialisable.
    tensors: dict[str, Tensor]


class Trainer(ABC):
    """One training run. `learning.fit` steps it, and logs, validates and checkpoints.

    A subclass sets `total`, and its `step` advances `position` and `env_steps`.
    """

    unit = "update"  # What `position` and `total` count.
    position: int = 0  # How far training has come.
    total: int  # The position at which training ends.
    env_steps: int = 0  # The steps learned from, with offline ones and without validation's.
    intervals = Intervals()
    keeps_best = True  # False: the result is the last policy, whatever validation says.
    progress: Progress
    # A checkpoint holds these two, torch's random state and `state()`. No networks: no checkpoints.
    networks: nn.Module | None = None
    optimizers: Mapping[str, Optimizer] = MappingProxyType({})

    def __init__(self) -> None:
        self.progress = Progress()

    @abstractmethod
    def step(self) -> Metrics:
        """Take one training step. The loop averages each metric between two logs.

        A metric may be a tensor, left on its device. If one is not finite, training has diverged.
        """

    @abstractmethod
    def current_policy(self) -> TrainedPolicy:
        """Return a policy with the present weights. The loop copies the one that it keeps."""

    @property
    def finished(self) -> bool:
        return self.position >= self.total

    @property
    def log_step(self) -> int:
        """Return the step number at which metrics are logged."""
        return self.position

    def describe_position(self) -> str:
        return f"{self.unit} {self.position}"

    def start_from(self, policy: Any) -> None:
        """Take over a trained policy, so that `current_policy` acts as it does.

        It is called before `start` or `restore`. From then on the policy's scales must stay.
        """
        raise NotImplementedError

    def start(self) -> None:
        """Prepare a new run. A resumed run calls `restore` instead."""

    def summary(self, means: Metrics) -> Metrics:
        """Return the metrics to log, given their means over the last steps."""
        return means

    def validate(self, judge: Judge | None) -> Metrics:
        """Return validation metrics. The loop keeps the policy with the best `validation/score`."""
        return {SCORE: float(judge.score(for_acting(self.current_policy())))} if judge else {}

    def state(self) -> State:
        """Return what a checkpoint needs beside the networks. By default that is the counters."""
        return State({"updates": self.position, "env_steps": self.env_steps}, {})

    def check_notes(self, notes: dict[str, Any], path: Path) -> None:
        """Refuse a checkpoint of another run, before its weights are loaded."""

    def restore(self, state: State, /) -> None:
        """Resume from a checkpoint. The networks and optimisers are already loaded."""
        self.position, self.env_steps = state.notes["updates"], state.notes["env_steps"]

    def after_checkpoint(self) -> None:
        """Delete any files that only earlier checkpoints refer to."""

    def upgrade_checkpoint(self, tensors: dict[str, Tensor], notes: dict[str, Any]) -> None:
        """Change a checkpoint of format 1 in place, to the layout of `learning.resuming`."""

    def measure(self, job: TrainingJob) -> dict[str, float]:
        """Return numbers about the finished run for the algorithm's `checks`.

        It is called once the policy is saved, so it may play or draw random numbers.
        """
        return dict(self.progress.rewards_seen)

    def write_results(self, policy: Any, job: TrainingJob) -> None:
        """Write tables and plots about the kept policy to `job.results`."""

    def close(self) -> None:
        """Stop any processes that training has started."""


class OneStepTrainer(Trainer):
    """A trainer that makes its policy in one call, with no validation or checkpoints."""

    total = 1
    _policy: TrainedPolicy | None = None

    @abstractmethod
    def make_policy(self) -> tuple[TrainedPolicy, Metrics]: ...

    def step(self) -> Metrics:
        self._policy, metrics = self.make_policy()
        self.position = 1
        return metrics

    def current_policy(self) -> TrainedPolicy:
        assert self._policy is not None
        return self._policy

    def validate(self, judge: Judge | None) -> Metrics:
        return {}
