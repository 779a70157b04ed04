"""Playing a trained policy briefly, to compare what its learner expects with what happens."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from rlyard.tasks.interface import BatchEnv, Policy
from rlyard.tasks.rollout import transitions

# Further streams and steps are left out, so that measuring stays cheap.
MOST_STREAMS, MOST_STEPS = 32, 500


class Play(NamedTuple):
    """What happened in real play. Each array is (time, stream)."""

    rewards: np.ndarray  # They are 0 once a stream has ended.
    running: np.ndarray
    terminated: np.ndarray


def has_mask(env: BatchEnv) -> bool:
    """Return whether the environment forbids some actions. That shows only in an episode."""
    env.reset(0)
    return env.context.action_mask() is not None


def play_briefly(env: BatchEnv, policy: Policy, on_action: Callable[[np.ndarray], None]) -> Play:
    """Play the start of each episode. `on_action` gets the observations that were just acted on."""
    rows = []
    for each in islice(transitions(env, policy), MOST_STEPS):
        on_action(each.observations[:MOST_STREAMS])
        rows.append((each.step.rewards.copy(), each.running, each.step.terminated.copy()))
    rewards, running, terminated = (np.array(a)[:, :MOST_STREAMS] for a in zip(*rows, strict=True))
    return Play(rewards * running, running, terminated & running)


@dataclass(frozen=True)
class Stretches:
    """Real play, cut into stretches of equal length that don't overlap.

    A stretch begins at each `times[i]` of the stream `streams[i]`.
    """

    times: np.ndarray  # (stretch,)
    streams: np.ndarray
    rewards: np.ndarray  # (length, stretch)
    # False after a time limit, where nobody knows the rewards. After a termination they are 0.
    is_known: np.ndarray

    @classmethod
    def of(cls, play: Play, length: int) -> Self:
        rewards, running, terminated = (np.pad(each, ((0, length), (0, 0))) for each in play)
        numbers, streams = np.nonzero(running[::length])
        places = numbers * length + np.arange(length)[:, None], streams
        is_known = running | (terminated.cumsum(0) > 0)
        return cls(numbers * length, streams, rewards[places], is_known[places])

    def following(self, by_step: np.ndarray) -> np.ndarray:
        """Cut (time, stream, ...) values into (length + 1, stretch, ...). The last row repeats."""
        times = self.times + np.arange(len(self.rewards) + 1)[:, None]
        return by_step[times.clip(max=len(by_step) - 1), self.streams]

    def compared_with(
        self, imagined: np.ndarray, learned_from: Iterable[np.ndarray]
    ) -> dict[str, float]:
        """Compare the stretches' returns with those of (length, stretch) imagined rewards.

        `learned_from` holds the rewards of each episode that the model was trained on. How much
        such a stretch's return varies there is the yardstick for the difference.
        """
        length = len(self.rewards)
        hoped, real = (imagined * self.is_known).sum(0), self.rewards.sum(0)
        usual = [np.add.reduceat(r, np.arange(0, len(r), length)) for r in learned_from if len(r)]
        return {
            "stretch/steps": int(self.is_known.sum(0).max()),
            "stretch/imagined": float(hoped.mean()),
            "stretch/real": float(real.mean()),
            "stretch/standard_error": float((hoped - real).std() / np.sqrt(len(real))),
            "stretch/deviation": float(np.concatenate(usual).std()),
        }
