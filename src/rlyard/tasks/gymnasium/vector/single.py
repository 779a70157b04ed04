"""One slot of a `VectorEnv` as a plain environment, on which every learner and check works."""

from __future__ import annotations

import copy
from typing import Any

import gymnasium
import numpy as np

from rlyard.tasks.formulas import NAMES
from rlyard.tasks.gymnasium.masks import MASK
from rlyard.tasks.gymnasium.vector.masks import row_of
from rlyard.tasks.gymnasium.vector.slots import Slots, rows_at, set_rows


class OneSlot(gymnasium.Env):
    """This plays each episode as the first of one slot, after a reset of the whole vector.

    With n slots, the episode of seed s is in slot s % n, and the vector's seed is s - s % n. The
    other slots take the same actions whoever plays, so slots that share a generator still give
    every controller the same luck.
    """

    runs_other_code = True

    def __init__(self, slots: Slots) -> None:
        self.slots, self._slot, env = slots, 0, slots.env
        self.observation_space, self.action_space = slots.observation_space, slots.action_space
        self.metadata, self.render_mode = dict(env.metadata), env.render_mode
        for name in NAMES:
            if hasattr(env, name):
                setattr(self, name, getattr(env, name))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        size = self.slots.size
        self._slot = (self._slot + 1 if seed is None else seed) % size
        self.slots.leave_out(np.arange(size) != self._slot)
        self.slots.reset(None if seed is None else int(seed) - self._slot)
        return self._own(self.slots.observations), self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        slots, slot = self.slots, self._slot
        actions = slots.nested(slots.idle_actions())
        set_rows(self.action_space, actions, slot, action)
        observations, rewards, terminated, truncated = slots.step(actions)
        is_over, info = terminated[slot] or truncated[slot], self._info()
        if not is_over:
            slots.restart_ended()
        ends = bool(terminated[slot]), bool(truncated[slot])
        return self._own(observations), float(rewards[slot]), *ends, {} if is_over else info

    def _own(self, observations: Any) -> Any:
        return rows_at(self.observation_space, observations, self._slot)

    def _info(self) -> dict[str, Any]:
        if not self.slots.has_own_mask[self._slot]:
            return {}
        return {MASK: copy.deepcopy(row_of(self.slots.own_masks, self._slot))}

    def render(self) -> Any:
        frames: Any = self.slots.env.render()
        return frames[self._slot] if isinstance(frames, tuple | list) else frames

    def close(self) -> None:
        self.slots.env.close()
