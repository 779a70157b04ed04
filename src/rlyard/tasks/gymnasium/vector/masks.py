"""Reading the action masks of all of a `VectorEnv`'s slots at once."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space

from rlyard.system.errors import UserError
from rlyard.tasks.gymnasium.masks import NO_ACTION, allowed_choices, allows_an_action
from rlyard.tasks.gymnasium.spaces import FlatActions


def row_of(batch: Any, slot: int) -> Any:
    """Return one slot's part of a mask or an info, which may be nested."""
    if isinstance(batch, Mapping):
        return {key: row_of(part, slot) for key, part in batch.items()}
    return tuple(row_of(part, slot) for part in batch) if type(batch) is tuple else batch[slot]


def allowed_in_slots(
    masks: Any, slots: np.ndarray, space: Space, actions: FlatActions | None
) -> np.ndarray:
    """Return a row of `allowed_choices` for each slot that the booleans `slots` select."""
    try:
        if isinstance(masks, np.ndarray) and masks.dtype != object:
            rows = masks[slots].reshape(np.count_nonzero(slots), -1)
            allowed = allowed_choices(rows, space, actions, has_rows=True)
        else:
            each = (row_of(masks, slot) for slot in np.flatnonzero(slots).tolist())
            allowed = np.array([allowed_choices(row, space, actions) for row in each])
    except (IndexError, TypeError):
        raise UserError(
            f"The action mask must have a row for each of the {len(slots)} sub-environments."
        ) from None
    if not allows_an_action(allowed, actions):
        raise UserError(NO_ACTION)
    return allowed
