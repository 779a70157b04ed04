"""What params.yaml may hold. Each algorithm and each kind of task adds its own block."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    create_model,
    field_validator,
    model_validator,
)

from rlyard.agents.marl.config import TaskTeamConfig
from rlyard.agents.marl.params import BestResponse, CrossPlay, TrainMarl
from rlyard.agents.registry import trainable
from rlyard.data.logs.config import LogsConfig
from rlyard.data.mix import Collect, Parts
from rlyard.learning.algorithm import Algorithm
from rlyard.system.errors import suggestion
from rlyard.system.secret_values import find_secrets, with_variables
from rlyard.system.settings import Seed, Settings, merged
from rlyard.tasks.contract import TaskKind
from rlyard.tasks.features.definition import Choice
from rlyard.tasks.loading import task_kinds

PARAMS, FORMAT_VERSION = "params.yaml", 3
LEARNER_LISTS = ("train", "train_own")  # Two spellings of one block, each with a stage.
ONLINE = "train_online"  # The stage of `train.online`, which comes before `collect`.


class Compute(Settings):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: int = Field(default=1, ge=1, le=1024)
    stage_timeout: float | None = Field(default=None, gt=0)  # Seconds.


class SolveOracle(Settings):
    enabled: bool = True


class Evaluate(Settings):
    learners: tuple[str, ...] | None = None  # Of those with a stage of their own. None: all.
    controllers: Mapping[str, str] = Field(default_factory=dict)
    referee: bool = True

    @field_validator("learners")
    @classmethod
    def _are_algorithms(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if unknown := [name for name in names or () if name not in trainable()]:
            hint = suggestion(unknown[0], trainable()).rstrip(".?")
            raise ValueError(f"{unknown[0]} is not a built-in algorithm. {hint}")
        return names


class LearnerBlock(Settings):
    """Any other key is a setting of the algorithm."""

    model_config = ConfigDict(extra="allow")

    algorithm: str | None = None  # A built-in one, or a module:Class. None: the block's name.
    enabled: bool = True
    learns_from: Parts = None
    task_features: Choice = None


class LearnerList(Settings):
    """Any other key is a learner's name."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, LearnerBlock] = Field(init=False)

    learners: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.learners

    @field_validator("learners", "online", check_fields=False)
    @classmethod
    def _are_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        is_legal = all(re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) for name in names)
        if not is_legal or len(set(names)) < len(names):
            raise ValueError("should be different names of letters, digits and _")
        return names


class Train(LearnerList):
    """DVC's graph can't tell which learners need data, so the others have their own list."""

    online: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.online, *self.learners]))


def _refuse_secrets(values: Any) -> None:
    for key, text in find_secrets(values):
        cure = "Remove it, and let your code read it from an environment variable, with os.environ"
        if key.startswith("logs.") and (address := with_variables(text)) != text:
            parts = {"LOG_PASSWORD": "the password", "LOG_QUERY": "all that followed the ?"}
            exports = (f"export {n}='<{part}>'" for n, part in parts.items() if n in address)
            cure = (
                f"Write the address as '{address}', in single quotes on the command line, and "
                f"type `{'; '.join(exports)}` before you run"
            )
        raise ValueError(
            f"{key} holds a password, token or signature, which would be copied into dvc.lock, "
            f"MLflow and the report. {cure}"
        )


class Params(Settings):
    """The blocks that are always there. `params_model` has the whole schema."""

    format_version: Literal[1, 2, 3] = 1
    tasks: tuple[str, ...]
    seeds: tuple[Seed, ...] = Field(min_length=1)
    compute: Compute = Compute()
    logs: dict[str, LogsConfig] = Field(default_factory=dict)  # By task.
    solve_oracle: SolveOracle = SolveOracle()
    collect: Collect = Collect()
    train: Train = Train()
    train_own: LearnerList = LearnerList()
    train_marl: TrainMarl = TrainMarl()
    cross_play: CrossPlay = CrossPlay()
    best_response: BestResponse = BestResponse()
    evaluate: Evaluate = Evaluate()
    per_task: dict[str, dict[str, dict[str, Any]]] = Field(default_factory=dict)
    _values: dict[str, Any] = PrivateAttr(default_factory=dict)

    def written(self, *keys: str) -> dict[str, Any]:
        """The block at these keys as the file has it, with no defaults. Empty if it is absent."""
        block = self._values
        for key in keys:
            block = block.get(key) or {}
        return dict(block)

    @property
    def games(self) -> list[str]:
        return self.train_marl.games

    def kind_of(self, task: str) -> TaskKind:
        """Of an entry of `tasks`."""
        blocks = {
            kind: getattr(self, kind.block) if kind.Config else None
            for kind in task_kinds().values()
        }
        kinds = [kind for kind in blocks if kind.lists(task, blocks[kind])]
        kinds += [kind for kind in blocks if kind.claims(task, blocks[kind], task in self.logs)]
        return kinds[0]

    def has_simulator(self, task: str) -> bool:
        """False for a task of logs alone, whose environment is only a model."""
        kind = self.kind_of(task)
        return "simulator" in kind.provides and not kind.is_estimated

    @model_validator(mode="wrap")
    @classmethod
    def _keep_values(cls, values: Any, validate: Any) -> Any:
        _refuse_secrets(values)  # First, since another error might quote the value.
        params = validate(values)
        if isinstance(values, dict):
            params._values = values
        return params

    @model_validator(mode="after")
    def _tasks_agree(self) -> Self:
        marl, against = self.train_marl.tasks, self.best_response.against
        if not (self.tasks or self.games):
            raise ValueError("tasks is empty, and train_marl.tasks has no task of its own")
        own_environments = getattr(getattr(self, "gymnasium", None), "environments", {})
        if both := set(self.tasks) & {*self.games, "netdefence"} - set(own_environments):
            raise ValueError(f"{min(both)} belongs in train_marl.tasks alone, not in tasks")
        if both := set(self.tasks) & set(self.games):
            raise ValueError(f"tasks and train_marl.tasks give two things the name {min(both)}")
        if not all(re.fullmatch(r"[A-Za-z][\w-]*", task, re.ASCII) for task in marl):
            raise ValueError("train_marl.tasks should be names of letters, digits, - and _")
        if len(set(marl)) < len(marl) or len(set(against)) < len(against):
            raise ValueError(
                "train_marl.tasks and best_response.against should name each only once"
            )
        if against and "netdefence" not in marl:
            raise ValueError("best_response.against needs netdefence in train_marl.tasks")
        return self

    @field_validator("tasks")
    @classmethod
    def _fit_a_path(cls, tasks: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"[A-Za-z][\w.-]*", task, re.ASCII) for task in tasks):
            raise ValueError(
                "should be names of letters, digits, - and _. "
                "Give any other id, or a module:factory, a name in gymnasium.environments"
            )
        return tasks

    @field_validator("tasks", "seeds")
    @classmethod
    def _no_repeats(cls, values: tuple[object, ...]) -> tuple[object, ...]:
        if len(set(values)) < len(values):
            raise ValueError("should name each only once")
        return values


def with_own_stage() -> dict[str, Algorithm]:
    """The algorithms that have a stage and a block of their own, by its name."""
    return {each.stage: each for each in trainable().values() if each.stage}


def _block_of(algorithm: Algorithm) -> Any:
    def with_defaults(values: Any) -> Any:
        return merged(algorithm.defaults, values) if isinstance(values, dict) else values

    shared: dict[str, Any] = {"enabled": (bool, True), "learns_from": (Parts, None)}
    shared["task_features"] = (Choice, None)
    model = create_model(algorithm.Config.__name__, __base__=algorithm.Config, **shared)
    return Annotated[model, BeforeValidator(with_defaults)]


@functools.cache
def params_model() -> type[Params]:
    """An algorithm whose block is absent is switched off."""
    kinds = [kind for kind in task_kinds().values() if not kind.variant_of]
    team = create_model("TaskTeamConfig", __base__=TaskTeamConfig, task_features=(Choice, None))
    teams: dict[str, Any] = {kind.name: (team, team()) for kind in kinds if "team" in kind.provides}
    train_marl = create_model("TrainMarl", __base__=TrainMarl, **teams)
    blocks: dict[str, Any] = {"train_marl": (train_marl, train_marl())}
    blocks |= {kind.name: (kind.Config, kind.Config()) for kind in kinds if kind.Config}
    blocks |= {stage: (_block_of(each), None) for stage, each in with_own_stage().items()}
    return create_model("Params", __base__=Params, **blocks)
