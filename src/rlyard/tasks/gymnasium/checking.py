"""The checks that `prepare` makes on a Gymnasium environment, once, before any training."""

from __future__ import annotations

import copy
import itertools
import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import flatten
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.wrappers import TransformObservation, TransformReward

from rlyard.system.errors import UserError
from rlyard.tasks.gymnasium.normalisers import observation_normalisers, reward_normalisers
from rlyard.tasks.gymnasium.probing import GymProbe
from rlyard.tasks.gymnasium.spaces import layers
from rlyard.tasks.gymnasium.wrappers import FlatSpaces

log = logging.getLogger(__name__)

_TRIAL_SECONDS = 2  # For each split.
_TRIAL_STEPS = 100  # For each check of the wrappers.
_SMALL_REWARD = 2**-10  # No clipping changes this reward, and its sums are exact.


def try_episodes(probe: GymProbe, seeds: range) -> None:
    """Play a split briefly with random actions, so that most errors appear before training."""
    deadline = time.monotonic() + _TRIAL_SECONDS
    for seed in seeds:
        for _ in probe.play(seed):
            if time.monotonic() > deadline:
                return


def check_same_spaces(trained: FlatSpaces, other: FlatSpaces, split: str) -> None:
    """Reject a split whose spaces don't suit a policy that was trained on the training split."""
    shapes = trained.observation_space.shape, other.observation_space.shape
    if shapes[0] != shapes[1] or trained.env.action_space != other.env.action_space:
        raise UserError(
            f"split_kwargs gives {split} other spaces than train: observations of shape "
            f"{shapes[1]} and {other.env.action_space}, against {shapes[0]} and "
            f"{trained.env.action_space}. One policy must play both."
        )
    if len(observation_normalisers(trained)) != len(observation_normalisers(other)):
        raise UserError(
            f"split_kwargs makes {split} normalise observations differently from train. Give "
            "NormalizeObservation the same settings in every split, or remove it."
        )


def check_wrappers(open_probe: Callable[[], GymProbe]) -> None:
    """Reject wrappers that would invalidate an action mask, or that depend on normalised values.

    Each check alters its own copy of the environment, to see what the wrappers pass on.
    """
    for check in (_check_above_observation_normaliser, _check_above_reward_normaliser, _check_mask):
        with closing(open_probe()) as probe:
            check(probe)


def _trial(probe: GymProbe) -> Iterator[np.ndarray]:
    steps = itertools.chain.from_iterable(map(probe.play, itertools.count()))
    return itertools.islice(steps, _TRIAL_STEPS)


def _names_above(env: FlatSpaces, layer: gymnasium.Env, include: bool) -> str:
    chain = layers(env.env)
    names = (type(each).__name__ for each in reversed(chain[: chain.index(layer) + include]))
    return ", ".join(name for name in names if not name.startswith("_"))


def _check_above_observation_normaliser(probe: GymProbe) -> None:
    if not (found := observation_normalisers(probe.env)):
        return
    space = found[0].observation_space
    numbers = np.arange(space.low.size)
    markers = ((1000.5 + numbers) * (-1.0) ** numbers).astype(np.float32).reshape(space.shape)
    found[0].env = TransformObservation(found[0].env, lambda _: markers.copy(), space)
    # The markers need only arrive in most steps, since a wrapper may delay observations, or treat
    # resets differently.
    size = math.prod(probe.env.observation_space.shape or ())
    arrived = [np.isin(markers, each).all() for each in _trial(probe) if each.size > size]
    if np.mean(arrived) <= 0.5:
        names = _names_above(probe.env, found[0], include=True)
        raise UserError(
            "NormalizeObservation is switched off, since each learner scales its own inputs. But "
            "one of these wrappers would then change raw observations in place of normalised "
            f"ones: {names}. Move it beneath the normaliser, or remove one of the two."
        )


def _check_above_reward_normaliser(probe: GymProbe) -> None:
    if not (found := reward_normalisers(probe.env)):
        return
    own, outermost = found[0].env, probe.env.env
    own.env = TransformReward(own.env, lambda _: _SMALL_REWARD)
    names = _names_above(probe.env, found[0], include=True)

    def compare(reward: Any) -> Any:
        if not np.isclose(reward, own.total, rtol=1e-4):
            raise UserError(
                "NormalizeReward is switched off, since scores are in the environment's own "
                f"rewards. But one of these wrappers changes the normalised rewards: {names}. Move "
                "it beneath NormalizeReward, or remove one of the two."
            )
        return reward

    probe.env.env = TransformReward(outermost, compare)
    for _ in _trial(probe):
        pass


def _check_mask(probe: GymProbe) -> None:
    """Check that each action reaches the mask's owner once, and as it was chosen."""
    adapter, owner = probe.env, probe.env.mask_owner
    if owner is None or owner is adapter.env:
        return
    names, chosen = _names_above(adapter, owner, include=False), list[Any]()
    outer_step, inner_step = adapter.env.step, owner.step

    def choose(action: Any) -> Any:
        chosen[:] = [flatten(adapter.env.action_space, action)]
        return outer_step(action)

    def arrive(action: Any) -> Any:
        fits = owner.action_space == adapter.env.action_space
        if chosen:  # Otherwise it is a step within a reset.
            if not (fits and data_equivalence(chosen[0], flatten(owner.action_space, action))):
                raise _unobeyable(owner, names, "changes actions")
            if len(chosen) > 1:
                raise _unobeyable(owner, names, "repeats actions, as action_repeat can do safely")
            chosen.append(chosen[0])
        return inner_step(action)

    adapter.env.step, owner.step = choose, arrive  # type: ignore[method-assign]
    for _ in _trial(probe):
        chosen.clear()


def _unobeyable(owner: gymnasium.Env, names: str, fault: str) -> UserError:
    return UserError(
        f"The action_masks() of {type(owner).__name__} can't be obeyed, since one of the wrappers "
        f"above it ({names}) {fault}. Remove that wrapper, or give it an action_masks() of its own."
    )


def check_that_wrappers_keep_no_state(open_probe: Callable[[], GymProbe]) -> None:
    """Refuse a wrapper, such as a normaliser of the user's own, that remembers earlier episodes."""
    with closing(open_probe()) as used:
        beneath_used = _record_steps(used.env.unwrapped)
        for seed in range(3):
            with closing(open_probe()) as new:
                beneath_new = _record_steps(new.env.unwrapped)
                beneath_used.clear()
                steps = zip(used.play(seed), new.play(seed), strict=False)
                differs = any(not np.allclose(*pair) for pair in steps)
            if differs and beneath_new and data_equivalence(beneath_used, beneath_new, exact=True):
                names = _names_above(used.env, used.env.unwrapped, include=False)
                raise UserError(
                    f"One of the wrappers {names} keeps state from one episode to the next, as "
                    "running statistics do. Clear that state in its reset, or remove the wrapper: "
                    "learners scale their own inputs."
                )


def _record_steps(env: gymnasium.Env) -> list[Any]:
    """Return a list that gets the observation and the reward of each of the environment's steps."""
    record, step = [], env.step

    def recording(action: Any) -> Any:
        answer = step(action)
        record.append(copy.deepcopy(answer[:2]))
        return answer

    env.step = recording  # type: ignore[method-assign]
    return record


def say_what_is_adapted(probe: GymProbe, name: str) -> None:
    env = probe.env
    if env.observations and env.observations.texts:
        log.warning("Text is left out of the observation: %s.", ", ".join(env.observations.texts))
    if env.actions:
        form = "their combinations" if env.actions.is_joint else "with a score for each choice"
        log.warning("Learners act in %s, %s, for %s.", env.action_space, form, env.env.action_space)
    if probe.has_mask:
        log.warning("%s has an action mask, which every controller obeys.", name)
    if observation_normalisers(env):
        log.warning(
            "NormalizeObservation is switched off, with any clip above it. Policies take raw "
            "observations, and learners store their own scale."
        )
    if reward_normalisers(env):
        log.warning(
            "NormalizeReward is switched off, with any clip above it. Scores are in the "
            "environment's own rewards."
        )
