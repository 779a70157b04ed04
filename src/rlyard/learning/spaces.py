"""Checks that an algorithm suits a task's spaces. Imports nothing heavy."""

from __future__ import annotations

import math

from gymnasium.spaces import Box

from rlyard.system.errors import UnsupportedSpaceError
from rlyard.tasks.interface import Context

MOST_PIXEL_VALUES = 4096  # The largest image that a network without convolutions is given.


def check_no_large_images(context: Context, title: str) -> None:
    shape = context.observation_space.shape or ()
    images = [part.shape for part in context.observation_parts if part.is_image]
    images += [shape] if len(shape) > 2 else []
    if sum(map(math.prod, images)) > MOST_PIXEL_VALUES:
        raise UnsupportedSpaceError(
            f"{title} has no convolutions, so it takes images of at most {MOST_PIXEL_VALUES:,} "
            f"values, not {max(images, key=math.prod)}. Use Dreamer, or shrink them with a wrapper."
        )


def check_bounded(context: Context, title: str) -> None:
    space = context.action_space
    if isinstance(space, Box) and not (space.is_bounded() and space.low.dtype.kind == "f"):
        raise UnsupportedSpaceError(
            f"{title} scales continuous actions to their bounds, so it needs a Box of floats with "
            f"finite bounds, not {space}."
        )
