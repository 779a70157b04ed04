"""The blocks of params.yaml for the teachers, and for `collect`, which records them."""

from __future__ import annotations

from collections.abc import Collection
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from rlyard.agents.apg.config import APGConfig
from rlyard.agents.mpc.config import MPCConfig
from rlyard.system.settings import Settings

Seed = Annotated[int, Field(ge=0, lt=2**31, strict=True)]
DISTRICT_RULES = ("no_control", "greedy_rule", "hourly_rule")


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


class TuneRules(Settings):
    generations: int = Field(60, ge=1)
    population: int = Field(40, ge=4)
    seed: Seed = 0


class Ingredient(Settings):
    """One behaviour policy in the mix."""

    policy: str
    weight: float = Field(1.0, ge=0)
    noise: float = Field(0.0, ge=0, le=2)
    scale: tuple[float, float] = (1.0, 1.0)

    @field_validator("scale")
    @classmethod
    def _is_a_range(cls, scale: tuple[float, float]) -> tuple[float, float]:
        if scale[0] > scale[1]:
            raise ValueError("should be [lowest, highest]")
        return scale


class Collect(Settings):
    mix: dict[str, Ingredient]
    episodes: int = Field(15, ge=0)
    sequence_length: int = Field(720, ge=1)
    seed: Seed = 0

    @model_validator(mode="after")
    def _has_a_policy(self) -> Self:
        if not any(each.weight for each in self.mix.values()):
            raise ValueError("mix needs a policy with a weight above 0")
        return self

    def on(self, task: str, lacking: Collection[str] = ()) -> Self:
        """Without the policies that don't apply to this task, or that the district is `lacking`."""
        lacking = lacking if task == "district" else (*DISTRICT_RULES, "mpc", "apg")
        mix = {name: each for name, each in self.mix.items() if each.policy not in lacking}
        return self.model_copy(update={"mix": mix})

    def episodes_by_name(self) -> dict[str, int]:
        """Shares the episodes out by weight. Those left over go to the largest remainders."""
        total = sum(each.weight for each in self.mix.values())
        if not total:
            return {}
        exact = {name: self.episodes * each.weight / total for name, each in self.mix.items()}
        counts = {name: int(share) for name, share in exact.items()}
        by_remainder = sorted(exact, key=lambda name: counts[name] - exact[name])
        for name in by_remainder[: self.episodes - sum(counts.values())]:
            counts[name] += 1
        return counts
