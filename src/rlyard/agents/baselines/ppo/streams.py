"""The streams that PPO plays, as arrays. A checkpoint can bring them back to the same step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import torch

from rlyard.agents.baselines.joined import JoinedEnvs
from rlyard.learning.scaling import ActionScale, Interface, ObservationFeatures
from rlyard.system.errors import UserError
from rlyard.system.seeding import stream
from rlyard.tasks.interface import BatchEnv, RestartsLate, ShowsTrueState

_EPISODES_IN_AN_ERA = 3  # Of every stream, so that the cut at its end hardly favours early steps.
_MOST_HISTORY_BYTES = 40_000_000


class Result(NamedTuple):
    """What one step did in each stream."""

    rewards: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray
    is_real: np.ndarray  # False where the environment used the step to restart.


class Streams:
    """This steps training environments, and restarts their episodes.

    An environment can't be saved, so training is divided into eras, each of which starts with a
    seeded reset. A resumed run plays the era's `history` again. Once that would take long, the
    history is dropped, and the trainer begins a new era before its next checkpoint.
    """

    def __init__(
        self,
        envs: Sequence[BatchEnv],
        in_bulk: bool,
        interface: Interface,
        seed: int,
        with_true_state: bool,
    ) -> None:
        self._env, self._seed = JoinedEnvs(envs, self._next_seed, in_bulk), seed
        self._interface, self._with_true_state = interface, with_true_state
        self._features, scale = ObservationFeatures(interface), ActionScale(interface)
        self._centre, self._radius = scale.centre.numpy(), scale.radius.numpy()
        self._restarts_late = isinstance(envs[0], RestartsLate)
        self.count, self.action_mask = self._env.context.batch_size, self._env.context.action_mask
        self.returns: list[float] = []  # Of finished episodes. The trainer empties this.
        if with_true_state and not isinstance(envs[0], ShowsTrueState):
            raise UserError("critic_sees_state is true, but this task shows no true state.")
        self.begin(era=0)

    def begin(self, era: int, history: Sequence[np.ndarray] = ()) -> None:
        """Start new episodes in all streams, and then play these steps' actions."""
        self.era, self._seeds = era, stream(self._seed, "environment", "era", era)
        self.history: list[np.ndarray] | None = []
        # This is (stream, feature), with any true state in further columns.
        self.seen = self._described(self._env.reset())
        self.starts = np.ones(self.count, bool)  # Which streams are at an episode's first step.
        self._earned, self._episodes = np.zeros(self.count), np.zeros(self.count, int)
        for actions in history:
            self.step(actions)
        self.returns.clear()

    def _next_seed(self) -> int:
        return int(self._seeds.integers(2**31 - self.count))  # Validation's seeds begin at 2**31.

    def _described(self, observations: np.ndarray) -> np.ndarray:
        flat = torch.from_numpy(observations.reshape(self.count, -1).astype(np.float32))
        features = self._features(flat).numpy()
        if not self._with_true_state:
            return features
        states = np.concatenate([cast(ShowsTrueState, env).true_state() for env in self._env.envs])
        return np.concatenate([features, states.reshape(self.count, -1)], 1, dtype=np.float32)

    @property
    def waiting(self) -> np.ndarray:
        """Return which streams will use their next step to restart."""
        if not self._restarts_late:
            return np.zeros(self.count, bool)
        return np.concatenate([cast(RestartsLate, env).waiting for env in self._env.envs])

    def step(self, actions: np.ndarray) -> Result:
        """Play actions that are from -1 to 1, or that count from 0.

        Afterwards `reached` is what they led to, and `seen` is the same but for any restarts.
        """
        is_real = ~self.waiting
        choices = self._interface.action_choices
        own = actions + choices[0] if choices else self._centre + self._radius * actions
        step = self._env.step(own.reshape(self.count, *self._interface.action_shape))
        ended = step.terminated | step.truncated
        self.seen = self.reached = self._described(step.observations)
        self.starts = ended | ~is_real
        self._earned += step.rewards
        if ended.any():
            self.seen = self._described(self._env.restart_ended())
            self.returns += self._earned[ended].tolist()
            self._earned[ended] = 0
            self._episodes += ended
        self._record(actions)
        return Result(step.rewards, step.terminated, ended, is_real)

    def _record(self, actions: np.ndarray) -> None:
        if self.history is None:
            return
        self.history.append(actions)
        is_large = len(self.history) * actions.nbytes > _MOST_HISTORY_BYTES
        if is_large or self._episodes.min() >= _EPISODES_IN_AN_ERA:
            self.history = None
