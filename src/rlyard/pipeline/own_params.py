"""The block of params.yaml for the user's own algorithms."""

from __future__ import annotations

import re
from typing import Any, Self

from pydantic import ConfigDict, Field, model_validator

from rlyard.system.errors import suggestion
from rlyard.system.settings import Settings

TAKEN = (
    *("dt", "dreamer", "mbmpo", "mappo", "ippo", "marl", "mpc", "apg", "oracle", "random"),
    *("no_control", "greedy_rule", "hourly_rule", "cross_play", "best_response", "learners"),
)


class OwnLearner(Settings):
    """Any other key goes to the class."""

    model_config = ConfigDict(extra="allow")

    algorithm: str  # A module:Class.

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class TrainOwn(Settings):
    """Any other key is a learner's name."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, OwnLearner] = Field(init=False)

    learners: tuple[str, ...]

    @property
    def trained(self) -> dict[str, OwnLearner]:
        return {name: self.__pydantic_extra__[name] for name in self.learners}

    @model_validator(mode="after")
    def _learners_have_blocks(self) -> Self:
        for name in self.learners:
            if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) or self.learners.count(name) > 1:
                raise ValueError("learners should be different names of letters, digits and _")
            if name in TAKEN:
                raise ValueError(f"learners needs another name than {name}, which is ours")
            if name not in (blocks := self.__pydantic_extra__):
                hint = suggestion(name, blocks) if blocks else f"Add {name}: {{algorithm: ...}}"
                raise ValueError(
                    f"learners names {name}, which has no block here. {hint.rstrip('.?')}"
                )
        return self
