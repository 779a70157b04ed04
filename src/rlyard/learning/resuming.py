"""A trainer's checkpoint: its networks, optimisers and state, with the loop's counts and best."""

from __future__ import annotations

import copy
from dataclasses import fields
from pathlib import Path
from typing import Any

from torch import Tensor

from rlyard.learning.trainer import Progress, State, Trainer
from rlyard.system.checkpoints import (
    fill_from_checkpoint,
    fill_module,
    read_checkpoint,
    save_checkpoint,
)

BEST = "extras/best/"  # The kept policy's weights.
_MODEL, _EXTRAS = "model/", "extras/"


def save_training(path: Path, trainer: Trainer, best: Any = None, /, **more_notes: Any) -> None:
    assert trainer.networks is not None
    notes, tensors = trainer.state()
    if best is not None:
        weights = best.networks.state_dict()
        tensors = tensors | {f"best/{name}": weight for name, weight in weights.items()}
    counts = {each.name: getattr(trainer.progress, each.name) for each in fields(Progress)}
    notes = notes | {"loop": counts} | more_notes
    save_checkpoint(path, trainer.networks, trainer.optimizers, notes, tensors)


def restore_training(path: Path, trainer: Trainer) -> Any:
    """Load a checkpoint into `trainer`. Returns the best policy, if one has been scored."""
    assert trainer.networks is not None
    tensors, notes = read_checkpoint(path)
    trainer.check_notes(notes, path)
    if notes["format_version"] == 1:
        trainer.upgrade_checkpoint(tensors, notes)
    best = _take(tensors, BEST)
    fill_from_checkpoint(tensors, trainer.networks, trainer.optimizers, path)
    trainer.restore(State(notes, _take(tensors, _EXTRAS)))
    for name, value in notes.get("loop", {}).items():
        setattr(trainer.progress, name, value)
    trainer.progress.validations = [(*each,) for each in trainer.progress.validations]  # From JSON.
    if not best or trainer.progress.best_score is None:
        return None
    policy: Any = copy.deepcopy(trainer.current_policy())
    fill_module(policy.networks, best, path)
    return policy


def move_weights(tensors: dict[str, Tensor], old: str, new: str) -> None:
    """Rename the model's weights that start with `old`, when a checkpoint is upgraded."""
    tensors |= {new + name: tensor for name, tensor in _take(tensors, _MODEL + old).items()}


def _take(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    names = [name for name in tensors if name.startswith(prefix)]
    return {name.removeprefix(prefix): tensors.pop(name) for name in names}
