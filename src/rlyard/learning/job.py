"""A trainer's inputs: its seed, device, environments, data and folders."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rlyard.data.episodes import Dataset
from rlyard.learning.metrics import Log, no_log
from rlyard.learning.starting import Start
from rlyard.learning.validation import Judge
from rlyard.system.errors import UserError
from rlyard.tasks.contract import Task
from rlyard.tasks.interface import BatchEnv, Policy
from rlyard.tasks.rollout import play

NO_SIMULATOR = "the task has no simulator"


class NoSimulator(UserError):
    """A learner asked for an environment, but the task has only logs."""


@dataclass
class TrainingJob:
    """Everything that a trainer is given for one run. It never offers the test split."""

    seed: int
    device: str  # auto, cpu or cuda.
    task: Task | None  # None if there is no simulator.
    load_data: Callable[[], Dataset]
    checkpoints: Path  # A folder that outlives a crash, but not a change of params, data or code.
    results: Path  # A folder for tables and plots.
    log: Log = no_log  # Takes numbers, and videos as (time, height, width, 3) bytes.
    has_data: bool = True  # False if its `learns_from` is none.
    deterministic: bool = True  # Whether other processes that learn on a GPU must repeat too.
    start: Start | None = None  # The trained policy to start from, if any.
    # It gets the scores of each validation's episodes.
    on_validation: Callable[[np.ndarray], None] = lambda scores: None
    _open: ExitStack = field(default_factory=ExitStack)

    @cached_property
    def data(self) -> Dataset:
        """Return the recorded episodes and any logs. The algorithm must have "data" in `needs`."""
        return self.load_data()

    @property
    def any_data(self) -> Dataset | None:
        """Return the offline data, or None if this learner was told to use none."""
        return self.data if self.has_data else None

    @property
    def simulator(self) -> Any:
        """Return the task, or raise `NoSimulator` if it has only logs."""
        if self.task is None:
            raise NoSimulator(NO_SIMULATOR)
        return self.task

    @cached_property
    def training_env(self) -> Any:
        """Return the training `BatchEnv`, of the task's own class."""
        return self.keep_open(self.simulator.make_training_env())

    @cached_property
    def validation_env(self) -> BatchEnv:
        return self.keep_open(self.simulator.make_env("validation"))

    @property
    def real_validation_env(self) -> BatchEnv | None:
        """Return the validation environment, unless there is none or it is a model of logs."""
        return self.validation_env if self.task and not self.task.is_estimated else None

    @property
    def judge(self) -> Judge | None:
        if self.task is None:
            return None
        return Judge(self._validate, self.task.lower_is_better)

    def _validate(self, policy: Policy) -> float:
        scores = np.array(
            [each["score"] or 0 for each in play(self.validation_env, policy).results]
        )
        self.on_validation(scores)
        return float(scores.mean())

    @property
    def checkpoint(self) -> Path:
        return self.checkpoints / "checkpoint.safetensors"

    def keep_open(self, env: BatchEnv) -> BatchEnv:
        """Close the environment when the job ends."""
        self._open.callback(env.close)
        return env

    def close(self) -> None:
        self._open.close()
