"""Training environments that a checkpoint can bring back to the middle of their episodes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import cast

import numpy as np
from gymnasium.spaces import Discrete

from rlyard.agents.baselines.joined import JoinedEnvs
from rlyard.tasks.interface import BatchEnv, RestartableEnv, Step
from rlyard.tasks.rollout import legal_actions

_BY_RESET = -1  # This stands for the seed of an episode that began with its whole environment.


class ReplayableEnvs(JoinedEnvs):
    """This keeps the seed and the actions of each episode in play, so as to play them again."""

    def __init__(self, envs: Sequence[BatchEnv], next_seed: Callable[[], int]) -> None:
        super().__init__(envs, next_seed)
        self._history: list[np.ndarray] = []  # The actions since the oldest episode began.
        self._reset_seeds = np.zeros(len(envs), np.int64)
        # These are (environment, stream). An age is the number of steps that an episode has taken.
        self._seeds, self._ages = np.zeros((2, len(envs), self._size), np.int64)

    def _reset_env(self, number: int, seed: int) -> np.ndarray:
        self._reset_seeds[number], self._seeds[number], self._ages[number] = seed, _BY_RESET, 0
        return super()._reset_env(number, seed)

    def _restart_stream(self, number: int, stream: int, seed: int) -> np.ndarray:
        self._seeds[number, stream], self._ages[number, stream] = seed, 0
        return super()._restart_stream(number, stream, seed)

    def step(self, actions: np.ndarray) -> Step:
        del self._history[: len(self._history) - self._ages.max()]
        self._history.append(actions.copy())
        self._ages += 1
        return super().step(actions)

    def episodes(self) -> dict[str, np.ndarray]:
        """Return what `replay` needs. At least one step must have been taken."""
        starts = {"reset_seeds": self._reset_seeds, "seeds": self._seeds, "ages": self._ages}
        return {name: each.copy() for name, each in starts.items()} | {
            "actions": np.stack(self._history)
        }

    def replay(self, episodes: Mapping[str, np.ndarray]) -> np.ndarray:
        """Play stored episodes up to their last step, and return the observations after it."""
        self._history, self._reset_seeds = list(episodes["actions"]), episodes["reset_seeds"].copy()
        self._seeds, self._ages = episodes["seeds"].copy(), episodes["ages"].copy()
        return np.concatenate([self._replay_env(number) for number in range(len(self.envs))])

    def _replay_env(self, number: int) -> np.ndarray:
        """Replay one environment. Its younger episodes start late, so all end at the same step."""
        env, seeds, ages = self.envs[number], self._seeds[number], self._ages[number]
        rows = slice(number * self._size, (number + 1) * self._size)
        observations = env.reset(int(self._reset_seeds[number])).copy()
        for left in range(ages.max(), -1, -1):
            for stream in np.flatnonzero((ages == left) & (seeds != _BY_RESET)).tolist():
                observations[stream] = cast(RestartableEnv, env).restart(stream, int(seeds[stream]))
            if left:
                actions, space = self._history[-left][rows], env.context.action_space
                if isinstance(space, Discrete) and (mask := env.context.action_mask()) is not None:
                    # A stream that waits for its start is in another episode, with another mask.
                    actions = np.where(ages < left, space.start + mask.argmax(axis=1), actions)
                observations = env.step(legal_actions(actions, env.context)).observations.copy()
        return observations
