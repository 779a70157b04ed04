"""When Dreamer updates: pretraining first, and then the updates that its steps earn."""

from __future__ import annotations

from dataclasses import dataclass

from rlyard.agents.dreamer.config import DreamerConfig


@dataclass
class Schedule:
    """Counts steps and updates. A run resumed with other settings applies them from then on."""

    updates: int = 0
    pretrained: int = 0
    owed: int = 0  # Updates that steps have earned, and that are not yet made.
    spare_steps: int = 0  # Steps that have not earned an update yet.
    # Steps, with pretraining counted as the steps that would have earned its updates.
    work: float = 0.0
    evaluated_at: float = 0.0  # The work at the last evaluation in the training environment.

    def count_steps(self, steps: int, earning: bool, config: DreamerConfig) -> None:
        self.work += steps
        if earning and config.train_every:
            rounds, self.spare_steps = divmod(self.spare_steps + steps, config.train_every)
            self.owed += rounds * config.train_steps

    def wants_update(self, config: DreamerConfig) -> bool:
        return self.owed > 0 or self.pretrained < config.pretrain

    def count_update(self, config: DreamerConfig) -> None:
        self.updates += 1
        if self.owed:
            self.owed -= 1
        else:
            self.pretrained += 1
            self.work += config.train_every / max(config.train_steps, 1)

    def is_due(self, last: float, every: int) -> bool:
        """Return whether a job last done at this amount of work is due.

        An `every` of 0 is never.
        """
        return every > 0 and self.work // every > last // every
