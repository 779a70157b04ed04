"""The budget: one number of environment steps for every online learner."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import Field

from rlyard.agents.task_settings import config_on_task, settings_for_budget
from rlyard.learning.algorithm import Algorithm
from rlyard.system.settings import Settings, merged
from rlyard.tasks.contract import TaskKind

_MANY_STREAMS = 10**9


class Budget(Settings):
    steps: int | None = Field(default=None, ge=1, le=10**12)


class Budgeted(NamedTuple):
    """This holds a learner's settings under the budget, and says if they don't follow it."""

    config: Settings
    # The steps to take, if the settings depend on streams that only the prepared task can count.
    pending_steps: int | None = None
    overridden_by: str | None = None  # The learner's own key that sets its steps instead.


@dataclass(frozen=True)
class Allowance:
    """An allowance offers the budget's steps to one learner on one task."""

    steps: int
    action_repeat: int
    kind: TaskKind
    written: Mapping[str, Any]  # All of the learner's values in params.yaml.
    chosen: Collection[str]  # Its keys in `train` and `per_task`, which a new workspace lacks.
    block: str  # The dotted key that errors name.

    def applied(self, algorithm: Algorithm, config: Settings) -> Budgeted:
        """Return the settings of a learner that would have `config` without the budget."""

        def changes_with(streams: int) -> dict[str, Any]:
            return settings_for_budget(algorithm, config, self.steps, streams, self.action_repeat)

        changes = changes_with(self.kind.streams or 1)
        if own := [key for key in changes if self._is_own(key, algorithm, config)]:
            return Budgeted(config, overridden_by=own[0])
        if self.kind.streams is None and changes != changes_with(_MANY_STREAMS):
            return Budgeted(config, pending_steps=self.steps)
        values = merged(self.written, changes)  # The algorithm's defaults may follow from these.
        return Budgeted(config_on_task(algorithm, self.kind, values, "budget.steps", self.block))

    def _is_own(self, key: str, algorithm: Algorithm, config: Settings) -> bool:
        """Return whether the user, or a preset, has chosen this setting's value."""
        if key not in self.written:
            return False
        if key in self.chosen or key == "steps":
            return True
        # A new workspace writes out default counts of iterations, which are no one's choice.
        return getattr(config, key) != getattr(config_on_task(algorithm, self.kind, {}, ""), key)
