"""Settings for a user's logs, from params.yaml or `rlyard data import`. No heavy imports."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field, model_validator

from rlyard.system.settings import Names, Settings
from rlyard.tasks.logs.config import ModelConfig


class LogsConfig(Settings):
    files: Names = Field(min_length=1)
    actions_normalized: bool | None = None  # Whether -1 to 1 stands for the actions' bounds.
    # Column names in a CSV or Parquet file, for columns that are not recognised automatically.
    observations: Names = ()
    actions: Names = ()
    reward: str | None = None
    rewards: Literal["check", "logged", "recomputed"] = "check"  # If the task has a formula.
    model: ModelConfig = ModelConfig()  # If the task has no simulator.

    @model_validator(mode="before")
    @classmethod
    def _accept_bare_files(cls, values: Any) -> Any:
        return {"files": values} if isinstance(values, str | list) else values
