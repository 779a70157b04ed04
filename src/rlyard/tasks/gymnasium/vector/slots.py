"""Stepping a `VectorEnv` in the same way, whichever autoreset mode it has."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space

from rlyard.system.errors import UserError
from rlyard.tasks.environment_errors import OLD_INTERFACE
from rlyard.tasks.gymnasium.masks import MASK, MASK_METHOD
from rlyard.tasks.gymnasium.observations import typed, with_mask_of
from rlyard.tasks.gymnasium.spaces import FlatActions, layers
from rlyard.tasks.gymnasium.vector.adapting import adapted_vector, autoreset_mode, holds_plain_envs
from rlyard.tasks.gymnasium.vector.masks import allowed_in_slots

FINAL = "final_obs"  # The key in the info, in the mode SAME_STEP.
_NEEDED = ("num_envs", "single_observation_space", "single_action_space")


def rows_at(space: Space, batch: Any, rows: Any) -> Any:
    """Return some rows of a batch of a space's values, given their place or a boolean for each."""
    if isinstance(space, Dict):
        return {key: rows_at(part, batch[key], rows) for key, part in space.spaces.items()}
    if isinstance(space, Tuple):
        return tuple(rows_at(*pair, rows) for pair in zip(space.spaces, batch, strict=True))
    return np.asarray(batch)[rows]


def set_rows(space: Space, batch: Any, rows: Any, values: Any) -> None:
    """Overwrite some rows of a batch of a space's values. Text is left as it is."""
    if isinstance(space, Dict | Tuple):
        parts = space.spaces.items() if isinstance(space, Dict) else enumerate(space.spaces)
        for key, part in parts:
            set_rows(part, batch[key], rows, values[key])
    elif isinstance(batch, np.ndarray):
        batch[rows] = values


class Reached(NamedTuple):
    """What a step did in each slot. An ended slot's observation is its episode's last."""

    observations: Any
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


class _WatchedOptions(dict[str, Any]):
    """The options of a reset, which note whether the environment looks up any of them."""

    was_read = False

    def __getattribute__(self, name: str) -> Any:
        if name in ("get", "pop"):
            self.was_read = True
        return super().__getattribute__(name)

    def __getitem__(self, key: str) -> Any:
        self.was_read = True
        return super().__getitem__(key)


class Slots:
    """This steps a `VectorEnv` in its own spaces.

    After `step` and `restart_ended`, each slot either has the observation and the mask of an
    episode that goes on, or is `waiting`: its next step only starts an episode.
    """

    def __init__(self, env: VectorEnv, name: str, may_use_processes: bool = False) -> None:
        if lacking := [each for each in _NEEDED if not hasattr(env, each)]:
            raise UserError(f"{name} is a VectorEnv, so it must have the attribute {lacking[0]}.")
        self.name, self.mode, self.spec = name, autoreset_mode(env, name), env.spec
        self.env = env = adapted_vector(env, name, may_use_processes)
        self.size = int(env.num_envs)
        self.observation_space = env.single_observation_space
        self.action_space = space = env.single_action_space
        self.actions = None if isinstance(space, Box | Discrete) else FlatActions(space)
        self.flat_action_space: Any = self.actions.space if self.actions else space
        self._batch_space = batch_space(self.observation_space, self.size)
        self._mask_owner = next((each for each in layers(env) if hasattr(each, MASK_METHOD)), None)
        self.has_time_limit = bool(self.spec and self.spec.max_episode_steps)
        if holds_plain_envs(env):
            self.has_time_limit = all(env.unwrapped.get_attr("has_time_limit"))
        self.waiting = self._ended = np.zeros(self.size, bool)
        self.allowed: np.ndarray | None = None  # A row of `allowed_choices` for each slot.

    def reset(self, seed: int | None) -> None:
        self.observations, self.info = self._reset(seed=seed)
        self.waiting = self._ended = np.zeros(self.size, bool)
        self._note_masks(~self._ended)

    def _reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        answer = self.env.reset(**arguments)
        if not (isinstance(answer, tuple) and len(answer) == 2 and _is_info(answer[1])):
            raise UserError(f"{self.name} {OLD_INTERFACE}")
        return typed(self._batch_space, answer[0]), with_mask_of(answer[0], answer[1] or {})

    def nested(self, actions: np.ndarray) -> Any:
        """Return a flat action for each slot as the batch that the environment takes."""
        actions = actions.astype(self.flat_action_space.dtype)
        return self.actions.nested(actions, self.allowed) if self.actions else actions

    def idle_actions(self) -> np.ndarray:
        """Return flat actions for slots that nobody plays: the first allowed, or nearest to 0."""
        space = self.flat_action_space
        if isinstance(space, Box):
            return np.zeros((self.size, *space.shape)).clip(space.low, space.high)
        first = np.zeros(self.size, int) if self.allowed is None else self.allowed.argmax(1)
        return first + space.start

    def leave_out(self, slots: np.ndarray) -> None:
        """Say which slots nobody plays, so that any plain environments in them are not stepped."""
        if isinstance(base := self.env.unwrapped, SyncVectorEnv):
            for each, is_idle in zip(base.envs, slots.tolist(), strict=True):
                each.is_idle = is_idle  # type: ignore[attr-defined]

    def step(self, actions: Any) -> Reached:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        if not _is_info(info):
            raise UserError(f"{self.name} must give its info as one dict, of arrays.")
        self.observations = typed(self._batch_space, observations)
        self.info, plays = with_mask_of(observations, info or {}), ~self.waiting
        rewards = np.where(plays, self._column(rewards, float, "reward"), 0.0)
        terminated = self._column(terminated, bool, "terminated flag") & plays
        truncated = self._column(truncated, bool, "truncated flag") & plays
        self._ended = terminated | truncated
        reached = self._final_observations() if self._ended.any() else self.observations
        if self.mode is AutoresetMode.NEXT_STEP:
            self.waiting = self._ended
        self._note_masks(~self._ended | (self.mode is AutoresetMode.SAME_STEP))
        return Reached(reached, rewards, terminated, truncated)

    def _column(self, values: Any, kind: type, what: str) -> np.ndarray:
        column: np.ndarray = np.asarray(values, kind)
        if column.size != self.size:
            raise UserError(
                f"{self.name} must give one {what} for each of its {self.size} sub-environments, "
                f"not an array of shape {column.shape}."
            )
        return column.reshape(self.size)

    def _final_observations(self) -> Any:
        finals, space = self.info.get(FINAL), self.observation_space
        if (finals is not None) != (self.mode is AutoresetMode.SAME_STEP):
            has = "no" if finals is None else "a"
            raise UserError(
                f"{self.name} declares the autoreset mode {self.mode.name}, but its info has {has} "
                f"{FINAL} when an episode ends. In SAME_STEP, and only there, that holds the "
                "episode's last observation."
            )
        reached = typed(self._batch_space, self.observations)  # A copy.
        is_by_slot = isinstance(finals, list) or getattr(finals, "dtype", None) == np.dtype(object)
        if is_by_slot:
            for slot in np.flatnonzero(self._ended):
                set_rows(space, reached, slot, typed(space, finals[slot]))  # type: ignore[index]
        elif finals is not None:
            own = rows_at(space, typed(self._batch_space, finals), self._ended)
            set_rows(space, reached, self._ended, own)
        return reached

    def restart_ended(self) -> None:
        """Restart the slots that the last step ended, if the environment leaves that to us."""
        ended, space = self._ended, self.observation_space
        if self.mode is not AutoresetMode.DISABLED or not ended.any():
            return
        options = _WatchedOptions(reset_mask=ended.copy())
        observations, self.info = self._reset(seed=None, options=options)
        others = (rows_at(space, each, ~ended) for each in (observations, self.observations))
        if not (options.was_read or data_equivalence(*others)):
            raise UserError(
                f"{self.name} declares the autoreset mode DISABLED, so its reset must restart only "
                'the sub-environments for which options["reset_mask"] is true.'
            )
        set_rows(space, self.observations, ended, rows_at(space, observations, ended))
        self._note_masks(ended, keeps_others=True)

    def _note_masks(self, slots: np.ndarray, keeps_others: bool = False) -> None:
        """Read the masks of these slots. A slot that has none may take any action."""
        masks, before = self.info.get(MASK), self.allowed if keeps_others else None
        if self._mask_owner is not None:
            method = getattr(self._mask_owner, MASK_METHOD)
            masks = method() if callable(method) else method
        elif f"_{MASK}" in self.info:
            slots = slots & self.info[f"_{MASK}"]
        self.own_masks, self.has_own_mask, self.allowed = masks, slots & (masks is not None), before
        if self.has_own_mask.any():
            rows = allowed_in_slots(masks, slots, self.action_space, self.actions)
            self.allowed = np.ones((self.size, rows.shape[1]), bool) if before is None else before
            self.allowed[slots] = rows


def _is_info(info: Any) -> bool:
    return info is None or isinstance(info, Mapping)
