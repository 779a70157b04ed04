"""Reading an environment's action mask, in any of the usual layouts."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rlyard.system.errors import UserError
from rlyard.tasks.gymnasium.spaces import FlatActions

MASK = "action_mask"  # The key in an observation or an info.
MASK_METHOD = "action_masks"  # The name that sb3-contrib gives the method.
NO_ACTION = (
    "The action mask allows no action, but the episode goes on. End the episode there, or allow an "
    "action that does nothing."
)


def allowed_choices(
    mask: Any, space: Space, actions: FlatActions | None, has_rows: bool = False
) -> np.ndarray:
    """Return a mask as one flat array of booleans, or raise if it can't be obeyed.

    For a `Discrete`, or compound `actions` that are joint, there is an entry for each flat action.
    For other compound actions there is an entry for each value of each discrete choice. With
    `has_rows`, the mask and the result have a flat row for each of several environments.
    """
    counts = actions.counts if actions else [int(space.n)] if hasattr(space, "n") else []
    if not counts:
        raise UserError(
            f"The environment has an action mask, which can't be obeyed with the continuous "
            f"actions {space}. Remove the mask, or make the actions discrete."
        )
    try:
        values = mask if has_rows else np.concatenate(list(_parts(mask, space)))
    except (LookupError, TypeError, ValueError):
        values = np.zeros(0)
    is_joint, entries = actions is None or actions.is_joint, values.shape[-1]
    is_per_choice = entries == sum(counts)
    if not (is_per_choice or (is_joint and entries == math.prod(counts))):
        pairs = ", so two for each switch" if isinstance(space, spaces.MultiBinary) else ""
        raise UserError(
            f"The action mask must have {sum(counts)} entries, not {entries}: one for each "
            f"value of each choice in {space}{pairs}."
        )
    allowed = values.astype(bool)
    if values.dtype != bool and (allowed != values).any():
        raise UserError(
            f"The action mask holds {values[allowed != values][0]}. Give True or 1 for an allowed "
            "action, and False or 0 for a forbidden one."
        )
    return actions.joint_mask(allowed) if actions and is_joint and is_per_choice else allowed


def allows_an_action(allowed: np.ndarray, actions: FlatActions | None) -> bool:
    """Return whether a result of `allowed_choices` leaves an action to take, in every row."""
    if actions is None or actions.is_joint:
        return bool(allowed.any(-1).all())
    return all(each.any(-1).all() for each in actions.by_choice(allowed))


def _parts(mask: Any, space: Space) -> Iterator[np.ndarray]:
    """Yield a mask's arrays in the order of the space. A continuous part has none."""
    if isinstance(mask, Mapping) and isinstance(space, spaces.Dict):
        for key, part in space.spaces.items():
            if not isinstance(part, spaces.Box):
                yield from _parts(mask[key], part)
    elif isinstance(mask, tuple | list) and not all(map(np.isscalar, mask)):
        own = space.spaces if isinstance(space, spaces.Tuple) else [space] * len(mask)
        for each, part in zip(mask, own, strict=False):
            if each is not None:
                yield from _parts(each, part)
    else:
        yield np.ravel(mask)
