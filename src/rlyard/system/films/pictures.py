"""Turning what a renderer gives into an RGB image: an array, an image, a figure or text."""

from __future__ import annotations

import io
from typing import Any

import numpy as np
from PIL import Image

from rlyard.system.errors import UserError
from rlyard.system.films.terminal import draw_text

_CHANNELS = (1, 3, 4)
_SMALLEST_SIDE = 240  # A smaller picture is enlarged by a whole factor, so that its pixels show.


def as_picture(drawn: Any, longest_side: int) -> Image.Image:
    """Return what a renderer gave as an RGB image, with no side above `longest_side`."""
    image = _as_image(drawn)
    if (factor := -(-_SMALLEST_SIDE // max(image.size))) > 1:
        image = image.resize(
            (image.width * factor, image.height * factor), Image.Resampling.NEAREST
        )
    image.thumbnail((longest_side, longest_side), Image.Resampling.BOX)
    return image


def _as_image(drawn: Any) -> Image.Image:
    if isinstance(drawn, io.StringIO):
        drawn = drawn.getvalue()
    if isinstance(drawn, list | tuple) and drawn and all(isinstance(e, str) for e in drawn):
        drawn = "\n".join(drawn)
    if isinstance(drawn, str):
        return draw_text(drawn)
    if hasattr(drawn, "savefig"):  # A figure of Matplotlib's.
        drawn.savefig(file := io.BytesIO(), format="png")
        drawn = Image.open(file)
    if isinstance(drawn, Image.Image):
        return drawn.convert("RGB")
    if isinstance(drawn, list | tuple) and drawn and getattr(drawn[0], "ndim", 0) > 2:
        # Gymnasium gives a list of the frames so far, or a tuple with a frame for each copy.
        drawn = drawn[-1 if isinstance(drawn, list) else 0]
    return Image.fromarray(_as_bytes(drawn)).convert("RGB")


def _as_bytes(drawn: Any) -> np.ndarray:
    """Return an array of any usual layout and type as (height, width) or (height, width, 3)."""
    values = np.asarray(drawn)
    if values.ndim == 3 and values.shape[2] not in _CHANNELS and len(values) in _CHANNELS:
        values = np.moveaxis(values, 0, 2)
    is_image = values.ndim == 2 or (values.ndim == 3 and values.shape[2] in _CHANNELS)
    if not (is_image and values.size and values.dtype.kind in "biuf"):
        what = f"an array of shape {values.shape}" if values.ndim else f"a {type(drawn).__name__}"
        raise UserError(f"render gave {what}, and not a picture of (height, width, 3) or text.")
    if values.ndim == 3:
        values = values[..., 0] if values.shape[2] == 1 else values[..., :3]
    if values.dtype == np.uint8:
        return np.ascontiguousarray(values)
    numbers = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    is_in_shares = values.dtype.kind in "bf" and numbers.max() < 2
    return (numbers * (255 if is_in_shares else 1)).round().clip(0, 255).astype(np.uint8)
