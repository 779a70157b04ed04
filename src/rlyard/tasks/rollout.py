"""The single rollout loop, in which a controller acts in an environment."""

from __future__ import annotations

import copy
import functools
import logging
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete

from rlyard.system.errors import UserError
from rlyard.system.seeding import stream_seed
from rlyard.tasks.interface import BatchEnv, Context, Policy, Step

log = logging.getLogger(__name__)


class Transition(NamedTuple):
    observations: np.ndarray
    actions: np.ndarray
    step: Step
    running: np.ndarray  # (batch,): false for streams that had ended before this step
    agent_seconds: float


@dataclass(frozen=True)
class Outcome:
    results: list[dict[str, float | None]]
    returns: np.ndarray  # (batch,)
    actions: np.ndarray  # (time, batch, ...)
    env_steps: int


def legal_actions(actions: object, context: Context) -> np.ndarray:
    """Return a controller's answer in the batch's shape and type, within its bounds and mask."""
    space = context.action_space
    shape = (context.batch_size, *(space.shape or ()))
    try:
        values = np.asarray(actions, dtype=np.float64)
    except (TypeError, ValueError):
        raise UserError(f"Actions must be an array of numbers of shape {shape}.") from None
    if values.shape != shape:
        if [size for size in values.shape if size != 1] != [size for size in shape if size != 1]:
            raise UserError(f"Actions must have shape {shape}, but have {values.shape}.")
        values = values.reshape(shape)
    if np.count_nonzero(np.isfinite(values)) < values.size:  # Quicker than `all`.
        stream = int(np.argwhere(~np.isfinite(values))[0][0])
        who = context.buildings[stream].name if context.buildings else f"stream {stream}"
        raise UserError(f"The action for {who} is {values[stream]}, not a finite number.")
    if isinstance(space, Discrete):
        return allowed_actions(values.astype(np.int64), context)
    assert isinstance(space, Box)
    return np.minimum(np.maximum(values, space.low), space.high)


def allowed_actions(actions: np.ndarray, context: Context) -> np.ndarray:
    """Replace each discrete action that the mask forbids with the nearest one that it allows."""
    if (mask := context.action_mask()) is None:
        return actions
    assert isinstance(context.action_space, Discrete)
    choices = int(context.action_space.start) + np.arange(mask.shape[1])
    places = actions.reshape(-1) - choices[0]
    are_choices = 0 <= places.min() <= places.max() < len(choices)
    if are_choices and mask[np.arange(len(mask)), places].all():  # The usual case, and quick.
        return actions.flatten()
    distances = np.where(mask, np.abs(choices - actions.reshape(-1, 1)), np.inf)  # (batch, choices)
    if distances.min(axis=1).any():
        _say_that_actions_are_replaced()
    return choices[distances.argmin(axis=1)].astype(actions.dtype)


@functools.cache
def _say_that_actions_are_replaced() -> None:
    log.warning(
        "A controller chose an action that context.action_mask() forbids. "
        "The nearest allowed action is played in place of each such action."
    )


def context_for_policy(context: Context, seed: int) -> Context:
    """Return the context that a controller gets for this seed, with its own random streams."""
    action_space = copy.copy(context.action_space)
    action_space.seed(stream_seed(seed, "action space"))
    own_seed = stream_seed(seed, "policy") if context.is_random else seed
    return replace(context, action_space=action_space, seed=own_seed)


def transitions(env: BatchEnv, policy: Policy, seed: int = 0) -> Iterator[Transition]:
    """Play one episode in every stream, a step at a time."""
    context = context_for_policy(env.context, seed)
    observations = env.reset(seed)
    policy.reset(context)
    rewards = np.zeros(context.batch_size)
    running = np.ones(context.batch_size, dtype=bool)
    while np.count_nonzero(running):
        started = time.perf_counter()
        # A copy, so that a controller that scales its input in place can't alter the record.
        answer = policy.act(observations.copy(), rewards.copy())
        seconds = time.perf_counter() - started
        actions = legal_actions(answer, context)
        step = env.step(actions)
        yield Transition(observations, actions, step, running, seconds)
        observations = step.observations
        rewards = rewards if context.hides_rewards else step.rewards
        running = running & ~(step.terminated | step.truncated)


def play(env: BatchEnv, policy: Policy, seed: int = 0) -> Outcome:
    """Play one episode in every stream, and report how it went."""
    returns = np.zeros(env.context.batch_size)
    actions, env_steps = [], 0
    for transition in transitions(env, policy, seed):
        returns += transition.step.rewards
        actions.append(transition.actions)
        env_steps += int(transition.running.sum())
    return Outcome(env.results(), returns, np.stack(actions), env_steps)


def mean_score(env: BatchEnv, policy: Policy) -> float:
    return float(np.mean([result["score"] or 0 for result in play(env, policy).results]))


class Replay:
    """This controller repeats recorded actions, of shape (time, batch, ...)."""

    ignores_rewards = True

    def __init__(self, actions: Iterable[np.ndarray]) -> None:
        self._actions = actions

    def reset(self, context: Context) -> None:
        self._remaining = iter(self._actions)

    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        return next(self._remaining)
