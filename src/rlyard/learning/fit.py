"""The one training loop: it steps a trainer, logs, validates, keeps the best, and checkpoints."""

from __future__ import annotations

import copy
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rlyard.learning.acting import for_acting
from rlyard.learning.metrics import Log, RecentMetrics, no_log
from rlyard.learning.starting import Start
from rlyard.learning.trainer import Metrics, Trainer
from rlyard.learning.validation import PREVIEW, SCORE, START, Judge

logger = logging.getLogger(__name__)

OnBest = Callable[[Any, int, float], None]  # Gets each new best policy, its steps and its score.
_LARGE_CHECKPOINT_BYTES, _SECONDS_BETWEEN_LARGE_CHECKPOINTS = 50_000_000, 600


def fit(
    trainer: Trainer,
    judge: Judge | None = None,
    log: Log = no_log,
    checkpoint: Path | None = None,
    on_progress: Callable[[float, float], None] | None = None,
    on_best: OnBest | None = None,
    start: Start | None = None,
) -> Any:
    """Train to the end, resuming from the file `checkpoint` if it exists.

    Returns the policy that `judge` scored best, or else the last. Any `start` is a candidate too.
    """
    loop, is_new = Loop(trainer, judge, on_best), not (checkpoint and checkpoint.exists())
    if start:
        trainer.start_from(start.policy)
    loop.begin(checkpoint)
    if start and is_new:
        loop.score_start(log)
    if start and not start.trains:
        trainer.env_steps = 0  # It has learned nothing from any data that it has read.
        return loop.policy
    return loop.run(log, checkpoint, on_progress)


class Loop:
    """The training loop of `fit`, for a caller that takes single steps or chooses when to save."""

    def __init__(
        self, trainer: Trainer, judge: Judge | None = None, on_best: OnBest | None = None
    ) -> None:
        self.trainer, self.judge, self._on_best = trainer, judge, on_best
        self._best: Any = None
        self._recent = RecentMetrics()
        self._next_checkpoint = 0.0

    @property
    def policy(self) -> Any:
        """Return the best policy so far on validation, or else the latest."""
        return self.trainer.current_policy() if self._best is None else self._best

    def begin(self, checkpoint: Path | None = None) -> None:
        if checkpoint and checkpoint.exists():
            self.restore(checkpoint)
            logger.warning("Going on from %s.", self.trainer.describe_position())
        else:
            self.trainer.start()

    def score_start(self, log: Log = no_log) -> None:
        """Validate the policy that training starts from, so that no worse one is kept."""
        if self.judge:
            score = float(self.judge.score(for_acting(self.trainer.current_policy())))
            self.trainer.progress.validations.append((START, 0, 0.0, score))
            log(0, {SCORE: score})
            self._keep_if_best(score, env_steps=0)

    def run(
        self,
        log: Log = no_log,
        checkpoint: Path | None = None,
        on_progress: Callable[[float, float], None] | None = None,
    ) -> Any:
        trainer = self.trainer
        if trainer.finished and self._best is None and (metrics := self._validate()):
            log(trainer.log_step, metrics)  # Resumed at the end, with no kept policy.
        while not trainer.finished:
            self.advance(log, checkpoint)
            if on_progress:
                on_progress(trainer.position, trainer.total)
        return self.policy

    def advance(self, log: Log = no_log, checkpoint: Path | None = None) -> Metrics:
        """Take one step, then validate, log and checkpoint if due. Returns what was logged."""
        trainer, started = self.trainer, time.perf_counter()
        before, intervals = trainer.position, trainer.intervals
        cpu_before = time.process_time()
        self._recent.add(trainer.step(), trainer.describe_position())
        trainer.progress.cpu_seconds += time.process_time() - cpu_before

        def is_due(every: int) -> bool:
            return trainer.finished or (every > 0 and trainer.position // every > before // every)

        metrics = self._validate() if is_due(intervals.validate) else {}
        if is_due(intervals.log):
            metrics = trainer.summary(self._recent.take_means()) | metrics
        if metrics:
            log(trainer.log_step, metrics)
        trainer.progress.seconds += time.perf_counter() - started
        may_save = is_due(intervals.checkpoint) and time.monotonic() >= self._next_checkpoint
        if checkpoint and trainer.networks is not None and (may_save or is_due(intervals.validate)):
            self.save(checkpoint)
        return metrics

    def _validate(self) -> Metrics:
        trainer = self.trainer
        self._recent.read()
        metrics = trainer.validate(self.judge)
        for name in metrics.keys() & {SCORE, PREVIEW}:
            spent = trainer.env_steps, round(trainer.progress.cpu_seconds, 2)
            trainer.progress.validations.append((name, *spent, float(metrics[name])))
        if (score := metrics.get(SCORE)) is not None:
            self._keep_if_best(score, trainer.env_steps)
        return metrics

    def _keep_if_best(self, score: float, env_steps: int) -> None:
        trainer, judge = self.trainer, self.judge
        if judge and trainer.keeps_best and judge.prefers(score, trainer.progress.best_score):
            trainer.progress.best_score = score
            self._best = copy.deepcopy(trainer.current_policy())
            if self._on_best:
                self._on_best(self._best, env_steps, score)

    def save(self, path: Path) -> None:
        from rlyard.learning.resuming import save_training  # Here, since a rule needs no torch.

        self._recent.read()  # Weights that have diverged must not replace a checkpoint.
        save_training(path, self.trainer, self._best)
        self.trainer.after_checkpoint()
        if path.stat().st_size > _LARGE_CHECKPOINT_BYTES:
            self._next_checkpoint = time.monotonic() + _SECONDS_BETWEEN_LARGE_CHECKPOINTS

    def restore(self, path: Path) -> None:
        from rlyard.learning.resuming import restore_training

        self._best = restore_training(path, self.trainer)
        self._recent = RecentMetrics()
