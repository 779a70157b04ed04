"""dreamerv2's environment interface, in which `step` takes one dict and returns one dict."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rlyard.system.errors import UnsupportedSpaceError, UserError
from rlyard.tasks.gymnasium.spaces import is_text
from rlyard.tasks.interface import Context, Step

log = logging.getLogger(__name__)

_FLAGS = ("is_first", "is_last", "is_terminal")


def _as_gymnasium(space: Any) -> Any:
    """Convert a space of old Gym to Gymnasium's.

    Classes are matched by name, so Gym isn't needed.
    """
    kinds = {kind.__name__ for kind in type(space).__mro__}
    if isinstance(space, spaces.Space):
        return space
    if "Box" in kinds:
        return spaces.Box(space.low, space.high, space.shape, space.dtype)
    if "Discrete" in kinds:
        return spaces.Discrete(space.n, start=getattr(space, "start", 0))
    return spaces.MultiBinary(space.n) if "MultiBinary" in kinds else space


def _parts(space: Any) -> dict[str, Any] | None:
    parts = getattr(space, "spaces", None)
    return dict(parts) if isinstance(parts, Mapping) else None


def _takes_seed(env: Any) -> bool:
    """Return whether `reset` takes a seed, looking through wrappers that forward all arguments."""
    parameters = inspect.signature(env.reset).parameters
    forwards = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    inner = getattr(env, "env", None)
    return "seed" in parameters or (
        forwards and (not hasattr(inner, "reset") or _takes_seed(inner))
    )


def _reset(env: Any, seed: int | None) -> Any:
    if seed is None:
        return env.reset()
    if _takes_seed(env):
        return env.reset(seed=seed)
    if callable(getattr(env, "seed", None)):
        env.seed(seed)
    return env.reset()


class _Wrapper:
    def __init__(self, env: Any) -> None:
        self._env = env

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._env, name)


class GymWrapper(_Wrapper):
    """This adapts a Gymnasium or old Gym environment to dreamerv2's interface.

    A time limit sets `is_last`, but not `is_terminal`.
    """

    def __init__(self, env: Any, obs_key: str = "image", act_key: str = "action") -> None:
        super().__init__(env)
        observations, actions = _parts(env.observation_space), _parts(env.action_space)
        self._obs_key = None if observations else obs_key
        self._act_key = None if actions else act_key
        self.act_space = actions or {act_key: env.action_space}
        self.obs_space = (
            (observations or {obs_key: env.observation_space})
            | {"reward": spaces.Box(-np.inf, np.inf, (), np.float32)}
            | {flag: spaces.Box(0, 1, (), np.bool_) for flag in _FLAGS}  # type: ignore[arg-type]
        )

    def _dict(self, observation: Any, reward: float, *flags: bool) -> dict[str, Any]:
        own = {self._obs_key: observation} if self._obs_key else dict(observation)
        own["reward"] = float(np.asarray(reward).item())
        return own | dict(zip(_FLAGS, map(bool, flags), strict=True))

    def reset(self, seed: int | None = None) -> dict[str, Any]:
        answer = _reset(self._env, seed)
        has_info = isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], Mapping)
        return self._dict(answer[0] if has_info else answer, 0.0, True, False, False)

    def step(self, action: Mapping[str, Any]) -> dict[str, Any]:
        answer = self._env.step(action[self._act_key] if self._act_key else action)
        observation, reward, ended, *truncated, info = answer
        terminal = info.get("is_terminal", ended and not info.get("TimeLimit.truncated"))
        return self._dict(observation, reward, False, ended or any(truncated), terminal)


def _in_dict_form(env: Any) -> Any:
    has_both = all(isinstance(getattr(env, n, None), Mapping) for n in ("obs_space", "act_space"))
    return env if has_both else GymWrapper(env)


class RenderImage(_Wrapper):
    """This wrapper adds the environment's rendered image to its observations, under `key`."""

    def __init__(self, env: Any, key: str = "image") -> None:
        super().__init__(_in_dict_form(env))
        self._key = key
        self._env.reset()  # Gymnasium draws nothing before that.
        image = spaces.Box(0, 255, self._draw().shape, np.uint8)
        self.obs_space = self._env.obs_space | {key: image}

    def _draw(self) -> np.ndarray:
        fixed_mode = getattr(self._env, "render_mode", None) is not None
        try:
            image = self._env.render() if fixed_mode else self._env.render("rgb_array")
        except TypeError:
            image = self._env.render()
        if not isinstance(image, np.ndarray):
            raise UserError('RenderImage gets no image. Make the env with render_mode="rgb_array".')
        return image

    def reset(self, seed: int | None = None) -> dict[str, Any]:
        return _reset(self._env, seed) | {self._key: self._draw()}

    def step(self, action: Mapping[str, Any]) -> dict[str, Any]:
        return self._env.step(action) | {self._key: self._draw()}


class OneStream:
    """This presents a dreamerv2, Gymnasium or old Gym environment as a `BatchEnv` of one stream."""

    def __init__(self, env: Any) -> None:
        self._env = env = _in_dict_form(env)
        if len(env.act_space) != 1:
            raise UnsupportedSpaceError(
                f"Dreamer takes one Box or Discrete action, not {', '.join(env.act_space)}."
            )
        ((self._action_key, action_space),) = env.act_space.items()
        given = {key: _as_gymnasium(space) for key, space in env.obs_space.items()}
        texts = [k for k, s in given.items() if isinstance(s, spaces.Space) and is_text(s)]
        if given.keys() <= {"reward", *_FLAGS, *texts}:
            raise UnsupportedSpaceError("The observation is only text. Wrap it to give numbers.")
        if texts:
            log.warning("Text is left out of the observation: %s.", ", ".join(texts))
        # A non-Gymnasium space gets a placeholder, so that selecting it gives an error.
        observations = {
            key: space if isinstance(space, spaces.Space) else _Foreign(space)
            for key, space in given.items()
            if key not in ("reward", *_FLAGS, *texts)
        }
        self.context = Context(spaces.Dict(observations), _as_gymnasium(action_space))

    def _batch(self, answer: Mapping[str, Any]) -> Any:
        kinds = np.ndarray | np.number | np.bool_ | int | float | list
        wanted = self.context.observation_space.keys()  # type: ignore[attr-defined]
        return {
            key: np.asarray(value)[None]
            for key, value in answer.items()
            if isinstance(value, kinds) or key in wanted
        }

    def reset(self, seed: int | None = None) -> Any:
        self._return = 0.0
        return self._batch(_reset(self._env, seed))

    def step(self, actions: np.ndarray) -> Step:
        space = self.context.action_space
        discrete = isinstance(space, spaces.Discrete)
        action = int(actions[0]) if discrete else actions[0].astype(space.dtype)
        answer = self._env.step({self._action_key: action})
        self._return += answer["reward"]
        last, terminal = np.array([[answer["is_last"]], [answer["is_terminal"]]], bool)
        return Step(self._batch(answer), np.array([answer["reward"]]), terminal & last, last)

    def results(self) -> list[dict[str, float | None]]:
        return [{"score": self._return}]

    def close(self) -> None:
        """Do nothing, since the caller owns the environment and closes it."""


class _Foreign(spaces.Space):
    def __init__(self, space: Any) -> None:
        super().__init__()
        self._space = space

    def __repr__(self) -> str:
        return repr(self._space)
