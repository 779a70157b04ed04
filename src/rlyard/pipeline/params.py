"""What params.yaml may hold. A key that a file omits has the default given here."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from rlyard.agents.dreamer.config import DreamerConfig
from rlyard.agents.dt.config import DecisionTransformerConfig
from rlyard.agents.mbmpo.config import MBMPOConfig
from rlyard.data.logs.config import LogsConfig
from rlyard.pipeline.marl_params import BestResponse, CrossPlay, TrainMarl
from rlyard.pipeline.own_params import TrainOwn
from rlyard.pipeline.paths import MARL_LEARNERS, TaskPaths
from rlyard.pipeline.teacher_params import (
    DISTRICT_RULES,
    Collect,
    FitMPC,
    Seed,
    TrainAPG,
    TuneRules,
)
from rlyard.pipeline.teacher_params import Ingredient as Ingredient
from rlyard.system.settings import Settings
from rlyard.tasks.district.config import CHANGED_BY_ACTIONS, MAIN_OBSERVATIONS, DistrictConfig
from rlyard.tasks.gymnasium_config import GymnasiumConfig
from rlyard.tasks.netdefence.config import NetDefenceConfig

Learner = Literal["dt", "dreamer", "mbmpo", "mappo", "ippo", "apg"]


class Compute(Settings):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: int = Field(1, ge=1, le=1024)
    stage_timeout: float | None = Field(None, gt=0)  # Seconds.


class TrainDT(DecisionTransformerConfig):
    def on(self, task: str, names: Collection[str] = ()) -> DecisionTransformerConfig:
        """The default observations are the district's, and it may lack some of them."""
        kept = self.observations
        if kept == MAIN_OBSERVATIONS and not set(MAIN_OBSERVATIONS) <= set(names):
            kept = tuple(name for name in kept if name in names and task == "district")
        return DecisionTransformerConfig.model_validate(dict(self) | {"observations": kept or None})


class TrainWorldModel(DreamerConfig):
    enabled: bool = True

    @model_validator(mode="after")
    def _suits_the_stage(self) -> Self:
        if self.action_repeat > 1:
            raise ValueError("action_repeat must be 1, since collect records every step")
        if not (self.steps or self.pretrain):
            raise ValueError("with no online steps, pretrain must be above 0")
        return self

    def on(self, names: Collection[str]) -> Self:
        """Without those of the default observations that a district with these `names` lacks."""
        kept = [n for n in self.observations or () if n in names or n not in MAIN_OBSERVATIONS]
        return self.model_copy(update={"observations": tuple(kept) or None})


class TrainMBMPO(MBMPOConfig):
    """With the district's defaults, where the library's suit small control tasks."""

    enabled: bool = True
    steps: int = Field(default=10_000, ge=0)
    observations: tuple[str, ...] | None = Field(default=MAIN_OBSERVATIONS, min_length=1)
    predicted: tuple[str, ...] | None = Field(default=CHANGED_BY_ACTIONS, min_length=1)
    initial_deviation: float = Field(default=0.06, gt=0)
    repeats: int = Field(default=4, ge=1)
    horizon: int = Field(default=32, ge=1)
    gae_lambda: float = Field(default=0.9, ge=0, le=1)
    inner_learning_rate: float = Field(default=0.001, ge=0)

    def on(self, names: Collection[str]) -> Self:
        """Without those of the default observations that a task with these `names` lacks."""
        lacking = set(MAIN_OBSERVATIONS) - set(names)
        lists = {"observations": self.observations, "predicted": self.predicted}
        kept = {key: tuple(n for n in lists[key] or () if n not in lacking) for key in lists}
        return self.model_copy(
            update={key: own if own and names else None for key, own in kept.items()}
        )


class Evaluate(Settings):
    learners: tuple[Learner, ...] = ("dt", "dreamer")
    controllers: Mapping[str, str] = Field(default_factory=dict)
    referee: bool = True

    @model_validator(mode="after")
    def _names_are_free(self) -> Self:
        if taken := set(self.controllers) & {*DISTRICT_RULES, "oracle", *self.learners}:
            raise ValueError(f"controllers needs another name than {taken.pop()}, which is ours")
        return self


class Params(Settings):
    format_version: Literal[1] = 1
    tasks: tuple[str, ...]
    seeds: tuple[Seed, ...] = Field(min_length=1)
    # The blocks are required because dvc.yaml names them.
    compute: Compute
    district: DistrictConfig
    gymnasium: GymnasiumConfig
    tune_rules: TuneRules
    collect: Collect
    train_dt: TrainDT
    train_world_model: TrainWorldModel
    evaluate: Evaluate
    # A file from before a stage existed has no block for it, and goes on without that stage.
    train_mbmpo: TrainMBMPO = TrainMBMPO(enabled=False)
    train_marl: TrainMarl = TrainMarl(tasks=())
    netdefence: NetDefenceConfig = NetDefenceConfig()
    cross_play: CrossPlay = CrossPlay()
    best_response: BestResponse = BestResponse(against=())
    train_own: TrainOwn = TrainOwn(learners=())
    fit_mpc: FitMPC = FitMPC(enabled=False)
    train_apg: TrainAPG = TrainAPG(enabled=False)
    logs: dict[str, LogsConfig] = Field(default_factory=dict)  # By task.

    def has_simulator(self, task: str) -> bool:
        """A name that has logs, and is neither an environment's nor a Gymnasium id, has none."""
        is_named = task == "district" or task in self.gymnasium.environments
        return is_named or task not in self.logs or bool(re.search(r"-v\d+$", task))

    @property
    def learners(self) -> list[str]:
        """Those that are both trained and evaluated."""
        enabled = {"dreamer": self.train_world_model.enabled, "mbmpo": self.train_mbmpo.enabled}
        enabled["apg"] = self.train_apg.enabled
        marl = self.train_marl.district.algorithm if "district" in self.train_marl.tasks else None
        enabled |= {name: name == marl for name in MARL_LEARNERS}
        ours = [name for name in dict.fromkeys(self.evaluate.learners) if enabled.get(name, True)]
        return [*ours, *self.train_own.learners]

    def teachers(self, task: str) -> dict[str, Path]:
        """The folders of the controllers that are made before `collect`, by name."""
        paths = TaskPaths(task)
        made = {"mpc": paths.policy("mpc"), "apg": paths.policy("apg", self.seeds[0])}
        # Where a stage is switched off, a folder of the user's own may have its name.
        enabled = {"mpc": self.fit_mpc.enabled, "apg": self.train_apg.enabled}
        return paths.teachers | {n: made[n] for n in made if enabled[n] or not Path(n).is_dir()}

    @property
    def games(self) -> list[str]:
        """The tasks that `cross_play` scores."""
        return [task for task in self.train_marl.tasks if task != "district"]

    @model_validator(mode="after")
    def _tasks_agree(self) -> Self:
        marl, against = self.train_marl.tasks, self.best_response.against
        if not (self.tasks or self.games):
            raise ValueError("tasks is empty, and train_marl.tasks has nothing but the district")
        if both := set(self.tasks) & {*self.games, "netdefence"} - {*self.gymnasium.environments}:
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

    @model_validator(mode="after")
    def _logs_and_learners_agree(self) -> Self:
        if not self.collect.episodes and (bare := set(self.tasks) - set(self.logs)):
            raise ValueError(f"collect.episodes is 0, but logs has nothing for {min(bare)}")
        if both := set(self.train_own.learners) & set(self.evaluate.controllers):
            raise ValueError(f"train_own and evaluate.controllers both have a {min(both)}")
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
