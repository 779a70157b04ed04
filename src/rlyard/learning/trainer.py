"""What an algorithm gives the training loop: a step, its policy, and its state."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from rlyard.learning.validation import SCORE, Judge
from rlyard.tasks.interface import Policy

if TYPE_CHECKING:
    from torch import Tensor, nn
    from torch.optim import Optimizer

    from rlyard.learning.job import Job

Metrics = dict[str, Any]


class TrainedPolicy(Policy, Protocol):
    """If its trainer has checkpoints and validates, it also has `networks`: a torch module."""

    conditions: dict[str, Any]

    def save(self, path: str | os.PathLike[str]) -> None: ...


class Intervals(NamedTuple):
    """In the units of `Trainer.position`. All three also happen at the end, and 0 is only then."""

    log: int = 1
    validate: int = 0
    checkpoint: int = 0  # There is also one after each validation.


@dataclass
class Progress:
    """The loop's own counts."""

    best_score: float | None = None  # On validation.
    seconds: float = 0.0  # Those before a resumed checkpoint included.


class State(NamedTuple):
    """What a checkpoint holds beside the networks and the optimisers."""

    notes: dict[str, Any]  # Anything that JSON holds.
    tensors: dict[str, Tensor]


class Trainer(ABC):
    """`learning.fit` drives it, and owns logging, validation, keeping the best and checkpoints."""

    unit = "update"  # What `position` counts.
    intervals = Intervals()
    keeps_best = True  # False: the result is the last policy, whatever validation says.
    progress: Progress
    # With networks it has checkpoints. They hold these two, torch's random state, and `state()`.
    networks: nn.Module | None = None
    optimizers: Mapping[str, Optimizer] = MappingProxyType({})

    def __init__(self) -> None:
        self.progress = Progress()

    @property
    @abstractmethod
    def position(self) -> float:
        """How far training has come."""

    @property
    @abstractmethod
    def total(self) -> float:
        """The position at which it ends."""

    @property
    @abstractmethod
    def env_steps(self) -> int:
        """The steps that it has learned from, recorded ones included. Validation's don't count."""

    @abstractmethod
    def step(self) -> Metrics:
        """Learn a little. Each metric is averaged over the steps between two logs."""

    @abstractmethod
    def current_policy(self) -> TrainedPolicy:
        """A policy with the present weights. The loop copies the one that it keeps."""

    @property
    def finished(self) -> bool:
        return self.position >= self.total

    @property
    def log_step(self) -> int:
        """The step that metrics are logged at."""
        return int(self.position)

    def describe_position(self) -> str:
        return f"{self.unit} {self.position:.0f}"

    def start(self) -> None:
        """Called before the first step, unless `restore` is called."""

    def summary(self, means: Metrics) -> Metrics:
        """What to log, given the mean metrics of the last steps."""
        return means

    def validate(self, judge: Judge | None) -> Metrics:
        """The loop keeps the policy with the best `validation/score`, if there is one."""
        return {SCORE: float(judge.score(self.current_policy()))} if judge else {}

    def state(self) -> State:
        return State({}, {})

    def check_notes(self, notes: dict[str, Any], path: Path) -> None:
        """Refuse a checkpoint of another run, before its weights are loaded."""

    def restore(self, state: State, /) -> None:
        """Go on from a checkpoint. The networks and optimisers have been loaded."""

    def after_checkpoint(self) -> None:
        """Delete any files that only earlier checkpoints refer to."""

    def upgrade_checkpoint(self, tensors: dict[str, Tensor], notes: dict[str, Any]) -> None:
        """Change a checkpoint of format 1 in place, to the layout of `learning.resuming`."""

    def write_results(self, policy: Any, job: Job) -> None:
        """Write tables and plots about the kept policy to `job.results`."""

    def close(self) -> None:
        """Stop any processes that training has started."""


class OneStepTrainer(Trainer):
    """For a controller that one call makes, with no choice among checkpoints."""

    def __init__(self) -> None:
        super().__init__()
        self._policy: TrainedPolicy | None = None

    @abstractmethod
    def make_policy(self) -> tuple[TrainedPolicy, Metrics]: ...

    @property
    def position(self) -> int:
        return int(self._policy is not None)

    @property
    def total(self) -> int:
        return 1

    @property
    def env_steps(self) -> int:
        return 0

    def step(self) -> Metrics:
        self._policy, metrics = self.make_policy()
        return metrics

    def current_policy(self) -> TrainedPolicy:
        assert self._policy is not None
        return self._policy

    def validate(self, judge: Judge | None) -> Metrics:
        return {}
