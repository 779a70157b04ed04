"""The blocks of params.yaml for multi-agent training."""

# Annotations are not postponed here: pydantic 2.11 would look for MarlOwn in a subclass's module.
import functools
import re
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, create_model, field_validator, model_validator

from rlyard.agents.marl.config import RLlibConfig, TaskTeamConfig, TeamConfig
from rlyard.agents.marl.tf.config import SelfPlayConfig
from rlyard.system.errors import suggestion
from rlyard.system.plugins import is_reference
from rlyard.system.settings import Settings
from rlyard.tasks.contract import TaskKind
from rlyard.tasks.features.definition import Choice
from rlyard.tasks.loading import task_kinds

_GYMNASIUM_ID = re.compile(r"([A-Za-z_][\w.]*:)?[\w./-]+-v\d+")  # Perhaps after its module.
# With `starts_from`, there may be no training at all.
_ANY_ITERATIONS: Any = Field(default=TeamConfig().iterations, ge=0)


def game_kinds() -> dict[str, TaskKind]:
    """Return the kinds of task whose sides learn by self-play, by name."""
    return {name: kind for name, kind in task_kinds().items() if kind.sides}


class MarlOwn(RLlibConfig):
    """This block configures a multi-agent environment that the user brings."""

    environment: str
    backend: Literal["rllib", "tf-agents"] = "rllib"
    seedable: bool = True  # False declares that no seed makes its episodes repeat.
    starts_from: str | None = Field(default=None, min_length=1)
    iterations: int = _ANY_ITERATIONS

    @field_validator("environment")
    @classmethod
    def _names_a_factory(cls, environment: str) -> str:
        if not (is_reference(environment) or _GYMNASIUM_ID.fullmatch(environment)):
            raise ValueError(
                "should be a module:factory that gives a PettingZoo environment, or the id of a "
                "Gymnasium team, such as rware:rware-tiny-2ag-v2"
            )
        return environment

    @model_validator(mode="after")
    def _suits_the_back_end(self) -> Self:
        if self.observations:
            raise ValueError("a ParallelEnv's observations have no names to choose from")
        if not (self.iterations or self.starts_from):
            raise ValueError("iterations should be at least 1, unless there is a starts_from")
        if self.starts_from and self.backend != "rllib":
            raise ValueError("starts_from is for the rllib back end")
        for key in sorted(RLlibConfig.model_fields.keys() - TeamConfig.model_fields):
            is_set = getattr(self, key) not in (0, RLlibConfig.model_fields[key].default)
            if self.backend != "rllib" and is_set:
                raise ValueError(f"{key} is for the rllib back end")
        return self


class TrainMarl(Settings):
    """This is the `train_marl` block.

    `train_marl_block` adds a key for each game and team. Any other key is one of the user's tasks.
    """

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, MarlOwn] = Field(init=False)

    tasks: tuple[str, ...] = ()

    @property
    def own(self) -> dict[str, MarlOwn]:
        """Return the user's own environments that are trained, by name."""
        return {name: each for name, each in self.__pydantic_extra__.items() if name in self.tasks}

    @property
    def games(self) -> list[str]:
        """Return the tasks that `cross_play` scores. `evaluate` scores the others."""
        return [task for task in self.tasks if task in game_kinds() or task in self.own]

    def config_of(self, task: str) -> Any:
        """Return the block of one of `tasks`."""
        return dict(self)[task]

    @model_validator(mode="before")
    @classmethod
    def _others_are_environments(cls, values: Any) -> Any:
        for key, block in values.items() if isinstance(values, dict) else ():
            if key in game_kinds() and isinstance(block, dict) and "starts_from" in block:
                raise ValueError(f"{key}.starts_from: self-play can't start from a policy")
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
    own_episodes: int = Field(default=30, ge=2)  # For each cell, in a user's environment.


@functools.cache
def train_marl_block() -> type[TrainMarl]:
    """Return the schema of `train_marl`, with a key for each kind of task that it can train."""
    team = create_model(
        "TaskTeamConfig",
        __base__=TaskTeamConfig,
        iterations=(int, _ANY_ITERATIONS),
        task_features=(Choice, None),
        starts_from=(str | None, None),
    )
    models: dict[str, type[Settings]] = {n: _self_play_block(k) for n, k in game_kinds().items()}
    for name, kind in task_kinds().items():
        if "team" in kind.provides and not kind.variant_of:
            models[name] = team
    fields: dict[str, Any] = {name: (model, model()) for name, model in models.items()}
    return create_model("TrainMarl", __base__=TrainMarl, **fields)


def _self_play_block(game: TaskKind) -> type[SelfPlayConfig]:
    """Return the settings of self-play, with the defaults that the game supplies."""
    fields: dict[str, Any] = {}
    for key, default in game.defaults("self_play").items():
        field = SelfPlayConfig.model_fields[key]
        limits = (field.annotation, *field.metadata)
        fields[key] = (Annotated[limits] if field.metadata else field.annotation, default)
    return create_model("SelfPlayConfig", __base__=SelfPlayConfig, **fields)


def best_response_block(game: TaskKind) -> type[Settings]:
    """Return the schema of `best_response`, whose `against` lists sides of this game."""
    side: Any = Literal[game.sides]
    return create_model(
        "BestResponse",
        __base__=Settings,
        against=(tuple[side, ...], ()),
        rounds=(int, Field(default=150, ge=1)),
    )
