"""What params.yaml may hold. Each algorithm, kind of task and stage adds its own block."""

from __future__ import annotations

import difflib
import functools
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    create_model,
    field_validator,
    model_validator,
)

from rlyard.agents.registry import trainable
from rlyard.agents.starting import STARTS_FROM, without_zero_length
from rlyard.data.logs.config import LogsConfig
from rlyard.data.mix import Collect, Parts
from rlyard.learning.algorithm import Algorithm
from rlyard.pipeline.params.budget import Budget
from rlyard.pipeline.params.compute import Compute
from rlyard.pipeline.params.nightly import Nightly
from rlyard.pipeline.params.stage_kinds import stage_kinds
from rlyard.pipeline.params.sweeps import Sweep, SweepRow, checked_sweep, is_row_name, rows_of
from rlyard.system.errors import suggestion
from rlyard.system.secret_values import find_secrets, with_variables
from rlyard.system.settings import Seed, Settings, merged
from rlyard.tasks.contract import TaskKind
from rlyard.tasks.features.definition import Choice
from rlyard.tasks.loading import task_kinds
from rlyard.tasks.reference_scores import ReferenceScores

Value = TypeVar("Value")
PARAMS, FORMAT_VERSION = "params.yaml", 3
ONLINE = "train_online"  # The stage of `train.online`, which comes before `collect`.
Source = Annotated[str | None, Field(min_length=1)]  # A folder, or a registered version.
_LEARNER_NAME = re.compile(r"[A-Za-z]\w*", re.ASCII)


class SolveOracle(Settings):
    enabled: bool = True


class Evaluate(Settings):
    # Those to rank, among the learners with a stage of their own. None ranks all.
    learners: tuple[str, ...] | None = None
    controllers: Mapping[str, str] = Field(default_factory=dict)
    referee: bool = True
    film: bool = True

    @field_validator("learners")
    @classmethod
    def _are_algorithms(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if unknown := [name for name in names or () if name not in trainable()]:
            hint = suggestion(unknown[0], trainable()).rstrip(".?")
            raise ValueError(f"{unknown[0]} is not a built-in algorithm. {hint}")
        return names


class LearnerBlock(Settings):
    """This block configures a learner in `train`. Any other key is a setting of its algorithm."""

    model_config = ConfigDict(extra="allow")

    algorithm: str | None = None  # A built-in one, or a module:Class. None: the block's name.
    enabled: bool = True
    learns_from: Parts = None
    task_features: Choice = None
    starts_from: Source = None
    sweep: Annotated[Sweep | None, BeforeValidator(checked_sweep)] = None

    @model_validator(mode="after")
    def _sweep_is_spelt_right(self) -> Self:
        """Refuse a misspelt `sweep`, since a block that is neither listed nor swept is not read."""
        blocks = [key for key, value in (self.model_extra or {}).items() if isinstance(value, dict)]
        if near := difflib.get_close_matches("sweep", blocks, n=1, cutoff=0.8):
            raise ValueError(f"it has the key {near[0]}, which should be sweep")
        return self


class Train(Settings):
    """This lists the learners with no stage of their own. Any other key is one learner's block."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, LearnerBlock] = Field(init=False)

    learners: tuple[str, ...] = ()
    # Those that need no data have their own list, since DVC's graph can't tell them apart.
    online: tuple[str, ...] = ()

    @property
    def listed(self) -> tuple[str, ...]:
        """Return the names in both lists, for each of which DVC makes a stage."""
        return tuple(dict.fromkeys([*self.online, *self.learners]))

    @property
    def sweeps(self) -> dict[str, Sweep]:
        return {name: each.sweep for name, each in self.__pydantic_extra__.items() if each.sweep}

    @functools.cached_property
    def rows(self) -> dict[str, SweepRow]:
        """Return the rows of every sweep by name, whether the lists have them yet or not."""
        return {row.name: row for pair in self.sweeps.items() for row in rows_of(*pair)}

    @property
    def names(self) -> tuple[str, ...]:
        """Return the learners: those that are listed, with every sweep's rows in its place."""
        sweeps = self.sweeps
        return (*(n for n in self.listed if n not in sweeps and not is_row_name(n)), *self.rows)

    @field_validator("learners", "online")
    @classmethod
    def _are_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        is_legal = all(_LEARNER_NAME.fullmatch(name) or is_row_name(name) for name in names)
        if not is_legal or len(set(names)) < len(names):
            raise ValueError("should be different names of letters, digits and _")
        return names

    @model_validator(mode="after")
    def _blocks_have_names(self) -> Self:
        for name, block in self.__pydantic_extra__.items():
            if name in self.rows:
                sweep = self.rows[name].sweep
                raise ValueError(f"{name} is a sweep's row. Its settings are in train.{sweep}")
            if name == "sweep" and not (block.algorithm or block.sweep):
                raise ValueError("sweep belongs in a learner's block, as in train.dt.sweep")
            if (block.sweep or name in self.listed) and not _LEARNER_NAME.fullmatch(name):
                raise ValueError(f"{name} should be a name of letters, digits and _")
        return self


def _refuse_secrets(values: Any) -> None:
    for key, text in find_secrets(values):
        remedy = (
            "Remove it, and let your code read it from an environment variable, with os.environ"
        )
        if key.startswith("logs.") and (address := with_variables(text)) != text:
            parts = {"LOG_PASSWORD": "the password", "LOG_QUERY": "all that followed the ?"}
            exports = (f"export {n}='<{part}>'" for n, part in parts.items() if n in address)
            remedy = (
                f"Write the address as '{address}', in single quotes on the command line, and "
                f"type `{'; '.join(exports)}` before you run"
            )
        raise ValueError(
            f"{key} holds a password, token or signature, which would be copied into dvc.lock, "
            f"MLflow and the report. {remedy}"
        )


class Params(Settings):
    """This holds the blocks that params.yaml always has. `params_model` gives the whole schema."""

    format_version: Literal[1, 2, 3] = 1
    tasks: tuple[str, ...]
    seeds: tuple[Seed, ...] = Field(min_length=1)
    budget: Budget = Budget()
    compute: Compute = Compute()
    nightly: Nightly = Nightly()
    logs: dict[str, LogsConfig] = Field(default_factory=dict)  # By task.
    solve_oracle: SolveOracle = SolveOracle()
    collect: Collect = Collect()
    train: Train = Train()
    evaluate: Evaluate = Evaluate()
    reference_scores: dict[str, ReferenceScores] = Field(default_factory=dict)  # By task.
    per_task: dict[str, dict[str, dict[str, Any]]] = Field(default_factory=dict)
    _values: dict[str, Any] = PrivateAttr(default_factory=dict)

    def written(self, *keys: str) -> dict[str, Any]:
        """Return the block at these keys as it is written, with no defaults. It may be empty."""
        block = self._values
        for key in keys:
            block = block.get(key) or {}
        return dict(block)

    def block(self, name: str) -> Any:
        """Return a block that a stage, an algorithm or a kind of task has added to the schema."""
        return getattr(self, name)

    @property
    def all_tasks(self) -> list[str]:
        """Return the entries of `tasks`, followed by the tasks that only some stages play."""
        added = (task for stage in stage_kinds().values() for task in stage.own_tasks(self))
        return [*self.tasks, *added]

    @functools.cached_property
    def _worked_out(self) -> dict[tuple[str, str], Any]:
        return {}

    def once(self, what: str, task: str, work_out: Callable[[], Value]) -> Value:
        """Return a value that follows from these params, and work it out only the first time."""
        if (what, task) not in self._worked_out:
            self._worked_out[what, task] = work_out()
        return self._worked_out[what, task]

    def kind_of(self, task: str) -> TaskKind:
        """Return the kind of task that this entry of `tasks` names."""
        blocks = {
            kind: getattr(self, kind.block) if kind.Config else None
            for kind in task_kinds().values()
        }
        kinds = [kind for kind in blocks if kind.lists(task, blocks[kind])]
        kinds += [kind for kind in blocks if kind.claims(task, blocks[kind], task in self.logs)]
        return kinds[0]

    def has_simulator(self, task: str) -> bool:
        """Return whether the task has a real simulator. A task of logs alone has only a model."""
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
    def _blocks_agree(self) -> Self:
        if not self.all_tasks:
            lists = [stage.list_key for stage in stage_kinds().values() if stage.results]
            raise ValueError(f"tasks is empty, and {' or '.join(lists)} has no task of its own")
        for stage in stage_kinds().values():
            stage.check(self)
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
    """Return the algorithms that have a stage and a block of their own, by that stage's name."""
    return {each.stage: each for each in trainable().values() if each.stage}


def _block_of(algorithm: Algorithm) -> Any:
    def with_defaults(values: Any) -> Any:
        if isinstance(values, dict) and "sweep" in values:
            raise ValueError(
                f"a sweep belongs in train. Move it to train.{algorithm.name}.sweep, whose rows "
                "take their other settings from here"
            )
        if isinstance(values, dict) and values.get(STARTS_FROM):
            values = without_zero_length(algorithm, values, has_data=False)[0]
        return merged(algorithm.defaults, values) if isinstance(values, dict) else values

    shared: dict[str, Any] = {"enabled": (bool, True), "learns_from": (Parts, None)}
    shared["task_features"] = (Choice, None)
    shared[STARTS_FROM] = (Source, None)
    model = create_model(algorithm.Config.__name__, __base__=algorithm.Config, **shared)
    return Annotated[model, BeforeValidator(with_defaults)]


@functools.cache
def params_model() -> type[Params]:
    """Return the whole schema. An algorithm whose block is absent is switched off."""
    kinds = [kind for kind in task_kinds().values() if not kind.variant_of]
    models = {name: stage.block() for name, stage in stage_kinds().items()}
    blocks: dict[str, Any] = {name: (model, model()) for name, model in models.items() if model}
    blocks |= {kind.name: (kind.Config, kind.Config()) for kind in kinds if kind.Config}
    blocks |= {stage: (_block_of(each), None) for stage, each in with_own_stage().items()}
    return create_model("Params", __base__=Params, **blocks)
