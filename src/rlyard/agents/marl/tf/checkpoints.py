"""TensorFlow checkpoints. The previous one is kept too, in case the newest is incomplete."""

from __future__ import annotations

import logging
from pathlib import Path

import tensorflow as tf

logger = logging.getLogger(__name__)


def manager(checkpoint: tf.train.Checkpoint, folder: Path) -> tf.train.CheckpointManager:
    return tf.train.CheckpointManager(checkpoint, folder / "checkpoints", max_to_keep=2)


def newest_whole(checkpoints: tf.train.CheckpointManager) -> str | None:
    for path in reversed(checkpoints.checkpoints):
        try:
            reader = tf.train.load_checkpoint(path)
            for name in reader.get_variable_to_shape_map():
                reader.get_tensor(name)
            return str(path)
        except (tf.errors.OpError, IndexError, RuntimeError, ValueError):
            logger.warning("%s is damaged, and is passed over.", path)
    return None
