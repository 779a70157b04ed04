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

from rlyard.pipeline.params import Params
from rlyard.pipeline.params_file import parse_settings
from rlyard.pipeline.paths import MARL_LEARNERS
from rlyard.system.errors import UserError, suggestion

_PPO = ("learning_rate=3e-4..1e-2:log", "gae_lambda=0.7..0.98", "initial_deviation=0.03..0.3:log")
# By learner: its stage, and what is searched when the user names nothing.
_LEARNERS: dict[str, tuple[str, tuple[str, ...]]] = {
    "apg": ("train_apg", ("learning_rate=3e-3..5e-2:log", "peak_weight=0.0..1.5")),
    "dreamer": ("train_world_model", ("actor_ent=1e-4..1e-2:log", "imag_horizon=4..16")),
    "dt": ("train_dt", ("learning_rate=3e-4..1e-2:log", "dropout=0.0..0.2", "width=[32,64,96]")),
    "hourly_rule": ("tune_rules", ("generations=20..150", "population=20..80")),
    "ippo": ("train_marl", _PPO),
    "mappo": ("train_marl", _PPO),
    "mbmpo": ("train_mbmpo", ("initial_deviation=0.03..0.5:log", "gae_lambda=0.7..1.0")),
    "mpc": ("fit_mpc", ("spread=0.2..1.2", "peak_weight=0.0..0.6", "scenarios=8..48")),
}
_DISTRICT_ONLY = ("apg", "hourly_rule", "mpc", *MARL_LEARNERS)


@dataclass(frozen=True)
class Target:
    """A learner on a task."""

    learner: str
    task: str
    seed: int | None  # None for a controller that has none.
    group: str  # Its stage in dvc.yaml.
    block: str  # Of params.yaml.

    @classmethod
    def of(cls, params: Params, learner: str, task: str | None) -> Target:
        if learner not in (known := [*_LEARNERS, *params.train_own.learners]):
            raise UserError(f"There is no learner {learner} to tune. {suggestion(learner, known)}")
        tasks = [each for each in params.tasks if params.has_simulator(each)]
        tasks = [each for each in tasks if each == "district" or learner not in _DISTRICT_ONLY]
        if not tasks:
            raise UserError(f"No task in params.yaml has a validation split for {learner}.")
        if (task := task or (tasks[0] if len(tasks) == 1 else None)) not in tasks:
            raise UserError(f"Give --task for {learner}, from: {', '.join(tasks)}.")
        group = _LEARNERS.get(learner, ("train_own",))[0]
        block = {"train_own": f"train_own.{learner}", "train_marl": "train_marl.district"}
        seed = params.seeds[0] if group.startswith("train_") else None
        target = cls(learner, str(task), seed, group, block.get(group, group))
        if target.value(params, "enabled") is False:
            raise UserError(f"{target.block}.enabled is false. Set it to true to tune {learner}.")
        if learner in MARL_LEARNERS and not (
            "district" in params.train_marl.tasks and target.value(params, "algorithm") == learner
        ):
            raise UserError(f"To tune {learner}, train_marl must train it on the district.")
        return target

    @property
    def _options(self) -> dict[str, object]:
        own = {"learner": self.learner} if self.group == "train_own" else {}
        return own | {"task": self.task} | ({} if self.seed is None else {"seed": self.seed})

    @property
    def stage(self) -> str:
        return f"{self.group}@{'-'.join(map(str, self._options.values()))}"

    @property
    def command(self) -> list[str]:
        return [f"stages/{self.group}.py", *(f"--{k}={v}" for k, v in self._options.items())]

    def value(self, params: Params, key: str) -> Any:
        """The present value of a key of the block, or None."""
        value: Any = params.model_dump()
        for part in f"{self.block}.{key}".split("."):
            value = value.get(part) if isinstance(value, dict) else None
        return value

    def space(self, searches: Sequence[str]) -> dict[str, BaseDistribution]:
        """By key within the block."""
        if not (searches or self.learner in _LEARNERS):
            raise UserError(f"Say what to search for {self.learner}: --search key=0.1..1.0")
        pairs = map(parse_search, searches or _LEARNERS[self.learner][1])
        return {key.removeprefix(f"{self.block}."): values for key, values in pairs}


def parse_search(text: str) -> tuple[str, BaseDistribution]:
    """`key=low..high`, with `:log` if need be, `key=[a, b]`, or `key=value` to hold it there."""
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
