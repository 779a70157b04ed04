"""Opening what `rlyard.train` is given as `starts_from`."""

from __future__ import annotations

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from rlyard.agents.starting import check_can_start
from rlyard.agents.stored_spaces import SPACES, Spaces
from rlyard.api.datasets import LoadedDataset
from rlyard.api.policy import Policy
from rlyard.learning.algorithm import Algorithm
from rlyard.learning.policy_folders import is_registered, read_policy_config
from rlyard.system.errors import UserError, blaming
from rlyard.system.locations import enclosing_workspace
from rlyard.tasks.logs.choices import ACTION_VALUES

log = logging.getLogger(__name__)


def source_folder(starts_from: Any, algorithm: Algorithm, scratch: Path) -> Path:
    """Return the folder of the policy to start from. If need be, it is written to `scratch`."""
    with blaming("starts_from"):
        check_can_start(algorithm)
        if isinstance(starts_from, Policy):
            starts_from.save(scratch)
            return scratch
        if not isinstance(starts_from, str | os.PathLike):
            raise UserError(
                "give a policy from rlyard.train or rlyard.load_policy, its folder, or "
                f"models:/MODEL@ALIAS, and not a {type(starts_from).__name__}."
            )
        if isinstance(starts_from, str) and is_registered(starts_from):
            # Here, so that only a caller who names a version imports MLflow.
            from rlyard.tracking.registered_policies import copy_registered_policy

            copy_registered_policy(starts_from, enclosing_workspace(), None, scratch)
            return scratch
        read_policy_config(starts_from)
        return Path(starts_from)


def with_actions_of(folder: Path, logs: LoadedDataset) -> LoadedDataset:
    """Return logs with a policy's action space, if their own is only a guess from their values."""
    stored = read_policy_config(folder)
    if not (logs.has_inferred_actions and SPACES in stored):
        return logs
    space, own = Spaces.from_json(stored[SPACES]).action, logs.action_space
    values = tuple(map(tuple, (stored.get("conditions") or {}).get(ACTION_VALUES, ())))
    taken = np.concatenate([each.actions.reshape(len(each), -1) for each in logs.episodes])
    if isinstance(space, Discrete):
        is_whole = taken.shape[1] == 1 and not (taken % 1).any()
        if not (is_whole and all(space.contains(int(end)) for end in (taken.min(), taken.max()))):
            return logs
        episodes = [replace(e, actions=e.actions.ravel().astype(np.int64)) for e in logs.episodes]
    elif isinstance(space, Box) and (own.shape or (1,)) == space.shape:
        if values and not set(logs.action_values or [()]) <= set(values):
            return logs
        low, high = space.low.ravel(), space.high.ravel()
        if beyond := int(((taken < low) | (taken > high)).any(axis=1).sum()):
            log.warning("%d logged actions are cut to the policy's bounds, %s.", beyond, space)
        cut = (
            e.actions.reshape(-1, *space.shape).clip(space.low, space.high) for e in logs.episodes
        )
        episodes = [
            replace(each, actions=actions.astype(np.float32))
            for each, actions in zip(logs.episodes, cut, strict=True)
        ]
    else:
        return logs
    return replace(
        logs,
        episodes=episodes,
        action_space=space,
        action_values=values,
        has_inferred_actions=False,
    )
