"""The budget: one number of environment steps for every online learner."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field

from rlyard.agents.task_settings import config_on_task, settings_for_budget
from rlyard.learning.algorithm import Algorithm
from rlyard.system.settings import Settings
from rlyard.tasks.contract import TaskKind

_MANY_STREAMS = 10**9


class Budget(Settings):
    steps: int | None = Field(default=None, ge=1, le=10**12)


@dataclass(frozen=True)
class Allowance:
    """An allowance says what the budget does to one learner. An empty one does nothing."""

    settings: Mapping[str, Any] = field(default_factory=dict)  # These make it take the steps.
    # The steps to take, if the settings depend on streams that only the prepared task can count.
    pending_steps: int | None = None
    overridden_by: str | None = None  # The learner's own key that sets its steps instead.


def allowance_of(
    algorithm: Algorithm,
    config: Settings,
    kind: TaskKind,
    *,
    steps: int,
    action_repeat: int,
    written: Collection[str],
    chosen: Collection[str],
) -> Allowance:
    """Return what a budget of `steps` does to a learner whose settings are otherwise `config`.

    `written` has all of the learner's keys in params.yaml. `chosen` has those in `train` and
    `per_task`, where a new workspace writes nothing.
    """

    def settings_with(streams: int) -> dict[str, Any]:
        return settings_for_budget(algorithm, config, steps, streams, action_repeat)

    def is_own(key: str) -> bool:
        if key in chosen or key == "steps":
            return True
        # A new workspace writes out default counts of iterations, which are no one's choice.
        return getattr(config, key) != getattr(config_on_task(algorithm, kind, {}, ""), key)

    settings = settings_with(kind.streams or 1)
    if own := [key for key in settings if key in written and is_own(key)]:
        return Allowance(overridden_by=own[0])
    if kind.streams is None and settings != settings_with(_MANY_STREAMS):
        return Allowance(pending_steps=steps)
    return Allowance(settings)
