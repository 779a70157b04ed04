"""Making independent copies of an environment that the user has already built."""

from __future__ import annotations

import copy
import types
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import EzPickle
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from rlyard.system.errors import UserError
from rlyard.tasks.gymnasium.spaces import layers

_PLAIN = (bool, int, float, str, np.generic, np.ndarray)
# The errors with which locks, open files and the objects of compiled libraries refuse a copy.
_REFUSALS = (TypeError, ValueError, RuntimeError, copy.Error)


def factory_of(env: Any) -> Callable[[], Any]:
    """Return a function that makes copies of the environment as it is now. It is left untouched."""
    try:
        return partial(_copy_of, _copy_of(env))
    except _REFUSALS as error:
        raise UserError(
            f"This {type(env.unwrapped).__name__} can't be copied ({error}), and episodes are "
            "played side by side. Give a function that makes a new one each time."
        ) from None


def _copy_of(env: Any) -> Any:
    twins: dict[int, Any] = {}  # Each object's copy, by the original's id.
    if isinstance(base := env.unwrapped, SyncVectorEnv):
        twins[id(base.env_fns)] = ()  # They are used up, and may be a generator.
        twins[id(base.envs)] = [_copy_of(each) for each in base.envs]
    elif isinstance(base, AsyncVectorEnv):  # Its processes are started again when it is played.
        twins[id(base)] = unstarted = copy.copy(base)
        unstarted.closed = True
    elif isinstance(base, EzPickle):
        twins[id(base)] = _rebuilt(base)
    twin = copy.deepcopy(env, twins)
    for layer in layers(twin) if isinstance(twin, gymnasium.Env | VectorEnv) else ():
        for name, value in vars(layer).items():
            if isinstance(value, types.FunctionType):
                setattr(layer, name, _rebound(value, twins))
    return twin


def _rebuilt(base: Any) -> Any:
    """Copy an `EzPickle`, which would forget every change that was made after its constructor."""
    twin = copy.copy(base)
    try:
        state = copy.deepcopy(vars(base), {id(base): twin})
    except _REFUSALS:  # Box2D's world can't be copied, but a reset builds it anew.
        state = copy.deepcopy({k: v for k, v in vars(base).items() if isinstance(v, _PLAIN)})
    vars(twin).update(state)
    return twin


def _rebound(function: types.FunctionType, twins: dict[int, Any]) -> types.FunctionType:
    """Return a wrapper's function, made to read the copy wherever it reads the original."""

    def twin_of(value: Any) -> Any:
        return twins.get(id(value)) if isinstance(value, gymnasium.Env | VectorEnv) else None

    names = {
        n: t for n in function.__code__.co_names if (t := twin_of(function.__globals__.get(n)))
    }
    cells = tuple(
        types.CellType(twin) if (twin := twin_of(cell.cell_contents)) else cell
        for cell in function.__closure__ or ()
    )
    rebound = types.FunctionType(
        function.__code__,
        function.__globals__ | names if names else function.__globals__,
        function.__name__,
        tuple(twin_of(each) or each for each in function.__defaults__ or ()),
        cells,
    )
    rebound.__kwdefaults__ = function.__kwdefaults__
    vars(rebound).update(vars(function))
    return rebound
