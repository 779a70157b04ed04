"""Whole buildings as the pipeline sees them. Learners train on made-up districts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from rlyard.system.seeding import stream
from rlyard.tasks.district.columns import SET_POINT
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.rewarding import AnyReward
from rlyard.tasks.district.schema import District
from rlyard.tasks.district.task import FEATURES, DistrictTask
from rlyard.tasks.district.thermal.lstm import TEMPERATURE
from rlyard.tasks.features.definition import OWN, SHARED, Features
from rlyard.tasks.heat.made_up import made_up


class MadeUpEnv(DistrictEnv):
    """An environment that makes up a new district for each episode, from one of the sets.

    All its copies play the same district.
    """

    def __init__(
        self, sets: Sequence[District], rules: str, engine: str, reward: AnyReward, copies: int = 1
    ) -> None:
        self.sets = sets
        self._open(sets[0], rules, engine, reward, copies)

    def _open(self, *arguments: Any) -> None:
        DistrictEnv.__init__(self, *arguments)
        self.context = replace(self.context, is_random=True)

    def reset(self, seed: int | None = None) -> np.ndarray:
        rng = stream(seed or 0, "made-up district")
        district = made_up(self.sets[int(rng.integers(len(self.sets)))], rng)
        self.close()
        self._open(district, self.rules.name, self.engine.name, self.reward, self.copies)
        return super().reset()


@dataclass(frozen=True)
class HeatTask(DistrictTask):
    offered_features: ClassVar[Features] = FEATURES.model_copy(
        update={"names": OWN + SHARED, "temperature": TEMPERATURE, "set_point": SET_POINT}
    )

    @property
    def conditions(self) -> dict[str, Any]:
        return super().conditions | {"task": "heat"}

    @property
    def is_fast(self) -> bool:
        """Return False, since episodes that are played as copies would all be in one district."""
        return False

    def make_env(self, split: str, copies: int = 1, engine: str | None = None) -> Any:
        if split != "train":
            return super().make_env(split, copies, engine)
        return MadeUpEnv(self.sets(split), self.rules, engine or self.engine, self.reward, copies)

    def env_maker(self, split: str, copies: int = 1) -> Callable[[], DistrictEnv]:
        reward = self.portable_reward
        return partial(MadeUpEnv, self.sets(split), self.rules, self.engine, reward, copies)
