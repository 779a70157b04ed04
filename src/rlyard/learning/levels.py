"""A learner's improving policies, kept so that `collect` can record it at a level of skill."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from rlyard.system.errors import UserError
from rlyard.system.files import atomic_folder, read_versioned, write_json

FORMAT_VERSION = 1
INDEX = "levels.json"


class Level(NamedTuple):
    """One saved policy of a learner, at some level of skill."""

    env_steps: int
    score: float | None  # On validation. None for a learner that validates nothing.

    def folder(self, within: Path) -> Path:
        return within / f"step-{self.env_steps}"


def read_levels(folder: Path) -> list[Level]:
    """Return the saved levels in the order of training, so that the last is the best."""
    if not (folder / INDEX).exists():
        return []
    return [Level(**each) for each in read_versioned(folder / INDEX, FORMAT_VERSION)["levels"]]


class LevelKeeper:
    """Saves each new best policy to `folder`, which must outlive a crash as checkpoints do."""

    def __init__(self, folder: Path, conditions: dict[str, Any]) -> None:
        self._folder, self._conditions = folder, conditions

    def add(self, policy: Any, env_steps: int, score: float | None) -> None:
        # A resumed run goes over steps again that the crashed one had passed.
        levels = [each for each in read_levels(self._folder) if each.env_steps < env_steps]
        policy.conditions = self._conditions
        policy.save((level := Level(env_steps, score)).folder(self._folder))
        index = {
            "format_version": FORMAT_VERSION,
            "levels": [e._asdict() for e in (*levels, level)],
        }
        write_json(self._folder / INDEX, index)

    def publish(self, target: Path, kept: Any, env_steps: int, best_score: float | None) -> None:
        """Copy the levels to `target`, with the policy that training `kept` as the last."""
        levels = read_levels(self._folder)
        while levels and levels[-1].score != best_score:
            levels.pop()
        self.add(kept, levels[-1].env_steps if levels else env_steps, best_score)
        with atomic_folder(target) as draft:
            shutil.copyfile(self._folder / INDEX, draft / INDEX)
            for level in read_levels(self._folder):
                shutil.copytree(level.folder(self._folder), level.folder(draft))


def level_at(folder: Path, share: float, baseline: Callable[[], float]) -> Level:
    """Return the first level that came `share` of the way from the baseline's score to the best."""
    levels = read_levels(folder)
    best = levels[-1].score
    if share == 1:
        return levels[-1]
    if best is None:
        raise UserError(
            f"{folder.parent.name} validates no checkpoints, so its only level is best."
        )
    start = baseline()
    direction = best - (levels[0].score or 0.0)  # Positive where higher is better.
    if (best - start) * direction <= 0:  # It never beat the baseline, or never improved.
        return levels[0]
    return next(each for each in levels if ((each.score or 0.0) - start) / (best - start) >= share)
