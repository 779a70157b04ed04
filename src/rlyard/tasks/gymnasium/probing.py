"""Playing a Gymnasium environment at random, for the checks that `prepare` makes."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import gymnasium
import numpy as np

from rlyard.system.errors import UserError
from rlyard.system.seeding import stream_seed
from rlyard.tasks.environment_errors import OLD_INTERFACE
from rlyard.tasks.gymnasium.env import GymBatch
from rlyard.tasks.gymnasium.rewards import as_number
from rlyard.tasks.gymnasium.wrappers import adapter_of
from rlyard.tasks.rollout import context_for_policy


class GymProbe:
    """This plays one copy of an environment at random, and implements `Probe`."""

    def __init__(self, make: Callable[[], gymnasium.Env], name: str) -> None:
        self._batch = GymBatch(make, name=name)
        self.env = adapter_of(self._batch.streams.copies.envs[0])
        self.has_mask = False  # True once the environment has given one.

    def play(self, seed: int, variant: int = 0) -> Iterator[np.ndarray]:
        context = context_for_policy(self._batch.context, stream_seed(variant, "probe"))
        yield self._batch.reset(seed).ravel()
        while True:
            self.has_mask |= self.env.allowed is not None
            mask, actions = context.action_mask(), context.action_space
            action = actions.sample() if mask is None else actions.sample(mask[0].astype(np.int8))
            try:
                step = self._batch.step(np.array([action]))
            except TypeError:
                self._check_bare_step()
                raise
            yield np.concatenate([each.ravel() for each in step])
            if step.terminated[0] or step.truncated[0]:
                return

    def _check_bare_step(self) -> None:
        """Raise a clear error if a wrapper failed because of what the bare environment returns."""
        base = self.env.unwrapped
        try:
            base.reset(seed=0)
            answer = base.step(base.action_space.sample())
        except Exception:  # The fault is in the environment itself, and the first error shows it.
            return
        if not (isinstance(answer, tuple | list) and len(answer) == 5):
            raise UserError(f"{type(base).__name__} {OLD_INTERFACE}") from None
        as_number(answer[1], base)

    def missed_seed(self, seed: int) -> bool:
        base = self.env.unwrapped
        # Reading the public `np_random_seed` would make a generator where none was used.
        return base._np_random is not None and base.np_random_seed not in (seed, -1)

    def close(self) -> None:
        self._batch.close()
