"""Fitting logs to an environment's spaces, or inferring spaces when there is no environment."""

from __future__ import annotations

import logging
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Discrete

from rlyard.data.episodes import Dataset
from rlyard.data.logs.action_spaces import Actions, actions_for, choice_numbers
from rlyard.data.logs.config import ActionSpace
from rlyard.system.errors import UserError, suggestion
from rlyard.tasks.formulas import Formula
from rlyard.tasks.interface import Context

log = logging.getLogger(__name__)

_NEAR_A_BOUND = 0.05  # This is a share of the action's range.
_MOST_WITH_NOISE = 6.0  # No action from -1 to 1 gets beyond this by a Gaussian policy's noise.


def _all_actions(data: Dataset) -> np.ndarray:
    return np.concatenate([each.actions.reshape(len(each), -1) for each in data.episodes])


def own_context(parts: list[Dataset], given: ActionSpace | None) -> tuple[Context, Actions]:
    """Return a context for logs with no environment, and the actions that a policy may take."""
    first = parts[0]
    observations = first.observation_space
    if not observations.shape:
        observations = Box(-np.inf, np.inf, (1,))
    taken = []
    for each in parts:
        if _size(each.action_space) == _size(first.action_space):  # `fit` refuses the others.
            order = _order(each.action_names, first.action_names, "A file has no action")
            taken.append(_all_actions(each)[:, order or slice(None)])
    actions = actions_for(first, np.concatenate(taken), given)
    context = Context(
        observation_space=observations,
        action_space=actions.space,
        observation_names=first.observation_names,
        action_names=first.action_names,
        periods=first.periods,
    )
    return context, actions


def numbered(data: Dataset, given: ActionSpace, space: Space) -> Dataset:
    """Return the logs with each action value replaced by its number in the `Discrete` space."""
    if not isinstance(space, Discrete) or len(given.choices) != space.n:
        raise UserError(
            f"action_space: the environment's own is {space}. Remove it or, for a Discrete one, "
            "list the logged value of each of its actions in order."
        )
    episodes = [
        replace(e, actions=space.start + choice_numbers(given, e.actions.reshape(len(e), -1)))
        for e in data.episodes
    ]
    return replace(data, episodes=episodes, action_space=space, action_names=())


def _size(space: Space) -> int:
    return math.prod(space.shape or ())


def fit(data: Dataset, context: Context, normalized: bool, where: Path) -> Dataset:
    """Convert logs to the context's spaces. `normalized` means that actions are in [-1, 1]."""
    observations, actions = context.observation_space, context.action_space
    for what, found, wanted in [
        ("observations", data.observation_space, observations),
        ("actions", data.action_space, actions),
    ]:
        if [n for n in found.shape or () if n != 1] != [n for n in wanted.shape or () if n != 1]:
            raise UserError(
                f"{where}: its {what} have shape {found.shape}, but should have {wanted.shape}."
            )
    observation_order = _order(
        data.observation_names, context.observation_names, f"{where} has no observation"
    )
    action_order = _order(data.action_names, context.action_names, f"{where} has no action")
    if isinstance(actions, Box) and not normalized:
        _check_overlap(_all_actions(data)[:, action_order or slice(None)], actions, where)
    episodes, clipped = [], 0
    for each in data.episodes:
        taken = (each.actions[:, action_order] if action_order else each.actions).reshape(
            len(each), *(actions.shape or ())
        )
        if isinstance(actions, Box):
            if normalized and actions.is_bounded():
                taken = actions.low + (taken + 1.0) / 2 * (actions.high - actions.low)
            legal = np.clip(taken, actions.low, actions.high)
            clipped, taken = clipped + int(np.sum(~np.isclose(legal, taken))), legal
        elif isinstance(actions, Discrete):
            invalid = np.setdiff1d(taken, int(actions.start) + np.arange(int(actions.n)))
            if invalid.size:
                raise UserError(
                    f"{where}: the action {invalid[0]:g} is not in {actions}. List the logged "
                    "value of each action with --action-space (in params.yaml, action_space)."
                )
        seen = each.observations[:, observation_order] if observation_order else each.observations
        seen = seen.reshape(len(seen), *(observations.shape or ()))
        if (
            np.dtype(observations.dtype).kind != "f"
            and (seen.astype(observations.dtype) != seen).any()
        ):
            raise UserError(f"{where}: its observations are not all {observations.dtype} values.")
        episodes.append(
            replace(
                each,
                observations=seen.astype(observations.dtype, copy=False),
                actions=taken.astype(actions.dtype),
            )
        )
    if clipped:
        log.warning(
            "%s: clipped %d actions to %s, as the environment would.", where.name, clipped, actions
        )
    names = context.observation_names or data.observation_names
    return Dataset(episodes, observations, actions, names, dict(context.periods), data.conditions)


def _check_overlap(taken: np.ndarray, space: Box, where: Path) -> None:
    """Reject actions in another unit, since clipping would turn them all into one bound."""
    low, high = taken.min(axis=0), taken.max(axis=0)
    lower, upper = space.low.ravel(), space.high.ravel()
    is_apart = (lower < upper) & (low < high) & ((low >= upper) | (high <= lower))
    if is_apart.any():
        part = is_apart.argmax()
        raise UserError(
            f"{where}: its actions are from {low[part]:g} to {high[part]:g}, but the environment's "
            f"are from {lower[part]:g} to {upper[part]:g}. Write them in the environment's unit "
            "or, if -1 to 1 stands for its bounds, give --actions-normalized (in params.yaml, "
            "actions_normalized: true)."
        )


def _order(found: tuple[str, ...], wanted: tuple[str, ...], fault: str) -> list[int]:
    """Return the index in `found` of each wanted column.

    The list is empty if nothing needs reordering, or if either side has no names.
    """
    if not (found and wanted) or found == wanted or len(wanted) == 1:
        return []
    if missing := set(wanted) - set(found):
        name = min(missing)
        raise UserError(f"{fault} {name}. {suggestion(name, set(found) - set(wanted))}")
    return list(map(found.index, wanted))


def _has_other_bounds(data: Dataset, space: Space) -> bool:
    """Return whether scaling actions from [-1, 1] to this space would change them."""
    return (
        isinstance(space, Box)
        and space.is_bounded()
        and _size(space) == _size(data.action_space)
        and not ((space.low == -1).all() and (space.high == 1).all())
    )


def check_scale_is_known(data: Dataset, space: Space, where: Path) -> None:
    """Refuse a replay buffer whose actions may or may not have been scaled to [-1, 1]."""
    if _has_other_bounds(data, space) and np.abs(_all_actions(data)).max() <= 1:
        raise UserError(
            f"{where} looks like a replay buffer of Stable-Baselines3, which scales actions to -1 "
            "to 1. If it is one, give --actions-normalized, and otherwise --no-actions-normalized "
            "(in params.yaml, actions_normalized: true or false)."
        )


def looks_normalized(data: Dataset, space: Space, where: Path) -> bool:
    """Guess whether the logged actions are in [-1, 1], and warn of the guess.

    RLlib's sampler writes actions before it scales and clips them. Other writers may not. Actions
    that fit both readings, since they pass 1 a little and stay far from the bounds, are refused.
    """
    if not (isinstance(space, Box) and _has_other_bounds(data, space)):
        return False
    low, high, values = space.low.ravel(), space.high.ravel(), _all_actions(data)
    normalized = bool(np.abs(values).max() <= 1 or ((values < low) | (values > high)).any())
    margin = _NEAR_A_BOUND * (high - low)
    reaches_a_bound = ((values < low + margin) | (values > high - margin)).any()
    if not (normalized or reaches_a_bound or np.abs(values).max() > _MOST_WITH_NOISE):
        raise UserError(
            f"{where}: its actions, from {values.min():.3g} to {values.max():.3g}, may be in the "
            "environment's scale, or be RLlib's from -1 to 1 with its noise. For the latter, give "
            "--actions-normalized, and otherwise --no-actions-normalized (in params.yaml, "
            "actions_normalized: true or false)."
        )
    log.warning(
        "%s: taking its actions to be %s. If not, give --%sactions-normalized (in params.yaml, "
        "actions_normalized: %s).",
        where.name,
        "from -1 to 1, as RLlib writes them" if normalized else "in the environment's scale",
        "no-" if normalized else "",
        str(not normalized).lower(),
    )
    return normalized


def with_rewards_of(formula: Formula, data: Dataset, check_only: bool, key: str) -> Dataset:
    """Recompute the logs' rewards with the task's formula, or only check that they agree with it.

    A learner receives the task's rewards when it plays, so it must train on the same kind. The
    formula needs the next observation, so a last step without one can't be given a new reward.
    """
    known = data.whole_transitions()
    if not known.episodes:
        raise UserError(
            f"{key}: the task's reward needs next observations, and the logs have none. If they "
            f"have that reward, set {key}.rewards to logged."
        )
    rewards = [formula(e.observations[:-1], e.actions, e.next_observations) for e in known.episodes]
    if not check_only:
        pairs = zip(known.episodes, rewards, strict=True)
        return replace(data, episodes=[replace(e, rewards=r.astype(np.float32)) for e, r in pairs])
    ours, logged = np.concatenate(rewards), np.concatenate([e.rewards for e in known.episodes])
    if np.mean((ours - logged) ** 2) > 0.5 * np.var(ours) + 1e-6:
        raise UserError(
            f"{key}: the logs' rewards (mean {logged.mean():.3g}) are not this task's (mean "
            f"{ours.mean():.3g} for the same steps). Set {key}.rewards to recomputed, or to logged."
        )
    return data
