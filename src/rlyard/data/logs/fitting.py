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
from rlyard.system.errors import UserError, suggestion
from rlyard.tasks.formulas import Formula
from rlyard.tasks.interface import Context

log = logging.getLogger(__name__)

_MOST_CHOICES = 256


def _all_actions(data: Dataset) -> np.ndarray:
    return np.concatenate([each.actions.reshape(len(each), -1) for each in data.episodes])


def own_context(parts: list[Dataset]) -> Context:
    """A context for logs with no environment: their stored spaces, or ones inferred from values."""
    first = parts[0]
    observations, actions = first.observation_space, first.action_space
    if not observations.shape:
        observations = Box(-np.inf, np.inf, (1,))
    if isinstance(actions, Box) and not np.isfinite([actions.low, actions.high]).any():
        alike = [each for each in parts if _size(each.action_space) == _size(actions)]
        orders = (
            _order(each.action_names, first.action_names, "A file has no action") for each in alike
        )
        pairs = zip(map(_all_actions, alike), orders, strict=True)
        values = np.concatenate([own[:, order] if order else own for own, order in pairs])
        low, high = values.min(axis=0).astype(np.float32), values.max(axis=0).astype(np.float32)
        whole = len(low) == 1 and not (values % 1).any()
        if whole and 0 <= low[0] < high[0] < _MOST_CHOICES:
            actions = Discrete(int(high[0]) + 1)
        elif low.min() >= -1 and high.max() <= 1:
            actions = Box(-1, 1, actions.shape or (1,))
        else:
            actions = Box(low.reshape(actions.shape or 1), high.reshape(actions.shape or 1))
        log.warning("With no environment, the actions are taken to be %s.", actions)
    return Context(
        observations, actions, 1, 0, first.observation_names, first.action_names, first.periods
    )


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
                raise UserError(f"{where}: the action {invalid[0]:g} is not in {actions}.")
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


def _order(found: tuple[str, ...], wanted: tuple[str, ...], fault: str) -> list[int]:
    """The index of each wanted column in `found`. Empty if either lacks names, or orders agree."""
    if not (found and wanted) or found == wanted or len(wanted) == 1:
        return []
    if missing := set(wanted) - set(found):
        name = min(missing)
        raise UserError(f"{fault} {name}. {suggestion(name, set(found) - set(wanted))}")
    return list(map(found.index, wanted))


def looks_normalized(data: Dataset, space: Space, where: Path) -> bool:
    """Guess whether the logged actions are in [-1, 1], and warn of the guess.

    RLlib's sampler writes actions before it scales and clips them. Other writers may not.
    """
    if (
        not isinstance(space, Box)
        or not space.is_bounded()
        or _size(space) != _size(data.action_space)
    ):
        return False
    low, high, values = space.low.ravel(), space.high.ravel(), _all_actions(data)
    if (low == -1).all() and (high == 1).all():
        return False
    normalized = bool(np.abs(values).max() <= 1 or ((values < low) | (values > high)).any())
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

    A learner receives the task's rewards when it plays, so it must train on the same kind.
    """
    rewards = [formula(e.observations[:-1], e.actions, e.next_observations) for e in data.episodes]
    if not check_only:
        pairs = zip(data.episodes, rewards, strict=True)
        return replace(data, episodes=[replace(e, rewards=r.astype(np.float32)) for e, r in pairs])
    ours, logged = np.concatenate(rewards), np.concatenate([e.rewards for e in data.episodes])
    if np.mean((ours - logged) ** 2) > 0.5 * np.var(ours) + 1e-6:
        raise UserError(
            f"{key}: the logs' rewards (mean {logged.mean():.3g}) are not this task's (mean "
            f"{ours.mean():.3g} for the same steps). Set {key}.rewards to recomputed, or to logged."
        )
    return data
