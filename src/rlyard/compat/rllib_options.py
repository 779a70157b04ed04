"""RLlib's chained options. Each is supported, or is named in a warning or an error."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import gymnasium

from rlyard.compat.notices import UnusedOptionWarning
from rlyard.system.errors import UserError, suggestion
from rlyard.tasks.gymnasium.env import env_maker

ONE_PROCESS = "everything runs in this process"
# The names that options have in a dict.
_RENAMED = {"input": "input_", "lambda": "lambda_", "num_workers": "num_rollout_workers"}


def maker_of(env: Any, env_config: Mapping[str, Any]) -> Callable[[], gymnasium.Env]:
    if isinstance(env, str):
        return partial(env_maker(env), **env_config)
    if callable(env):  # RLlib hands an environment's class its config as one argument.
        return partial(env, dict(env_config))
    raise UserError("This needs an environment: .environment(env=...), a Gymnasium id or a class.")


class ChainedConfig:
    """This holds options as attributes, as RLlib does. Its setters return it, for chaining."""

    NAME: ClassVar[str]  # RLlib's name for the class, for messages.
    OPTIONS: ClassVar[dict[str, Any]]  # The supported options, with their defaults.
    FIXED: ClassVar[dict[str, Any]]  # Options with one supported value. Any other is an error.
    # Options that only cause a warning, each with the value that matches what we do, and the
    # reason.
    NO_EFFECT: ClassVar[dict[str, tuple[Any, str]]]
    NESTED_KEYS: ClassVar[dict[str, set[str]]]  # The supported keys of options that are dicts.

    def __init__(self) -> None:
        vars(self).update(copy.deepcopy(self.OPTIONS))

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __setattr__(self, name: str, value: Any) -> None:
        self._set({name: value})

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def _set(self, options: Mapping[str, Any]) -> Self:
        owner = self.NAME
        for name, value in options.items():
            if name in self.NESTED_KEYS:
                if unknown := set(value) - self.NESTED_KEYS[name]:
                    known = " and ".join(sorted(self.NESTED_KEYS[name]))
                    raise UserError(f"{owner} can't honour {name}[{min(unknown)!r}], only {known}.")
                vars(self)[name] = vars(self)[name] | dict(value)
            elif name in self.OPTIONS:
                vars(self)[name] = value
            elif name in self.FIXED:
                if value != self.FIXED[name]:
                    raise UserError(
                        f"{owner} can't honour {name}={value!r}, only {self.FIXED[name]!r}."
                    )
            elif name in self.NO_EFFECT:
                ours, reason = self.NO_EFFECT[name]
                if value not in (ours, None):
                    message = f"{name}={value!r} has no effect: {reason}."
                    warnings.warn(message, UnusedOptionWarning, stacklevel=3)
            else:
                hint = suggestion(name, [*self.OPTIONS, *self.FIXED, *self.NO_EFFECT])
                raise UserError(f"{owner} can't honour the option {name}. {hint}")
        return self

    def environment(self, env: Any = None, **options: Any) -> Self:
        """Set the environment's options.

        `clip_actions` has no effect: actions are always in bounds.
        """
        return self._set(options if env is None else options | {"env": env})

    def framework(self, framework: str = "torch", **options: Any) -> Self:
        return self._set(options | {"framework": framework})

    def _group(self, **options: Any) -> Self:
        return self._set(options)

    # RLlib's option names are unique across its methods, so these differ in name alone.
    offline_data = training = evaluation = rollouts = env_runners = _group
    reporting = experimental = resources = debugging = exploration = _group

    def update_from_dict(self, options: Mapping[str, Any]) -> Self:
        return self._set({_RENAMED.get(name, name): value for name, value in options.items()})

    def copy(self, copy_frozen: bool | None = None) -> Self:
        twin = type(self)()
        for name, value in vars(self).items():
            vars(twin)[name] = dict(value) if isinstance(value, dict) else value
        return twin

    def to_dict(self) -> dict[str, Any]:
        return vars(self.copy()) | {"framework": "torch", "policies": {"default_policy": None}}
