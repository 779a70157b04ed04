"""The environment's own spaces, which a policy's folder stores so that it can play without it."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rlyard.learning.policy_folders import CONFIG, read_policy_config
from rlyard.system.errors import UnsupportedSpaceError
from rlyard.system.files import write_json
from rlyard.tasks.contract import Task
from rlyard.tasks.interface import Context

SPACES = "spaces"  # The key in a policy's config.json.


@dataclass(frozen=True)
class Spaces:
    """One stream's observations and actions, before rlyard flattens them."""

    observation: Space
    action: Space
    observation_names: tuple[str, ...] = ()
    action_names: tuple[str, ...] = ()
    periods: Mapping[str, int] = field(default_factory=dict)
    are_by_agent: bool = False  # True if both are a `Dict` with an entry for each agent of a team.

    @classmethod
    def of_context(cls, context: Context, own: tuple[Space, Space] | None = None) -> Spaces:
        """Return the context's spaces, or the `own` ones from which it was flattened."""
        observation, action = own or (context.observation_space, context.action_space)
        names = context.observation_names, context.action_names
        return cls(observation, action, *names, context.periods)

    @classmethod
    def of_task(cls, task: Task) -> Spaces:
        with closing(task.make_training_env()) as env:
            return cls.of_context(env.context, env.context.own_spaces)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Spaces:
        return cls(
            _space_from(stored["observation"]),
            _space_from(stored["action"]),
            tuple(stored["observation_names"]),
            tuple(stored["action_names"]),
            stored["periods"],
            stored["are_by_agent"],
        )

    def to_json(self) -> dict[str, Any]:
        own = {"observation": _as_json(self.observation), "action": _as_json(self.action)}
        return vars(self) | own | {"periods": dict(self.periods)}

    def add_to_policy(self, folder: Path) -> None:
        """Add the spaces to a policy's config.json. A kind of space of the user's own can't be."""
        try:
            stored = self.to_json()
        except UnsupportedSpaceError:
            return
        write_json(folder / CONFIG, read_policy_config(folder) | {SPACES: stored})


def _bounds_as_json(bounds: np.ndarray) -> Any:
    """Return one value if all are alike, and otherwise a flat list. JSON has no infinity."""
    values = [each if np.isfinite(each) else str(each) for each in np.unique(bounds).tolist()]
    if len(values) == 1:
        return values[0]
    return [each if np.isfinite(each) else str(each) for each in bounds.ravel().tolist()]


def _as_json(space: Space) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"kind": "Dict", "parts": [[k, _as_json(v)] for k, v in space.spaces.items()]}
    if isinstance(space, spaces.Tuple | spaces.OneOf):
        kind = "Tuple" if isinstance(space, spaces.Tuple) else "OneOf"
        return {"kind": kind, "parts": [_as_json(each) for each in space.spaces]}
    if isinstance(space, spaces.Text) or (space.dtype is not None and space.dtype.kind in "US"):
        return {"kind": "Text"}  # A policy gets no text, so its details don't matter.
    if isinstance(space, spaces.MultiBinary):
        return {"kind": "MultiBinary", "shape": space.shape}
    typed = {"dtype": str(space.dtype)}
    if isinstance(space, spaces.Box):
        bounds = {"low": _bounds_as_json(space.low), "high": _bounds_as_json(space.high)}
        return {"kind": "Box", "shape": space.shape} | bounds | typed
    if isinstance(space, spaces.Discrete):
        return {"kind": "Discrete", "n": int(space.n), "start": int(space.start)} | typed
    if isinstance(space, spaces.MultiDiscrete):
        choices = {"n": space.nvec.tolist(), "start": space.start.tolist()}
        return {"kind": "MultiDiscrete"} | choices | typed
    raise UnsupportedSpaceError(f"A {type(space).__name__} can't be stored.")


def _space_from(stored: Mapping[str, Any]) -> Space:
    kind = stored["kind"]
    dtype: Any = np.dtype(stored.get("dtype")).type
    match kind:
        case "Dict":
            return spaces.Dict([(key, _space_from(part)) for key, part in stored["parts"]])
        case "Tuple" | "OneOf":
            return getattr(spaces, kind)([_space_from(part) for part in stored["parts"]])
        case "Text":
            return spaces.Text(1)
        case "MultiBinary":
            return spaces.MultiBinary(stored["shape"])
        case "Discrete":
            return spaces.Discrete(stored["n"], start=stored["start"], dtype=dtype)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(stored["n"], dtype, start=stored["start"])
    low, high = (np.resize(np.array(stored[k], dtype), stored["shape"]) for k in ("low", "high"))
    return spaces.Box(low, high, dtype=dtype)
