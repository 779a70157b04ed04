"""Online experience: stepping an environment during training, and resuming mid-episode."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from rlyard.data.episodes import Episode
from rlyard.system.errors import UserError
from rlyard.system.seeding import stream
from rlyard.tasks.interface import BatchEnv, Step
from rlyard.tasks.rollout import legal_actions

_LONGEST_CATCH_UP = 100_000  # Decisions. A run that stops deeper in an episode starts a new one.


class Collector:
    """Steps an environment's streams. Their episodes go on from one call to the next.

    An environment can't be saved, so a resumed run plays the episode's `history` again from its
    `seed`. Each decision is held for `action_repeat` steps, and `time_limit` counts decisions.
    """

    def __init__(self, env: BatchEnv, action_repeat: int = 1, time_limit: int = 0) -> None:
        self.env, self._action_repeat, self._time_limit = env, action_repeat, time_limit
        self.running = np.zeros(env.context.batch_size, dtype=bool)
        self.seed = self.length = 0  # Of the episode under way.
        self.frames = 0  # The environment's own steps so far, summed over the streams.
        self.lengths: list[int] = []  # Of the episodes that have ended in `collect`.
        self._history = bytearray()

    @property
    def between_episodes(self) -> bool:
        return not self.running.any()

    @property
    def history(self) -> np.ndarray:
        """Return this episode's actions, for `catch_up`.

        There are none between episodes, or if the episode is too long to replay.
        """
        if self.between_episodes or not 0 < self.length <= _LONGEST_CATCH_UP:
            return np.zeros(0, np.float32)
        actions = np.frombuffer(self._history.copy(), self._last_actions.dtype)
        return actions.reshape(self.length, *self._last_actions.shape)

    def start_episode(self, seed: int) -> None:
        self.seed, self.length, self._history = seed, 0, bytearray()
        self.latest = self.env.reset(seed)
        self.running, self.returns = np.ones_like(self.running), np.zeros(len(self.running))

    def for_environment(self, actions: np.ndarray) -> np.ndarray:
        """Convert actions to the environment's scale. A subclass may override this."""
        return actions

    def step(self, actions: np.ndarray) -> Step:
        """Take one decision. The rewards are summed over its repeats."""
        own = legal_actions(self.for_environment(actions), self.env.context)
        rewards, running = np.zeros(len(actions)), self.running
        for _ in range(self._action_repeat):
            step = self.env.step(own)
            rewards += step.rewards
            self.frames += int(running.sum())
            running = running & ~(step.terminated | step.truncated)
            if not running.any():
                break
        self.length += 1
        if not np.isfinite(rewards).all():
            raise UserError(
                f"The environment gave the reward {rewards} at step {self.length} of an episode, "
                "which is not finite."
            )
        if self.length <= _LONGEST_CATCH_UP:
            self._history += actions.tobytes()
        self._last_actions, self.latest = actions, step.observations
        self.running = running & (self.length != self._time_limit)
        self.returns = self.returns + rewards
        return Step(step.observations, rewards, step.terminated, ~self.running & ~step.terminated)

    def catch_up(self, seed: int, actions: np.ndarray) -> None:
        """Return to a saved point in an episode by replaying its actions."""
        self.start_episode(seed)
        for each in actions:
            if not self.between_episodes:
                self.step(each)

    def collect(
        self,
        act: Callable[[np.ndarray], np.ndarray],
        steps: int,
        episode_seeds: np.random.Generator | None = None,
    ) -> tuple[list[Episode], list[float]]:
        """Collect at least `steps` steps over all streams, and the finished episodes' returns."""
        episode_seeds = episode_seeds or stream(self.seed, "environment")
        episodes: list[Episode] = []
        returns: list[float] = []
        while steps > 0:
            if self.between_episodes:
                self.start_episode(int(episode_seeds.integers(2**31 - len(self.running))))
            observations, rows = [self.latest], []
            while steps > 0 and (running := self.running).any():
                actions = legal_actions(act(self.latest), self.env.context)
                step = self.step(actions)
                rows.append((actions, step.rewards, step.terminated, running))
                observations.append(self.latest)
                steps -= int(running.sum())
            seen = np.array(observations)
            taken, rewards, ends, ran = map(np.array, zip(*rows, strict=True))
            episodes += [
                Episode(seen[: n + 1, i], taken[:n, i], rewards[:n, i], bool(ends[n - 1, i]))
                for i, n in enumerate(ran.sum(0))
                if n
            ]
            if self.between_episodes:
                returns += self.returns.tolist()
                self.lengths += (self.length - len(ran) + ran.sum(0)).tolist()
        return episodes, returns
