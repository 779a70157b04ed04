"""Settings for a user's logs, from params.yaml or `rlyard data import`. This imports quickly."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from rlyard.system.settings import Names, Settings
from rlyard.tasks.logs.config import ModelConfig

MOST_CHOICES = 256
# One number for each part of an action. A single number is accepted as a list of one.
_Numbers = Annotated[
    tuple[float, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])
]


class ActionSpace(Settings):
    """An action space is either a list of `choices`, or the range from `low` to `high`."""

    choices: tuple[_Numbers, ...] = Field(default=(), max_length=MOST_CHOICES)
    low: _Numbers = ()
    high: _Numbers = ()

    @model_validator(mode="before")
    @classmethod
    def _accept_short_forms(cls, values: Any) -> Any:
        """Accept `[18, 20, 22]`, and the command line's `18,20,22` and `16..24`."""
        if isinstance(values, str):
            low, dots, high = values.strip("[] ").partition("..")
            values = {"low": low.split(","), "high": high.split(",")} if dots else low.split(",")
        return {"choices": values} if isinstance(values, list) else values

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if bool(self.choices) == bool(self.low) or bool(self.low) != bool(self.high):
            raise ValueError("should have either choices, or both low and high")
        if len(set(self.choices)) < len(self.choices) or len(set(map(len, self.choices))) > 1:
            raise ValueError("should have different choices, each of the same length")
        return self


class LogsConfig(Settings):
    files: Names = Field(min_length=1)
    actions_normalized: bool | None = None  # Whether -1 to 1 stands for the actions' bounds.
    action_space: ActionSpace | None = None  # None: the environment's, or the log's own actions.
    # Column names in a CSV or Parquet file, for columns that are not recognised automatically.
    observations: Names = ()
    actions: Names = ()
    reward: str | None = None
    # This applies to a task that has a reward formula.
    rewards: Literal["check", "logged", "recomputed"] = "check"
    model: ModelConfig = ModelConfig()  # This applies to a task without a simulator.

    @model_validator(mode="before")
    @classmethod
    def _accept_bare_files(cls, values: Any) -> Any:
        return {"files": values} if isinstance(values, str | list) else values
