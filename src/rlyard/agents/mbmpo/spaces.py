"""The spaces that MB-MPO takes. Imports nothing heavy."""

from __future__ import annotations

import numpy as np
from gymnasium.spaces import Box, Discrete

from rlyard.learning.spaces import check_no_large_images
from rlyard.system.errors import UnsupportedSpaceError
from rlyard.tasks.interface import Context


def check_spaces(context: Context) -> None:
    actions, observations = context.action_space, context.observation_space
    if not (
        isinstance(actions, Discrete) or (isinstance(actions, Box) and len(actions.shape) == 1)
    ):
        message = (
            f"MB-MPO needs actions in a one-dimensional Box or a Discrete space, not {actions}."
        )
        if isinstance(actions, Box):
            message += (
                " Flatten the actions with a wrapper, or give each row to an agent of train_marl, "
                "the multi-agent stage."
            )
        raise UnsupportedSpaceError(message)
    if isinstance(actions, Box) and not np.issubdtype(actions.dtype, np.floating):
        raise UnsupportedSpaceError(f"MB-MPO needs a Box of floats, not {actions}. Use Discrete.")
    if isinstance(observations, Box) and len(observations.shape) > 2:
        raise UnsupportedSpaceError(
            f"MB-MPO models states, not images such as {observations}. Use Dreamer."
        )
    check_no_large_images(context, "MB-MPO")
