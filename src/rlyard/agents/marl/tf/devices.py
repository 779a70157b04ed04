"""Setting TensorFlow up: where it computes, and what it says."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf

from rlyard.system.errors import UserError

logger = logging.getLogger(__name__)


def prepare_device(name: str = "auto", deterministic: bool = False) -> str:
    """Set up TensorFlow's device, and return its description.

    Call this before TensorFlow first computes, or it takes all of the GPU's memory. With
    `deterministic`, a GPU uses only kernels that repeat from now on, and a seed must then be set.
    """
    if name not in ("auto", "cpu", "cuda"):
        raise UserError(f"device is {name}, but should be auto, cpu or cuda.")
    gpus = tf.config.list_physical_devices("GPU")
    if name == "cuda" and not gpus:
        raise UserError("device is cuda, but TensorFlow finds no GPU. Set device to auto or cpu.")
    try:
        for gpu in gpus:
            tf.config.experimental.set_memory_growth(gpu, True)
        if name == "cpu" and gpus:
            tf.config.set_visible_devices([], "GPU")
    except RuntimeError:
        logger.warning("TensorFlow has already started, so its devices stay as they are.")
    if not (gpus and tf.config.get_visible_devices("GPU")):
        return "the CPU"
    if deterministic:
        tf.config.experimental.enable_op_determinism()
    return tf.config.experimental.get_device_details(gpus[0]).get("device_name", gpus[0].name)


@contextmanager
def without_notices() -> Iterator[None]:
    """Silence the harmless warnings that TF-Agents 0.19 causes in today's TensorFlow."""
    absl = logging.getLogger("absl")
    level = absl.level
    absl.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Encoding a StructuredValue")
            warnings.simplefilter("ignore", SyntaxWarning)
            yield
    finally:
        absl.setLevel(level)
