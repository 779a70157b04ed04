"""Videos as GIFs, which TensorBoard, MLflow and browsers all play."""

from __future__ import annotations

import io

import numpy as np
from PIL import Image


def encode_gif(frames: np.ndarray, fps: int = 20) -> bytes:
    """Encode frames of bytes, of shape (time, height, width, 3), as a GIF."""
    first, *rest = map(Image.fromarray, frames)
    file = io.BytesIO()
    first.save(file, "GIF", save_all=True, append_images=rest, duration=1000 // fps, loop=0)
    return file.getvalue()
