"""params.yaml as release 0.1's stages read it: one block for all tasks, with 0.1's defaults."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, Field, PrivateAttr

from rlyard.agents.apg.config import APGConfig
from rlyard.agents.dreamer.config import DreamerConfig
from rlyard.agents.dt.config import DecisionTransformerConfig
from rlyard.agents.marl import params as marl
from rlyard.agents.marl.config import RLlibConfig
from rlyard.agents.mbmpo.config import MBMPOConfig
from rlyard.agents.mpc.config import MPCConfig
from rlyard.agents.rules.config import HourlyRuleConfig
from rlyard.data import mix
from rlyard.data.logs.config import LogsConfig
from rlyard.data.mix import Ingredient as Ingredient
from rlyard.pipeline.params import by_task, schema
from rlyard.pipeline.paths import MARL_LEARNERS, TaskPaths
from rlyard.system.settings import Seed, Settings
from rlyard.tasks.district.config import CHANGED_BY_ACTIONS, MAIN_OBSERVATIONS, DistrictConfig
from rlyard.tasks.features.definition import without_features
from rlyard.tasks.gymnasium.config import GymnasiumConfig
from rlyard.tasks.netdefence.config import NetDefenceConfig

DISTRICT_RULES = ("no_control", "greedy_rule", "hourly_rule")
TuneRules = HourlyRuleConfig


class FitMPC(MPCConfig):
    enabled: bool = True

    @property
    def settings(self) -> MPCConfig:
        return MPCConfig(**self.model_dump(exclude={"enabled"}))


class TrainAPG(APGConfig):
    enabled: bool = True

    @property
    def settings(self) -> APGConfig:
        return APGConfig(**self.model_dump(exclude={"enabled"}))


class Collect(mix.Collect):
    sequence_length: int | None = Field(default=720, ge=1)

    def on(self, task: str, lacking: Collection[str] = ()) -> Self:
        """Without the policies that don't apply to this task, or that the district is `lacking`."""
        lacking = lacking if task == "district" else (*DISTRICT_RULES, "mpc", "apg")
        mix = {name: each for name, each in self.mix.items() if each.policy not in lacking}
        return self.model_copy(update={"mix": mix})


class TrainDT(DecisionTransformerConfig):
    def on(self, task: str, names: Collection[str] = ()) -> DecisionTransformerConfig:
        """The default observations are the district's, and it may lack some of them."""
        kept = self.observations
        if kept == MAIN_OBSERVATIONS and not set(MAIN_OBSERVATIONS) <= set(names):
            kept = tuple(name for name in kept if name in names and task == "district")
        return DecisionTransformerConfig.model_validate(dict(self) | {"observations": kept or None})


class TrainWorldModel(DreamerConfig):
    enabled: bool = True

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


class MarlDistrict(RLlibConfig):
    """With the district's defaults, where the library's suit small games."""

    observations: tuple[str, ...] | None = Field(default=MAIN_OBSERVATIONS, min_length=1)
    copies: int = Field(default=6, ge=1)  # Of the district, in each environment.
    iterations: int = Field(default=60, ge=1)
    environments: int = Field(default=6, ge=1)
    steps: int = Field(default=96, ge=1)
    initial_deviation: float = Field(default=0.08, gt=0)
    epochs: int = Field(default=3, ge=1)
    minibatches: int = Field(default=8, ge=1)
    entropy_bonus: float = Field(default=0.0, ge=0)
    checkpoint_every: int = Field(default=20, ge=1)

    def on(self, names: Collection[str]) -> Self:
        """Without those of the default observations that a district with these `names` lacks."""
        kept = [n for n in self.observations or () if n in names or n not in MAIN_OBSERVATIONS]
        return self.model_copy(update={"observations": tuple(kept) or None})


class TrainMarl(marl.TrainMarl):
    district: MarlDistrict = MarlDistrict()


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


class Evaluate(schema.Evaluate):
    learners: tuple[str, ...] = ("dt", "dreamer")


class Params(Settings):
    format_version: int = 1
    tasks: tuple[str, ...]
    seeds: tuple[Seed, ...]
    compute: schema.Compute = schema.Compute()
    district: DistrictConfig = DistrictConfig.model_validate({})
    gymnasium: GymnasiumConfig = GymnasiumConfig()
    tune_rules: TuneRules = TuneRules()
    collect: Collect = Collect()
    train_dt: TrainDT = TrainDT.model_validate({})
    train_world_model: TrainWorldModel = TrainWorldModel(enabled=False)
    evaluate: Evaluate = Evaluate()
    train_mbmpo: TrainMBMPO = TrainMBMPO(enabled=False)
    train_marl: TrainMarl = TrainMarl()
    netdefence: NetDefenceConfig = NetDefenceConfig()
    cross_play: marl.CrossPlay = marl.CrossPlay()
    best_response: marl.BestResponse = marl.BestResponse()
    train_own: TrainOwn = TrainOwn(learners=())
    fit_mpc: FitMPC = FitMPC(enabled=False)
    train_apg: TrainAPG = TrainAPG(enabled=False)
    logs: dict[str, LogsConfig] = Field(default_factory=dict)
    _current: schema.Params = PrivateAttr()

    @classmethod
    def parse(cls, values: Any, source: str, block: str = "") -> Self:
        return cls.of(by_task.parse_params(values))

    @classmethod
    def of(cls, current: schema.Params, task: str | None = None) -> Self:
        """A newer file has settings by task. This view has those of `task`, or of the first."""
        values = {key: value for key, value in current.written().items() if key in cls.model_fields}
        if current.format_version > 1 and current.tasks:
            values |= _blocks_on(current, task if task in current.tasks else current.tasks[0])
        for block in values.keys() & {"train_dt", "tune_rules"}:  # These had no switch.
            values[block] = {key: value for key, value in values[block].items() if key != "enabled"}
        if team := values.get("train_marl", {}).get("district"):
            team = {key: value for key, value in team.items() if key != "task_features"}
            values["train_marl"] = values["train_marl"] | {"district": team}
        params = super().parse(values, schema.PARAMS)
        params._current = current
        return params

    @property
    def current(self) -> schema.Params:
        return self._current

    def __getattr__(self, name: str) -> Any:
        """Anything newer comes from today's `Params`, so today's functions accept this view."""
        if name.startswith("_"):
            return super().__getattr__(name)  # type: ignore[misc]
        return getattr(self._current, name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Params) and dict(self) == dict(other)

    def has_simulator(self, task: str) -> bool:
        return self._current.has_simulator(task)

    @property
    def learners(self) -> list[str]:
        """Those that are both trained and evaluated."""
        enabled = {"dreamer": self.train_world_model.enabled, "mbmpo": self.train_mbmpo.enabled}
        enabled["apg"] = self.train_apg.enabled
        team = self.train_marl.district.algorithm if "district" in self.train_marl.tasks else None
        enabled |= {name: name == team for name in MARL_LEARNERS}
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


def _blocks_on(current: schema.Params, task: str) -> dict[str, Any]:
    learners = by_task.learners_of(current, task)
    own = [
        each for each in learners if each.block == each.group and each.block in Params.model_fields
    ]
    blocks = {  # A script of release 0.1 adds no features.
        each.block: without_features(each.config.model_dump()) | {"enabled": each.enabled}
        for each in own
    }
    listed = {
        each.name: each.config.model_dump() | {"algorithm": each.reference}
        for each in learners
        if each.is_listed and each.is_trained
    }
    ranked = [each.name for each in learners if by_task.is_ranked(current, each) and each.seeded]
    evaluate = by_task.evaluate_config(current, task).model_dump()
    evaluate["learners"] = [name for name in ranked if name not in listed]
    collect = by_task.collect_config(current, task).or_random().model_dump()
    if (kind := current.kind_of(task)).name in Params.model_fields and kind.Config:
        blocks[kind.name] = by_task.task_values(current, task, kind)
    return blocks | {
        "train_own": listed | {"learners": list(listed)},
        "evaluate": evaluate,
        "collect": collect,
    }
