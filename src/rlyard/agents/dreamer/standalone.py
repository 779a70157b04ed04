"""Dreamer as a library: training outside the pipeline, with its own loop and folder."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from rlyard.agents.dreamer.config import DreamerConfig
from rlyard.agents.dreamer.policy import DreamerPolicy
from rlyard.agents.dreamer.training import DreamerTrainer
from rlyard.data.episodes import Dataset
from rlyard.learning.fit import Loop
from rlyard.learning.trainer import Metrics
from rlyard.learning.validation import Judge
from rlyard.tasks.interface import BatchEnv

CHECKPOINT = "checkpoint.safetensors"


class Clock(NamedTuple):
    """How far a run has come, as its log is told."""

    frames: int  # The environment's own steps, online.
    updates: int


# Gets numbers, and videos as (time, height, width, 3) bytes.
Log = Callable[[Clock, dict[str, Any]], None]


@dataclass(frozen=True)
class Trained:
    """The result of `train`."""

    policy: DreamerPolicy
    score: float | None  # The best on validation.
    env_steps: int  # Offline and online. Evaluations teach nothing, and are not counted.
    seconds: float  # Summed over resumed runs.


class StandaloneTrainer(DreamerTrainer):
    """Dreamer as a library: a trainer with its own loop, which resumes from `folder`."""

    def __init__(
        self,
        env: BatchEnv,
        config: DreamerConfig,
        folder: Path,
        data: Dataset | None,
        judge: Judge | None,
        seed: int,
        device: str,
        log: Log,
    ) -> None:
        def log_with_clock(updates: int, metrics: Metrics) -> None:
            log(Clock(self.recorder.tally.frames, updates), metrics)

        super().__init__(env, config, folder, data, seed, device, log_with_clock, judge is None)
        self.policy = self.current_policy()
        self._loop, self._log = Loop(self, judge), log_with_clock
        self._loop.begin(folder / CHECKPOINT)

    def finish(self) -> Trained:
        policy = self._loop.run(self._log, self.folder / CHECKPOINT)
        return Trained(policy, self.progress.best_score, self.env_steps, self.progress.seconds)


def train(
    env: BatchEnv,
    config: DreamerConfig,
    folder: Path,
    data: Dataset | None = None,
    judge: Judge | None = None,
    seed: int = 0,
    device: str = "auto",
    log: Log = lambda clock, metrics: None,
) -> Trained:
    """Train on `data`, and then for `config.steps` in `env`, resuming from `folder`."""
    return StandaloneTrainer(env, config, folder, data, judge, seed, device, log).finish()
