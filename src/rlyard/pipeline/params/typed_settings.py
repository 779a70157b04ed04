"""What `configure` works out for each stage, beside the stage's blocks of params.yaml."""

from __future__ import annotations

from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field

from rlyard.evaluation.controllers import Controller
from rlyard.pipeline.params.settings_file import TypedSettings
from rlyard.system.settings import Settings
from rlyard.tasks.features.definition import Choice
from rlyard.tasks.reference_scores import ReferenceScores


class PrepareSettings(TypedSettings):
    kind: str  # The kind of task.


class OracleSettings(TypedSettings):
    solver: str  # A `module:function`, as `TaskKind.oracle` names it.
    lower_bound: str | None = None


class StartSettings(Settings):
    """This says what a stage starts from."""

    policy_hash: str  # The name of the source's copy.
    trains: bool = True  # False if it is asked to take no step.
    refusal: str = ""  # Why it can't start from what another stage has made.


class TrainSettings(TypedSettings):
    trains: ClassVar[bool] = True

    block_key: str  # The key in `params` of the learner's settings.
    folder: str  # In models/TASK and results/TASK.
    seeded: bool = True  # False if one policy serves all seeds.
    has_levels: bool = False  # True if the stage has an output among the teachers' levels.
    learns_from: tuple[str, ...] | None = None  # Its parts of the offline data. None means all.
    recorded: tuple[str, ...] | None = None  # With `logs` among those: the parts that are not logs.
    task_features: Choice = None
    # Observations that are dropped from a setting's list if the task's data lacks them.
    optional_observations: tuple[str, ...] = ()
    # Settings that list another task's observations. They become null if the data lacks any.
    borrowed_lists: tuple[str, ...] = ()
    # The environment steps to take, if the stage must count the task's streams to set them.
    budget_steps: int | None = None
    start: StartSettings | None = None


class SelectTeachersSettings(TypedSettings):
    levels: dict[str, Path]  # The folder of each teacher's improving policies.


class CollectSettings(TypedSettings):
    teachers: dict[str, Path] = Field(default_factory=dict)  # The folder of each one's policy.
    # The folders of their improving policies.
    levels: dict[str, Path] = Field(default_factory=dict)
    baseline: str = "random"  # A level lies between its score and the teacher's best.


class EvaluateSettings(TypedSettings):
    controllers: tuple[Controller, ...]
    unranked: tuple[str, ...] = ()  # Learners that are trained, but not in evaluate.learners.
    # The kind of task, if its scorer studies the chosen controller with the kind's block.
    concluding_kind: str | None = None
    films: bool = False  # True if the chosen controller is to be filmed.


class TrainRedSettings(TypedSettings):
    trains: ClassVar[bool] = True

    attack: str  # A `module:Class`, as `TaskKind.attack` names it.
    controllers: tuple[Controller, ...]  # Those that `evaluate` chose among.
    is_refereed: bool


class ReportedLearner(Settings):
    algorithm: str
    folder: str
    seeded: bool
    is_ranked: bool
    is_online: bool = False  # True if it is built in, and has a setting for environment steps.
    starts_from: str | None = None  # As params.yaml names it.
    sweep: str = ""  # The name of the sweep whose row it is.
    changes: dict[str, str] = Field(default_factory=dict)  # The settings that set it apart.
    block: str = ""  # The dotted key under which a setting reaches it on this task alone.
    budget: tuple[str, int] | None = None  # The key and the steps of a budget that it follows.


class ReportedTask(Settings):
    kind: str
    has_logs: bool
    own_controllers: tuple[str, ...]  # The names in evaluate.controllers.
    learners: dict[str, ReportedLearner]  # Those that are trained.
    config: dict[str, Any]  # The kind's block, with the task's own values over it.


class ReportSettings(TypedSettings):
    tasks: dict[str, ReportedTask] = Field(default_factory=dict)
    # Tasks that `evaluate` doesn't score, each with the `module:function` that reads its results.
    other_tasks: dict[str, str] = Field(default_factory=dict)
    reference_scores: dict[str, ReferenceScores] = Field(default_factory=dict)  # The user's.
