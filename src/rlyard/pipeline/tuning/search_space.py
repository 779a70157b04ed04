"""What `rlyard tune` searches: each learner's stage, its block of params, and ranges of values."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from optuna import Trial
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from rlyard.pipeline.params.file import parse_settings
from rlyard.pipeline.params.schema import Params
from rlyard.pipeline.params.stage_kinds import special_trainers
from rlyard.pipeline.params.task_learners import TaskLearner, learner_named, learners_of
from rlyard.system.errors import UserError, suggestion


@dataclass(frozen=True)
class Target:
    """A target is what is tuned: a learner on a task, with the first seed."""

    learner: str
    task: str
    seed: int
    block: str  # The dotted key that trials, and `--apply`, write their values under.
    present: TaskLearner

    @classmethod
    def of(cls, params: Params, learner: str, task: str | None) -> Target:
        everyone = [each for name in params.tasks for each in learners_of(params, name)]
        own = [each for each in everyone if each.name == learner]
        if not own and learner in params.train.sweeps:
            rows = (name for name, row in params.train.rows.items() if row.sweep == learner)
            raise UserError(f"{learner} is a sweep. Name one of its rows: {', '.join(rows)}.")
        if not own and (trainer := special_trainers().get(learner)):
            raise UserError(f"To tune {learner}, {trainer.name} must train it on one of tasks.")
        if not own:
            hint = suggestion(learner, dict.fromkeys(each.name for each in everyone))
            raise UserError(f"There is no learner {learner} to tune. {hint}")
        suited = {each.task: each for each in own if not each.lacking}
        tasks = [each for each in suited if "simulator" in params.kind_of(each).provides]
        if not tasks:
            raise UserError(f"No task in params.yaml has a validation split for {learner}.")
        task = task or (tasks[0] if len(tasks) == 1 else "")
        if task not in tasks:
            raise UserError(f"Give --task for {learner}, from: {', '.join(tasks)}.")
        present, block = suited[task], suited[task].block
        if not present.enabled:
            raise UserError(f"{block}.enabled is false. Set it to true to tune {learner}.")
        # Values that were found on one task are not for the others.
        if len(tasks) > 1 or params.written("per_task", task, *block.split(".")):
            block = f"per_task.{task}.{block}"
        return cls(learner, task, params.seeds[0], block, present)

    @property
    def stage(self) -> str:
        return self.present.stage(self.seed)

    def learner_in(self, params: Params) -> TaskLearner:
        return learner_named(params, self.task, self.learner)

    def value(self, params: Params, key: str) -> Any:
        """Return the value of one of the learner's settings, or None."""
        value: Any = self.learner_in(params).config.model_dump()
        for part in key.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        return value

    def space(self, searches: Sequence[str]) -> dict[str, BaseDistribution]:
        """Return the values to search, by their key within the learner's block."""
        swept = self.present.row.values if self.present.row else {}
        usual = [e for e in self.present.algorithm.search_space if parse_search(e)[0] not in swept]
        if not (searches := searches or usual):
            raise UserError(f"Say what to search for {self.learner}: --search key=0.1..1.0")
        pairs = map(parse_search, searches)
        space = {key.removeprefix(f"{self.present.block}."): values for key, values in pairs}
        if fixed := [key for key in space if key in swept]:
            raise UserError(
                f"--search {fixed[0]}: {self.present.block}.sweep sets that key for {self.learner}."
            )
        return space


def parse_search(text: str) -> tuple[str, BaseDistribution]:
    """Parse a range `key=low..high[:log]`, choices `key=[a, b]`, or a fixed `key=value`."""
    key, equals, values = (part.strip() for part in text.partition("="))
    if not (key and equals and values):
        raise UserError(f"--search {text}: write key=0.1..1.0, key=1e-4..1e-2:log or key=[32,64].")
    if ends := re.fullmatch(r"([-+.\d][^\s:]*?) *\.\. *([^\s:]+)(:.*)?", values):
        try:
            if not all(math.isfinite(float(end)) for end in ends.group(1, 2)):
                raise ValueError("an end is not finite")
            if ends[3] not in (None, ":log"):
                raise ValueError("only :log may follow the range")
            if all(re.fullmatch(r"[-+]?\d+", end) for end in ends.group(1, 2)):
                return key, IntDistribution(int(ends[1]), int(ends[2]), log=bool(ends[3]))
            return key, FloatDistribution(float(ends[1]), float(ends[2]), log=bool(ends[3]))
        except ValueError as error:
            raise UserError(
                f"--search {text}: that is no range ({str(error).rstrip('.')})."
            ) from None
    (value,) = parse_settings([text]).values()
    choices = list(value) if isinstance(value, list) else [value]
    if not choices or any(isinstance(each, list | dict) for each in choices):
        raise UserError(
            f"--search {text}: the choices must be numbers, words, true, false or null."
        )
    kinds = (bool, int, float, str)  # ruamel's own subclasses of these keep their spelling.
    plain = [next((kind(c) for kind in kinds if isinstance(c, kind)), None) for c in choices]
    return key, CategoricalDistribution(plain)


def extremes(values: BaseDistribution) -> Sequence[Any]:
    if isinstance(values, CategoricalDistribution):
        return values.choices
    assert isinstance(values, IntDistribution | FloatDistribution)
    return values.low, values.high


def suggest(trial: Trial, key: str, values: BaseDistribution) -> Any:
    if isinstance(values, CategoricalDistribution):
        return trial.suggest_categorical(key, values.choices)
    if isinstance(values, IntDistribution):
        return trial.suggest_int(key, values.low, values.high, log=values.log)
    assert isinstance(values, FloatDistribution)
    return trial.suggest_float(key, values.low, values.high, log=values.log)


def holds(values: BaseDistribution, value: Any) -> bool:
    if isinstance(values, CategoricalDistribution):
        return value in values.choices
    low, high = extremes(values)
    return isinstance(value, int | type(low)) and low <= value <= high
