"""The settings of hill climbing."""

from pydantic import Field

from rlyard.system.settings import Settings


class HillConfig(Settings):
    rounds: int = Field(default=200, ge=1)  # The number of changes to try.
    noise: float = Field(default=0.5, gt=0)  # The deviation of a change to each weight.
    validate_every: int = Field(default=20, ge=1)  # The rounds between scores on validation.
