"""Turning whatever the user gives as `env` into a task with three splits."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from rlyard.api.copying import factory_of
from rlyard.api.shipped import shipped_block
from rlyard.system.errors import UserError
from rlyard.system.files import Scratch
from rlyard.system.settings import merged
from rlyard.tasks.contract import SPLITS, Task, TaskKind, read_task, write_task
from rlyard.tasks.environment_errors import explaining_errors
from rlyard.tasks.global_generators import make_repeatably
from rlyard.tasks.gymnasium import KIND as GYMNASIUM
from rlyard.tasks.gymnasium.config import GymnasiumConfig
from rlyard.tasks.gymnasium.env import SIZE, env_maker, takes_size
from rlyard.tasks.gymnasium.rendering import mujoco_rendering
from rlyard.tasks.gymnasium.spaces import layers
from rlyard.tasks.gymnasium.task import GymnasiumTask, checked, count_and_warn
from rlyard.tasks.loading import has_simulator, load_task, task_kinds

# An id, a task's name, a prepared task's folder, an environment, or a function that makes one.
EnvLike = str | os.PathLike[str] | gymnasium.Env | Callable[..., Any] | Any
_UNSEEDABLE = "seedable=False in rlyard.make_env(env, seedable=False)"
_MAKE_ENV = "rlyard.make_env"


@dataclass(frozen=True)
class Source:
    """A source is a prepared task, as the pipeline's `prepare` would leave it."""

    name: str
    kind: TaskKind
    task: Task | None  # None for logs from which no model could be learned.
    prepared: Path
    scratch: Scratch | None = field(default=None, repr=False)  # It holds `prepared`.
    is_briefly_checked: bool = False

    def __deepcopy__(self, memo: dict[int, Any]) -> Source:
        return self

    def fully_checked(self) -> Source:
        """Return the source after all the checks that `prepare` makes before any training."""
        if not self.is_briefly_checked:
            return self
        assert isinstance(self.task, GymnasiumTask)
        return _gymnasium_source(self.task, is_brief=False)


@dataclass(frozen=True)
class TeamSource:
    """A team's source makes a PettingZoo environment, whose splits differ only in their seeds."""

    name: str
    make: Callable[..., Any]


class SplitEnv(gymnasium.Env):
    """`rlyard.make_env` returns this environment, which plays one split and knows its task."""

    source: Source
    split: str


def source_of(
    env: EnvLike,
    settings: Mapping[str, Any] | None = None,
    is_brief: bool = False,
    for_team: bool = False,
) -> Source | TeamSource:
    """Check and prepare the user's `env`.

    With `is_brief` it is only to be played, so the checks are shorter. With `for_team`, each entry
    or row of a Gymnasium environment's actions is an agent's.
    """
    settings = dict(settings or {})
    if isinstance(env, SplitEnv):
        _refuse_settings(settings, "an environment that make_env has made")
        return env.source if is_brief else env.source.fully_checked()
    if isinstance(env, str | os.PathLike):
        name = os.fspath(env)
        if name in _named_kinds():
            return _named_source(name, settings) if settings else _default_source(name)
        if Path(name, "task.json").is_file():
            _refuse_settings(settings, "a prepared task")
            return _prepared_source(Path(name).absolute())
        return _made_source(name, _maker_named(name), settings, is_brief, for_team, is_named=True)
    if _is_environment(env):
        _check_instance(env, settings)
        return _made_source(_name_of(env), factory_of(env), settings, is_brief, for_team)
    if callable(env):
        return _made_source(
            getattr(env, "__name__", "The factory"), env, settings, is_brief, for_team
        )
    raise UserError(
        f"env must be a Gymnasium id, a task's name ({', '.join(_named_kinds())}), one "
        f"gymnasium.Env or VectorEnv, or a function that makes one, not a {type(env).__name__}."
    )


def _is_environment(candidate: Any) -> bool:
    has_agents = hasattr(candidate, "possible_agents") and not isinstance(candidate, type)
    return has_agents or isinstance(candidate, gymnasium.Env | VectorEnv)


def _name_of(env: Any) -> str:
    spec = getattr(env.unwrapped, "spec", None)
    return spec.id if spec else type(env.unwrapped).__name__


def _refuse_settings(settings: Mapping[str, Any], what: str) -> None:
    if settings:
        raise UserError(f"{min(settings)} can't be set on {what}. Give it when that is made.")


def _check_instance(env: Any, settings: Mapping[str, Any]) -> None:
    options = GymnasiumConfig.model_fields.keys() - {"kwargs", "split_kwargs"}
    _refuse_settings({k: v for k, v in settings.items() if k not in options}, "an environment")
    inner = layers(env)[-1]
    if isinstance(inner, SplitEnv) and "environment" not in _conditions_of_alike_splits(inner):
        raise UserError(
            f"This wrapper holds the {inner.split} split of {inner.source.name} alone, so rlyard "
            "can't keep the splits apart. Give what make_env returned, without a wrapper around it."
        )


def _conditions_of_alike_splits(env: SplitEnv) -> Mapping[str, Any]:
    """Return the task's conditions, or none if its splits have arguments of their own."""
    conditions = env.source.task.conditions if env.source.task else {}
    return {} if "split_kwargs" in conditions else conditions


def _named_kinds() -> dict[str, TaskKind]:
    """Return the kinds of task that are played under their own name, such as the district."""
    return {
        name: kind
        for name, kind in task_kinds().items()
        if "simulator" in kind.provides and not kind.is_estimated and kind is not GYMNASIUM
    }


def _maker_named(name: str) -> Callable[..., Any]:
    try:
        return env_maker(name)
    except UserError as error:
        raise UserError(f"{error} rlyard's own tasks are {', '.join(_named_kinds())}.") from None


@functools.cache
def _default_source(name: str) -> Source:
    return _named_source(name, {})


def _named_source(name: str, settings: dict[str, Any]) -> Source:
    kind = task_kinds()[name]
    shipped = shipped_block(kind, kind.block)
    if settings.get("data"):  # One source of data takes the place of the three splits.
        shipped = {key: value for key, value in shipped.items() if key not in SPLITS}
    values = merged(shipped, plain_values(settings))
    config = kind.Config.parse(values, f"{_MAKE_ENV}({name!r})") if kind.Config else None
    variants = (each for each in task_kinds().values() if each.variant_of == name)
    if variant := next((each for each in variants if each.claims(name, config, False)), None):
        return _named_source(variant.name, settings)
    if kind.variant_of and not kind.claims(kind.block, config, False):
        raise UserError(f"With these settings the task is {kind.block}, and not {name}.")
    kind.check(kind.block, config)
    scratch = Scratch()
    kind.prepare(kind.block, config, prepared := scratch.path / "prepared")
    return Source(name, kind, load_task(prepared), prepared, scratch)


def _prepared_source(folder: Path) -> Source:
    stored = read_task(folder)
    kind = next((each for each in task_kinds().values() if each.recognises(stored)), None)
    if kind is None or "simulator" not in kind.provides or not has_simulator(folder):
        raise UserError(f"{folder} holds no task that can be played.")
    return Source(stored["task"], kind, load_task(folder), folder)


def _made_source(
    name: str,
    make: Callable[..., Any],
    settings: dict[str, Any],
    is_brief: bool,
    for_team: bool,
    is_named: bool = False,
) -> Source | TeamSource:
    """Return the source of the environments that `make` makes."""
    own = {key: settings.pop(key) for key in GymnasiumConfig.model_fields.keys() & settings.keys()}
    own["kwargs"] = own.get("kwargs", {}) | settings  # Any other keyword is the environment's.
    if not is_named:  # Another process can't import it.
        own["workers"] = False
    config = GymnasiumConfig.parse(
        merged(shipped_block(GYMNASIUM, GYMNASIUM.block), own), _MAKE_ENV
    )
    if is_named and ":" not in name and not for_team:
        return _gymnasium_source(GymnasiumTask(name, config), is_brief)

    with_arguments = functools.partial(make, **config.kwargs_for("train"))
    is_sized = takes_size(make, with_arguments.keywords)
    trial = functools.partial(with_arguments, **{SIZE: 1}) if is_sized else with_arguments
    first, second = (_call_factory(name, trial) for _ in range(2))
    if first.unwrapped is second.unwrapped:  # Such as `lambda: env`.
        options = {key: value for key, value in own.items() if key != "kwargs"}
        return source_of(first, options, is_brief, for_team)
    first.close()
    second.close()
    if isinstance(first, SplitEnv):
        return source_of(first, is_brief=is_brief)
    is_team = not isinstance(first, gymnasium.Env) or (for_team and _has_agents(first))
    if is_team and not isinstance(first, VectorEnv):
        if others := own.keys() - {"kwargs", "workers"}:
            raise UserError(f"{name} has several agents, so {_MAKE_ENV} can't set {min(others)}.")
        return TeamSource(_name_of(first), with_arguments)
    _check_instance(first, {})
    task = GymnasiumTask(name, config) if is_named else GymnasiumTask(_name_of(first), config)
    return _gymnasium_source(replace(task, factory=None if is_named else make), is_brief)


def _has_agents(env: gymnasium.Env) -> bool:
    from rlyard.tasks.gymnasium.agents import spaces_by_agent  # Here, since it imports PettingZoo.

    has_parts = isinstance(env.action_space, gymnasium.spaces.Tuple | gymnasium.spaces.Dict)
    return has_parts or spaces_by_agent(env) is not None


def _call_factory(name: str, make: Callable[[], Any]) -> Any:
    with explaining_errors(name), mujoco_rendering():
        env = make_repeatably(make)
    if not _is_environment(env):
        raise UserError(
            f"{name} must give one gymnasium.Env or VectorEnv, not a {type(env).__name__}."
        )
    return env


def _gymnasium_source(task: GymnasiumTask, is_brief: bool) -> Source:
    task = checked(replace(task, seedable_setting=_UNSEEDABLE), is_brief)
    if not is_brief:
        count_and_warn(task)
    scratch = Scratch()
    write_task(prepared := scratch.path / "prepared", task.name)
    return Source(task.name, GYMNASIUM, task, prepared, scratch, is_brief)


def plain_values(values: Any) -> Any:
    """Return settings as params.yaml would give them: no paths, tuples or NumPy values."""
    if isinstance(values, Mapping):
        return {key: plain_values(value) for key, value in values.items()}
    if isinstance(values, list | tuple):
        return [plain_values(each) for each in values]
    if isinstance(values, os.PathLike):
        return os.fspath(values)
    return values.tolist() if hasattr(values, "tolist") else values


def check_split(split: str) -> None:
    if split not in SPLITS:
        raise UserError(f"split is {split!r}, but should be train, validation or test.")
