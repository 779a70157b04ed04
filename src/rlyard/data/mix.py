"""The `collect` block of params.yaml: which policies are recorded, and for how many episodes."""

from __future__ import annotations

from collections.abc import Collection
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from rlyard.system.settings import Seed, Settings

LOGS = "logs"  # In `learns_from`, this name means the user's logs.
LEVELS = {"best": 1.0, "medium": 1 / 3}  # D4RL's medium has a third of its expert's score.


def _as_share(level: Any) -> Any:
    if isinstance(level, str) and level not in LEVELS:
        raise ValueError("should be best, medium, or a share of the best such as 0.5")
    return LEVELS[level] if isinstance(level, str) else level


def _as_parts(value: Any) -> Any:
    return {"all": None, "none": ()}.get(value, (value,)) if isinstance(value, str) else value


# The entries of `collect.mix` that a learner trains on, and perhaps `logs`. None means all.
Parts = Annotated[tuple[str, ...] | None, BeforeValidator(_as_parts)]


class Ingredient(Settings):
    """An ingredient is one behaviour policy in the mix."""

    policy: str
    # This selects a teacher's first checkpoint that reached this share of the way from the
    # baseline's score to its best score.
    level: Annotated[float, BeforeValidator(_as_share), Field(gt=0, le=1)] = 1.0
    weight: float = Field(default=1.0, ge=0)
    noise: float = Field(default=0.0, ge=0, le=2)
    scale: tuple[float, float] = (1.0, 1.0)

    @field_validator("scale")
    @classmethod
    def _is_a_range(cls, scale: tuple[float, float]) -> tuple[float, float]:
        if scale[0] > scale[1]:
            raise ValueError("should be [lowest, highest]")
        return scale


class Collect(Settings):
    mix: dict[str, Ingredient] = Field(default_factory=dict)
    episodes: int = Field(default=15, ge=0)
    sequence_length: int | None = Field(default=None, ge=1)  # None: episodes stay whole.
    seed: Seed = 0

    @model_validator(mode="after")
    def _has_a_policy(self) -> Self:
        if self.mix and not any(each.weight for each in self.mix.values()):
            raise ValueError("mix needs a policy with a weight above 0")
        return self

    def without(self, policies: Collection[str]) -> Self:
        """Return these settings without the given policies, and without those of zero weight."""
        mix = {
            n: each for n, each in self.mix.items() if each.weight and each.policy not in policies
        }
        return self.model_copy(update={"mix": mix})

    def or_random(self) -> Self:
        """Return these settings, with a random policy if the mix is empty."""
        return self.model_copy(update={"mix": self.mix or {"random": Ingredient(policy="random")}})

    def episodes_by_name(self) -> dict[str, int]:
        """Share the episodes out by weight. The leftover ones go to the largest remainders."""
        total = sum(each.weight for each in self.mix.values())
        if not total:
            return {}
        exact = {name: self.episodes * each.weight / total for name, each in self.mix.items()}
        counts = {name: int(share) for name, share in exact.items()}
        by_remainder = sorted(exact, key=lambda name: counts[name] - exact[name])
        for name in by_remainder[: self.episodes - sum(counts.values())]:
            counts[name] += 1
        return counts
