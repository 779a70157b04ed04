"""The settings of Gymnasium tasks. This module imports quickly, so params are quick to check."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from rlyard.system.errors import UserError
from rlyard.system.settings import Settings


class Episodes(Settings):
    train: int = Field(default=20, ge=1)
    validation: int = Field(default=30, ge=1)
    test: int = Field(default=100, ge=1)


class SplitKwargs(Settings):
    """This block gives each split its own arguments, which override those in `kwargs`."""

    train: dict[str, Any] = Field(default_factory=dict)
    validation: dict[str, Any] = Field(default_factory=dict)
    test: dict[str, Any] = Field(default_factory=dict)


Wrapper = str | dict[str, dict[str, Any]]  # Its name, or {its name: its arguments}.


class Options(Settings):
    """This block says how an environment is made."""

    kwargs: dict[str, Any] = Field(default_factory=dict)  # For `gymnasium.make`, or the factory.
    split_kwargs: SplitKwargs = SplitKwargs()
    wrappers: tuple[Wrapper, ...] = ()  # The innermost comes first.
    action_repeat: int = Field(default=1, ge=1, le=1000)
    seedable: bool = True  # False declares that no seed makes its episodes repeat.

    def kwargs_for(self, split: str) -> dict[str, Any]:
        """Return the arguments of a split, as a copy that the environment may change."""
        return copy.deepcopy(self.kwargs | getattr(self.split_kwargs, split))

    def each_wrapper(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for wrapper in self.wrappers:
            yield from [(wrapper, {})] if isinstance(wrapper, str) else wrapper.items()


class Environment(Options):
    id: str  # A Gymnasium id, or a module:factory.


def _id_or_block(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    try:
        return Environment.parse(value, "its block")
    except UserError as error:
        raise ValueError(str(error).rstrip(".")) from None


class GymnasiumConfig(Options):
    # This maps a task's name to a Gymnasium id, a factory or a block of options.
    environments: dict[str, Annotated[str | Environment, BeforeValidator(_id_or_block)]] = Field(
        default_factory=dict
    )
    episodes: Episodes = Episodes()
    time_limit: int = Field(default=10_000, ge=1)
    workers: bool = True  # Whether slow environments may step in other processes, on free cores.

    def environment(self, task: str) -> Environment:
        """Return a task's environment and options. Its own options override the shared ones."""
        entry = self.environments.get(task, task)
        shared = {key: getattr(self, key) for key in Options.model_fields}
        if isinstance(entry, str):
            return Environment(id=entry, **shared)
        return Environment(**shared | entry.model_dump(exclude_defaults=True))
