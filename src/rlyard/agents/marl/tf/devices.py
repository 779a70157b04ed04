"""Choosing where TensorFlow computes."""

from __future__ import annotations

import tensorflow as tf

from rlyard.system.errors import UserError


def prepare_device(name: str = "auto") -> str:
    """Call before TensorFlow first computes, or it takes all GPU memory. Describes the device."""
    if name not in ("auto", "cpu", "cuda"):
        raise UserError(f"device is {name}, but should be auto, cpu or cuda.")
    gpus = tf.config.list_physical_devices("GPU")
    if name == "cuda" and not gpus:
        raise UserError("device is cuda, but TensorFlow finds no GPU. Set device to auto or cpu.")
    if name == "cpu" and gpus:
        tf.config.set_visible_devices([], "GPU")
    if name == "cpu" or not gpus:
        return "the CPU"
    for gpu in gpus:
        tf.config.experimental.set_memory_growth(gpu, True)
    return tf.config.experimental.get_device_details(gpus[0]).get("device_name", gpus[0].name)
