"""Making a `VectorEnv` ready to play: its normalisers are off, and its slots follow their seeds."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
from gymnasium.vector import (
    AsyncVectorEnv,
    AutoresetMode,
    SyncVectorEnv,
    VectorEnv,
    VectorObservationWrapper,
    VectorRewardWrapper,
)
from gymnasium.wrappers.vector import DictInfoToList, NormalizeObservation, NormalizeReward

from rlyard.system.errors import UserError
from rlyard.tasks.global_generators import CallerGenerators, OwnGenerators, make_repeatably
from rlyard.tasks.gymnasium.copies import is_all_gymnasium
from rlyard.tasks.gymnasium.spaces import layers
from rlyard.tasks.gymnasium.wrappers import FlatSpaces

_CHANGES_ITS_VALUES = {
    NormalizeObservation: VectorObservationWrapper,
    NormalizeReward: VectorRewardWrapper,
}


class SubEnv(gymnasium.Wrapper):
    """This plays one plain environment within a vector, just as rlyard would play it alone."""

    is_idle = False  # True if its steps are of no use, so that they may be left out.

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self._flat = FlatSpaces(env)
        self.has_time_limit = bool(env.spec and env.spec.max_episode_steps)
        with CallerGenerators():
            self._generators = None if is_all_gymnasium(env) else OwnGenerators()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        reset = partial(self._flat.reset, seed=seed)
        with CallerGenerators():
            self._generators.reset(seed, reset) if self._generators else reset()
        return self._flat.unflattened

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        step = self._flat.step_unflattened
        if self.is_idle:
            return self._flat.unflattened[0], 0.0, False, False, {}
        if self._generators:
            with CallerGenerators():
                _, reward, terminated, truncated, _ = self._generators.step(step, action)
        else:
            _, reward, terminated, truncated, _ = step(action)
        observation, info = self._flat.unflattened
        return observation, reward, terminated, truncated, info


def holds_plain_envs(env: VectorEnv) -> bool:
    """Return whether each slot is an environment of its own, with its own random numbers."""
    return isinstance(env.unwrapped, SyncVectorEnv | AsyncVectorEnv)


def first_plain_env(env: VectorEnv) -> gymnasium.Env:
    """Return the environment of the first slot, from a vector that is of no further use."""
    base: Any = env.unwrapped
    first = base.envs.pop(0) if isinstance(base, SyncVectorEnv) else base.env_fns[0]()
    env.close()
    return first


def autoreset_mode(env: VectorEnv, name: str) -> AutoresetMode:
    """Return how the environment restarts a slot whose episode has ended."""
    base: Any = env.unwrapped
    declared = env.metadata.get("autoreset_mode", getattr(base, "autoreset_mode", None))
    try:  # Gymnasium's own vectors write their mode into metadata that other vectors share.
        return AutoresetMode(base.autoreset_mode if holds_plain_envs(env) else declared)
    except ValueError:
        raise UserError(
            f"{name} must say how it restarts an episode that has ended. Set "
            'metadata["autoreset_mode"] to NEXT_STEP, SAME_STEP or DISABLED of '
            "gymnasium.vector.AutoresetMode."
        ) from None


def adapted_vector(env: VectorEnv, name: str, may_use_processes: bool) -> VectorEnv:
    """Return the environment without its normalisers, and with a `SubEnv` in any plain slot."""
    *wrappers, base = layers(env)
    kept: list[Any] = []  # The outermost comes first.
    for wrapper in wrappers:
        if not (isinstance(wrapper, DictInfoToList) or _is_normaliser(wrapper, kept, name)):
            kept.append(wrapper)
    if isinstance(base, SyncVectorEnv):
        base.envs = [SubEnv(each) for each in base.envs]
    elif isinstance(base, AsyncVectorEnv):
        base = _rebuilt(base, may_use_processes)
    for outer, inner in zip(kept, [*kept[1:], base], strict=False):
        outer.env = inner
    for dropped in set(wrappers) - set(kept):
        dropped.env = VectorEnv()  # It closes what it holds, once it is collected.
    return kept[0] if kept else base


def _is_normaliser(wrapper: Any, above: list[Any], name: str) -> bool:
    """Return whether the wrapper keeps running statistics, which no policy could store."""
    is_frozen = isinstance(wrapper, NormalizeObservation) and not wrapper.update_running_mean
    for kind, changes_values in _CHANGES_ITS_VALUES.items():
        if isinstance(wrapper, kind) and not is_frozen:
            if found := [type(each).__name__ for each in above if isinstance(each, changes_values)]:
                raise UserError(
                    f"{name}: {kind.__name__} is switched off, since learners scale their own "
                    f"inputs. But {found[0]} would then change raw values in place of normalised "
                    "ones. Move it beneath the normaliser, or remove one of the two."
                )
            return True
    return False


def _rebuilt(old: AsyncVectorEnv, may_use_processes: bool) -> VectorEnv:
    old.close()
    makers = [partial(_sub_env, make) for make in old.env_fns]
    modes: dict[str, Any] = {"autoreset_mode": old.autoreset_mode}
    modes["observation_mode"] = old.observation_mode
    if may_use_processes:
        return AsyncVectorEnv(makers, old.shared_memory, context=old.context, **modes)
    return SyncVectorEnv(makers, **modes)


def _sub_env(make: Callable[[], gymnasium.Env]) -> SubEnv:
    return SubEnv(make_repeatably(make))
