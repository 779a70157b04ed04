"""A learned model of the logs as an environment. One ensemble member plays each whole episode."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rlyard.system.seeding import stream
from rlyard.tasks.interface import Context, Step
from rlyard.tasks.logs.choices import Choices
from rlyard.tasks.logs.model import Model
from rlyard.tasks.logs.steps import as_vectors


class Doubt(NamedTuple):
    """This says how to treat a step on which the ensemble's members disagree."""

    outside: float  # Above this, the step counts as outside the data.
    lost: float  # Above this, the step gets a pessimistic outcome (Kidambi et al. 2020).
    reward: float  # The highest reward of a pessimistic outcome.
    ends: bool  # Whether that outcome ends the episode. It does if continuing earns reward.


class ModelEnv:
    """This environment steps a learned model in place of a simulator.

    Each copy has `episodes` streams for each ensemble member, and all members have the same starts.
    If `episodes` is 0, a copy is one stream, whose member is drawn at each reset.
    """

    def __init__(
        self,
        model: Model,
        context: Context,
        starts: np.ndarray,
        horizon: int,
        split: str,
        episodes: int,
        doubt: Doubt,
        choices: Choices | None = None,
    ) -> None:
        self._choices = choices
        self.model, self.context, self._doubt = model, context, doubt
        self._starts, self._horizon, self._split = starts, horizon, split
        self._shape = (model.members, episodes) if episodes else (1, 1)  # Of one copy's streams.
        self._copies = context.batch_size // (self._shape[0] * self._shape[1])
        self._rng = stream(0, split)

    def _for_copies(self, draws: np.ndarray) -> np.ndarray:
        """Repeat draws of shape (members, episodes, ...) for each copy, giving (batch, ...)."""
        return np.concatenate([draws.reshape(-1, *draws.shape[2:])] * self._copies)

    def _by_member(self, values: np.ndarray) -> np.ndarray:
        """Regroup values from (batch, size) to (members, streams, size)."""
        grouped = values.reshape(self._copies, *self._shape, -1).swapaxes(0, 1)
        return grouped.reshape(self._shape[0], -1, values.shape[-1])

    def _by_stream(self, values: np.ndarray) -> np.ndarray:
        """Regroup the members' outputs from (members, streams, ...) back to (batch, ...)."""
        values = values[self._member : self._member + self._shape[0]]
        grouped = values.reshape(self._shape[0], self._copies, self._shape[1], *values.shape[2:])
        return grouped.swapaxes(0, 1).reshape(-1, *values.shape[2:])

    def _observations(self) -> np.ndarray:
        space = self.context.observation_space
        return self.states.reshape(-1, *space.shape or ()).astype(space.dtype)

    def reset(self, seed: int | None = None) -> np.ndarray:
        self._rng = rng = self._rng if seed is None else stream(seed, "environment", self._split)
        self._member = int(rng.integers(self.model.members - self._shape[0] + 1))
        order = np.resize(rng.permutation(len(self._starts)), self._shape[1])
        self.states = self._for_copies(self._starts[np.broadcast_to(order, self._shape)])
        self._step, self._terminated = 0, np.zeros(self.context.batch_size, bool)
        self._returns, self._steps, self._outside = np.zeros((3, self.context.batch_size))
        return self._observations()

    def step(self, actions: np.ndarray) -> Step:
        model, running = self.model, ~self._terminated
        if self._choices:  # Snap each action to the nearest listed one, much as a `Box` clips.
            actions = self._choices.values[self._choices.nearest(np.asarray(actions))]
        vectors = as_vectors(np.asarray(actions), self.context.action_space)
        known = self._by_member(self.states), self._by_member(vectors)
        means, deviations, rewards, last_rewards = map(self._by_stream, model.predict(*known))
        noise = self._rng.standard_normal((*self._shape, means.shape[-1]), np.float32)
        after = model.plausible(means + deviations * self._for_copies(noise))
        chances = self._by_stream(model.end_chances(known[1], self._by_member(after)))
        ends = self._for_copies(self._rng.random(self._shape)) < chances
        rewards, doubt = np.where(ends, last_rewards, rewards).astype(float), self._doubt
        apart = np.zeros(len(running))
        apart[running] = model.disagreement(self.states[running], vectors[running])
        self._steps, self._outside = self._steps + running, self._outside + (apart > doubt.outside)
        rewards = np.where(apart > doubt.lost, np.minimum(rewards, doubt.reward), rewards) * running
        ends |= (apart > doubt.lost) & doubt.ends
        self.states = np.where(running[:, None], after, self.states)
        self._terminated, self._returns = self._terminated | ends, self._returns + rewards
        self._step += 1
        truncated = ~self._terminated & (self._step >= self._horizon)
        return Step(self._observations(), rewards, self._terminated.copy(), truncated)

    def results(self) -> list[dict[str, float | None]]:
        """Return each copy's mean return, the members' range, and the share outside the data."""
        means = self._returns.reshape(self._copies, *self._shape).mean(axis=2)
        outside, steps = (
            each.reshape(self._copies, -1).sum(1) for each in (self._outside, self._steps)
        )
        return [
            {"score": own.mean(), "estimate_low": own.min(), "estimate_high": own.max()}
            | {"outside_data": share}
            for own, share in zip(means, outside / steps, strict=True)
        ]

    def close(self) -> None:
        pass
