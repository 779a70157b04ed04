"""The check that `prepare` makes on a `VectorEnv` as a whole. The others play one slot of it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator

import numpy as np
from gymnasium.spaces import Discrete

from rlyard.tasks.gymnasium.vector.batch import EndlessVectors
from rlyard.tasks.rollout import context_for_policy

_TRIAL_SECONDS, _TRIAL_EPISODES = 2, 3  # The trial ends after this long, or this many in each slot.


def _random_play(env: EndlessVectors) -> Iterator[np.ndarray]:
    space, streams = context_for_policy(env.context, 0).action_space, env.context.batch_size
    yield env.reset(0)
    episodes, random = np.zeros(streams, int), np.random.default_rng(0)
    while episodes.min() < _TRIAL_EPISODES:
        if isinstance(space, Discrete):
            mask, draws = env.context.action_mask(), 1 + random.random((streams, int(space.n)))
            actions = space.start + (draws if mask is None else draws * mask).argmax(1)
        else:
            actions = np.array([space.sample() for _ in range(streams)])
        step = env.step(actions)
        yield from (step.observations, step.rewards)
        if (ended := step.terminated | step.truncated).any():
            episodes += ended
            yield env.restart_ended(0)


def later_episodes_repeat(open_batch: Callable[[], EndlessVectors]) -> bool:
    """Play two copies at random through some restarts, and return whether they did the same."""
    with open_batch() as env, open_batch() as other:
        deadline = time.monotonic() + _TRIAL_SECONDS
        for own, others in zip(_random_play(env), _random_play(other), strict=False):
            if not np.allclose(own, others):
                return False
            if time.monotonic() > deadline:
                break
    return True
