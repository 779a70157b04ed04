"""The district's APG as an object that a Python program can step or train by itself."""

from __future__ import annotations

from pathlib import Path

from rlyard.agents.apg.district.policy import APGPolicy
from rlyard.agents.apg.district.training import APGTrainer
from rlyard.learning.fit import fit
from rlyard.learning.metrics import Log, as_numbers, no_log
from rlyard.learning.trainer import Metrics
from rlyard.learning.validation import Judge


class APG(APGTrainer):
    """The district's APG trainer, with methods that run it outside the pipeline."""

    def update(self) -> Metrics:
        """Take one gradient step, and return its metrics as numbers."""
        return as_numbers([self.step()])[0]

    def train(
        self, judge: Judge | None = None, log: Log = no_log, checkpoint: Path | None = None
    ) -> APGPolicy:
        """Train, resuming from `checkpoint`. Return the best policy by `judge`, or the last."""
        policy: APGPolicy = fit(self, judge, log, checkpoint)
        self.best = policy.network
        return policy

    @property
    def best_score(self) -> float | None:
        return self.progress.best_score

    @property
    def seconds(self) -> float:
        return self.progress.seconds
