"""Real transitions: keeping them, and collecting more."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlyard.agents.mbmpo.policy import Actor
from rlyard.data.episodes import Episode
from rlyard.system.errors import UserError
from rlyard.system.seeding import stream
from rlyard.tasks.interface import BatchEnv
from rlyard.tasks.rollout import legal_actions


class Transitions(NamedTuple):
    """A row a step, on the CPU. The steps of an episode follow each other."""

    states: Tensor
    actions: Tensor  # As vectors.
    next_states: Tensor
    rewards: Tensor
    terminals: Tensor
    remaining: Tensor  # The unbroken steps from this row on, itself included.
    held_out: Tensor  # (rows, members). It never changes, as members go on from their weights.

    @classmethod
    def of(cls, episodes: Sequence[Episode], actor: Actor) -> Transitions:
        def joined(arrays: Any) -> Tensor:
            return torch.from_numpy(np.concatenate(list(arrays)))

        episodes = [episode for episode in episodes if len(episode)]
        states = [actor.states(episode.observations) for episode in episodes]
        actions = joined(each.actions.reshape(len(each), -1) for each in episodes).float()
        config, rows = actor.config.ensemble, len(actions)
        held = min(math.ceil(config.validation_share * rows), rows - 1)
        result = cls(
            torch.cat([each[:-1] for each in states]),
            actor.scale.to_vector(actions.to(actor.device)).cpu(),
            torch.cat([each[1:] for each in states]),
            joined(each.rewards for each in episodes).float(),
            joined(each.terminals for each in episodes),
            joined(np.arange(len(each), 0, -1, dtype=np.int32) for each in episodes),
            torch.stack([torch.randperm(rows) < held for _ in range(config.members)], dim=1),
        )
        for name, values in result._asdict().items():
            if not values.isfinite().all():
                raise UserError(f"Some of the real {name.replace('_', ' ')} are not finite.")
        return result

    def plus(self, other: Transitions) -> Transitions:
        return Transitions(*map(torch.cat, zip(self, other, strict=True)))


class Collector:
    """Steps through an environment, whose episodes go on from one call to the next."""

    def __init__(self, env: BatchEnv) -> None:
        self.env, self.seed = env, 0
        self.actions: list[np.ndarray] = []  # Those of the episode under way.
        self._running = np.zeros(env.context.batch_size, dtype=bool)

    def _reset(self, seed: int) -> None:
        self.seed, self.actions = seed, []
        self._observations = self.env.reset(seed)
        self._running, self._returns = np.ones_like(self._running), np.zeros(len(self._running))

    def _step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        step = self.env.step(actions)
        self.actions.append(actions)
        self._observations, self._returns = step.observations, self._returns + step.rewards
        self._running = self._running & ~(step.terminated | step.truncated)
        return step.rewards, step.terminated

    def catch_up(self, seed: int, actions: np.ndarray) -> None:
        """Return to a saved place in an episode, by playing its actions again."""
        self._reset(seed)
        for each in actions:
            if self._running.any():
                self._step(each)

    def collect(
        self,
        act: Callable[[np.ndarray], np.ndarray],
        steps: int,
        episode_seeds: np.random.Generator | None = None,
    ) -> tuple[list[Episode], list[float]]:
        """At least `steps` steps, over all streams. Also the returns of the episodes that ended."""
        episode_seeds = episode_seeds or stream(self.seed, "environment")
        episodes: list[Episode] = []
        returns: list[float] = []
        while steps > 0:
            if not self._running.any():
                self._reset(int(episode_seeds.integers(2**31 - len(self._running))))
            observations, rows = [self._observations], []
            while steps > 0 and (running := self._running).any():
                actions = legal_actions(act(self._observations), self.env.context)
                rows.append((actions, *self._step(actions), running))
                observations.append(self._observations)
                steps -= int(running.sum())
            seen, (taken, rewards, ends, ran) = np.array(observations), map(np.array, zip(*rows))  # noqa: B905
            episodes += [
                Episode(seen[: n + 1, i], taken[:n, i], rewards[:n, i], bool(ends[n - 1, i]))
                for i, n in enumerate(ran.sum(0))
                if n
            ]
            if not self._running.any():
                returns += self._returns.tolist()
        return episodes, returns
