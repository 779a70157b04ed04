"""Choosing the size of the images that the model gets, and convolutions that fit it."""

from __future__ import annotations

import logging
from typing import Any

from rlyard.agents.dreamer.config import DecoderConfig, DreamerConfig, EncoderConfig
from rlyard.agents.dreamer.spaces import image_shapes
from rlyard.system.settings import merged
from rlyard.tasks.interface import Context

logger = logging.getLogger(__name__)

_SHRUNK_SIDE = 16
_LARGEST_SHRUNK_SIDE = {2: 32, 3: 64}  # By version.


def for_images(config: DreamerConfig, context: Context) -> DreamerConfig:
    """Return the settings for an environment's images. The user's own kernels are kept."""
    if not (shapes := image_shapes(context)):
        return config
    size, longest = config.render_size, max(max(shape[:2]) for shape in shapes)
    if config.shrink_images and longest <= _LARGEST_SHRUNK_SIDE[config.version]:
        size = (_SHRUNK_SIDE, _SHRUNK_SIDE)
        if longest > _SHRUNK_SIDE:
            logger.warning("Images are shrunk to %d by %d. Set render_size to keep more.", *size)
    changes: dict[str, Any] = {"render_size": size}
    if config.encoder.cnn_kernels == EncoderConfig().cnn_kernels:
        changes["encoder"] = {"cnn_kernels": encoder_kernels(min(size))}
    if config.decoder.cnn_kernels == DecoderConfig().cnn_kernels:
        changes["decoder"] = {"cnn_kernels": decoder_kernels(max(size))}
    return DreamerConfig.parse(merged(config.model_dump(), changes), "Dreamer's settings")


def encoder_kernels(side: int) -> tuple[int, ...]:
    """Return the kernels that halve an image until a few pixels are left. 64 gets the authors'."""
    kernels: list[int] = []
    while side > 5 or not kernels:
        kernels.append(min(3 if side == 7 else 4, side))
        side = (side - kernels[-1]) // 2 + 1
    return tuple(kernels)


def decoder_kernels(side: int) -> tuple[int, ...]:
    """Return the kernels that draw an image of exactly this side. 64 gets the authors'."""
    if side <= 7:
        return (side,)
    kernel = 6 - side % 2
    return (*decoder_kernels((side - kernel) // 2 + 1), kernel)
