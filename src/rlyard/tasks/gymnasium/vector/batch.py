"""All the slots of a `VectorEnv` as a batch of streams, with no Python loop over them."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode

from rlyard.tasks.environment_errors import explaining_errors
from rlyard.tasks.global_generators import CallerGenerators, OwnGenerators, make_repeatably
from rlyard.tasks.gymnasium.spaces import FlatObservations
from rlyard.tasks.gymnasium.vector.slots import Slots
from rlyard.tasks.interface import Context, Step, check_finite
from rlyard.tasks.rollout import allowed_actions


class _Vectors:
    """The base of the batches, which puts copies of one vector side by side in flat spaces."""

    def __init__(self, first: Slots, streams: int, time_limit: int, has_mask: bool) -> None:
        self._copies, self._name, self._has_mask = [first], first.name, has_mask
        self._time_limit = math.inf if first.has_time_limit else time_limit
        own = first.observation_space
        self._flat = None if isinstance(own, Box) else FlatObservations(own)
        self._played = slice(streams)  # The slots that are streams, counted over all copies.
        self.context = Context(
            observation_space=self._flat.space if self._flat else own,
            action_space=first.flat_action_space,
            batch_size=streams,
            observation_parts=self._flat.parts if self._flat else (),
            action_mask=self._action_mask,
            own_spaces=(own, first.action_space),
        )

    def _action_mask(self) -> np.ndarray | None:
        space, masks = self.context.action_space, [each.allowed for each in self._copies]
        has_mask = self._has_mask or any(mask is not None for mask in masks)
        if not (has_mask and isinstance(space, Discrete)):
            return None
        whole = partial(np.ones, (self._copies[0].size, int(space.n)), bool)
        return np.concatenate([whole() if mask is None else mask for mask in masks])[self._played]

    def _flattened(self, batches: list[Any]) -> np.ndarray:
        if self._flat:
            batches = [self._flat.flatten_steps(each, self._flat.space.dtype) for each in batches]
        return np.concatenate(batches)[self._played]

    def _latest(self) -> np.ndarray:
        return self._flattened([each.observations for each in self._copies])

    def _reset_copies(self, seed: int | None) -> np.ndarray:
        """Reset copy i with the seed of its first slot, as if all slots had their own in turn."""
        self._generators, self._steps = [], np.zeros(self.context.batch_size, int)
        self._returns = np.zeros(self.context.batch_size)
        with explaining_errors(self._name), CallerGenerators():
            for number, slots in enumerate(self._copies):
                own = None if seed is None else seed + number * slots.size
                self._generators.append(generators := OwnGenerators())
                generators.reset(own, partial(slots.reset, own))
        return self._checked("observation", self._latest())

    def _step_copies(self, actions: np.ndarray) -> Step:
        """Take a flat action in every slot, and return what the streams reached."""
        parts = actions.reshape(len(self._copies), -1, *actions.shape[1:])
        with explaining_errors(self._name), CallerGenerators():
            answers = [
                generators.step(slots.step, slots.nested(own))
                for slots, generators, own in zip(
                    self._copies, self._generators, parts, strict=True
                )
            ]
        observations, *columns = zip(*answers, strict=True)
        return Step(
            self._flattened(list(observations)),
            *(np.concatenate(each)[self._played] for each in columns),
        )

    def _restart_copies(self) -> None:
        if self._copies[0].mode is AutoresetMode.DISABLED:
            with explaining_errors(self._name), CallerGenerators():
                for slots, generators in zip(self._copies, self._generators, strict=True):
                    generators.step(Slots.restart_ended, slots)

    def _checked(self, what: str, values: np.ndarray) -> np.ndarray:
        check_finite(self._name, what, values, self._steps)
        return values

    def results(self) -> list[dict[str, float | None]]:
        return [{"score": total} for total in self._returns.tolist()]

    def close(self) -> None:
        for slots in self._copies:
            slots.env.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class EndlessVectors(_Vectors):
    """This is a `BulkEnv` for training, so `restart_ended` must follow each step that ends any.

    A vector can't cut off one slot alone. So when one meets the time limit, all are truncated.
    """

    def __init__(
        self, make: Callable[[], Slots], streams: int, time_limit: int, has_mask: bool
    ) -> None:
        first = make_repeatably(make)
        copies = max(streams // first.size, 1)
        super().__init__(first, copies * first.size, time_limit, has_mask)
        self._copies += [make_repeatably(make) for _ in range(copies - 1)]
        self._is_cut_off = False
        # In the mode SAME_STEP, an episode's last state is gone before it can be read.
        if hasattr(first.env.unwrapped, "true_state") and first.mode is not AutoresetMode.SAME_STEP:
            self.true_state = self._true_state

    def _true_state(self) -> np.ndarray:
        bases: list[Any] = [slots.env.unwrapped for slots in self._copies]
        return np.concatenate([base.true_state() for base in bases])

    @property
    def waiting(self) -> np.ndarray:
        return np.concatenate([slots.waiting for slots in self._copies])

    def reset(self, seed: int | None = None) -> np.ndarray:
        return self._reset_copies(seed)

    def step(self, actions: np.ndarray) -> Step:
        plays = ~self.waiting
        step = self._step_copies(actions)
        self._steps += plays
        self._returns += self._checked("reward", step.rewards)
        self._checked("observation", step.observations)
        ended = step.terminated | step.truncated
        self._is_cut_off = bool((self._steps[~ended] >= self._time_limit).any())
        self._steps[ended] = 0
        if self._is_cut_off:
            return step._replace(truncated=step.truncated | (plays & ~ended))
        return step

    def restart_ended(self, seed: int) -> np.ndarray:
        if self._is_cut_off:
            return self._reset_copies(seed)
        self._restart_copies()
        return self._checked("observation", self._latest())


class FirstEpisodes(_Vectors):
    """This is a `BatchEnv` of each slot's first episode, so short episodes count no more often.

    Every reset makes new copies. With `is_fixed`, the episodes are in the slots of `OneSlot`.
    """

    def __init__(
        self,
        make: Callable[[], Slots],
        episodes: int,
        first_seed: int,
        is_fixed: bool,
        time_limit: int,
        has_mask: bool,
    ) -> None:
        self._make, self._first_seed, self._is_fixed = make, first_seed, is_fixed
        super().__init__(make_repeatably(make), episodes, time_limit, has_mask)
        self._is_used = False

    def reset(self, seed: int | None = None) -> np.ndarray:
        size, count = self._copies[0].size, self.context.batch_size
        first = self._first_seed + (seed or 0)
        skipped = first % size if self._is_fixed else 0
        if self._is_used:
            self.close()
            self._copies = []
        while len(self._copies) * size < skipped + count:
            self._copies.append(make_repeatably(self._make))
        self._played, self._is_used = slice(skipped, skipped + count), True
        self._terminated, self._truncated = np.zeros((2, count), bool)
        self._leave_out_unplayed()
        self._observations = self._reset_copies(None if seed is None else first - skipped)
        return self._observations.copy()

    def _leave_out_unplayed(self) -> None:
        is_idle = np.ones((len(self._copies), self._copies[0].size), bool)
        is_idle.reshape(-1)[self._played] = self._terminated | self._truncated
        for slots, own in zip(self._copies, is_idle, strict=True):
            slots.leave_out(own)

    def step(self, actions: np.ndarray) -> Step:
        plays = ~(self._terminated | self._truncated)
        every = np.concatenate([slots.idle_actions() for slots in self._copies])
        every[self._played][plays] = allowed_actions(actions, self.context)[plays]
        step = self._step_copies(every)
        self._restart_copies()
        self._steps += plays
        rewards = self._checked("reward", np.where(plays, step.rewards, 0.0))
        self._returns += rewards
        self._observations[plays] = step.observations[plays]
        self._checked("observation", self._observations)
        self._terminated |= plays & step.terminated
        self._truncated |= plays & (step.truncated | (self._steps >= self._time_limit))
        self._leave_out_unplayed()
        return Step(
            self._observations.copy(), rewards, self._terminated.copy(), self._truncated.copy()
        )
