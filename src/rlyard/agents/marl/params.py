"""The blocks of params.yaml for multi-agent training."""

# Annotations are not postponed here: pydantic 2.11 would look for MarlOwn in a subclass's module.
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from rlyard.agents.marl.config import RLlibConfig, TeamConfig
from rlyard.agents.marl.tf.config import SelfPlayConfig
from rlyard.system.errors import suggestion
from rlyard.system.plugins import is_reference
from rlyard.system.settings import Settings


class MarlGame(SelfPlayConfig):
    """The game's settings. With the defaults and enough rounds, both sides beat their scripts."""

    annealing_rounds: int | None = Field(default=40, ge=1)
    layers: int = Field(default=3, ge=1)
    informed_critic: bool = True
    scripted_share: float = Field(default=0.75, ge=0, le=1)
    entropy_bonus: float = Field(default=0.04, ge=0)
    discount: float = Field(default=0.97, ge=0, le=1)
    gae_lambda: float = Field(default=0.6, ge=0, le=1)


class MarlOwn(RLlibConfig):
    environment: str
    backend: Literal["rllib", "tf-agents"] = "rllib"
    seedable: bool = True  # False declares that no seed makes its episodes repeat.

    @field_validator("environment")
    @classmethod
    def _names_a_factory(cls, environment: str) -> str:
        if not is_reference(environment):
            raise ValueError("should be a module:factory that gives a PettingZoo ParallelEnv")
        return environment

    @model_validator(mode="after")
    def _suits_the_back_end(self) -> Self:
        if self.observations:
            raise ValueError("a ParallelEnv's observations have no names to choose from")
        for key in set(RLlibConfig.model_fields) - set(TeamConfig.model_fields):
            if self.backend != "rllib" and getattr(self, key):
                raise ValueError(f"{key} is for the rllib back end")
        return self


class TrainMarl(Settings):
    """The schema adds a block for each task that provides a "team". Other keys are the user's."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, MarlOwn] = Field(init=False)

    tasks: tuple[str, ...] = ()
    netdefence: MarlGame = MarlGame()

    @property
    def own(self) -> dict[str, MarlOwn]:
        """The user's own environments that are trained."""
        return {name: each for name, each in self.__pydantic_extra__.items() if name in self.tasks}

    @property
    def games(self) -> list[str]:
        """The tasks that `cross_play` scores. `evaluate` scores the others."""
        return [task for task in self.tasks if task == "netdefence" or task in self.own]

    @model_validator(mode="before")
    @classmethod
    def _others_are_environments(cls, values: Any) -> Any:
        for key, block in values.items() if isinstance(values, dict) else ():
            if key not in cls.model_fields and not (
                isinstance(block, dict) and "environment" in block
            ):
                hint = suggestion(str(key), cls.model_fields)
                raise ValueError(
                    f"unknown key {key}. {hint} A task of your own needs an environment"
                )
        return values

    @model_validator(mode="after")
    def _tasks_have_blocks(self) -> Self:
        known = [name for name, _ in self if name != "tasks"]
        for task in self.tasks:
            if task not in known:
                hint = suggestion(task, known).rstrip(".?")
                raise ValueError(f"tasks names {task}, which has no block here. {hint}")
        return self


class CrossPlay(Settings):
    episodes: int = Field(default=500, ge=2)  # For each cell of the game's table.
    own_episodes: int = Field(default=30, ge=2)  # The same, in a user's own environment.


class BestResponse(Settings):
    against: tuple[Literal["red", "blue"], ...] = ()
    rounds: int = Field(default=150, ge=1)
