"""The arguments of `rlyard watch`, and the workspace that it runs in."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from rlyard.pipeline.params.file import read_params
from rlyard.pipeline.params.schema import Params
from rlyard.pipeline.paths import LEADERBOARD
from rlyard.system.files import read_json

TEAMS = "train_marl"  # The stage, and the block of params, of teams and games.


@dataclass(frozen=True)
class Request:
    """The arguments of `rlyard watch`. `scratch` is an empty folder that outlasts the filming."""

    name: str | None
    task: str | None
    seed: int | None
    against: str | None
    root: Path | None  # The workspace, if the command runs in one.
    scratch: Path

    @cached_property
    def params(self) -> Params | None:
        return read_params(self.root) if self.root else None

    @property
    def own_tasks(self) -> list[str]:
        return self.params.all_tasks if self.params else []

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """Return the leaderboard's legal rows of validation, the best first."""
        file = self.root / LEADERBOARD if self.root else None
        rows = read_json(file) if file and file.is_file() else []
        return [row for row in rows if row["split"] == "validation" and row["legal"]]
