"""Scoring a controller on whole buildings, with the report's details of comfort and outages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.savings import Watched
from rlyard.tasks.district.scoring import DistrictScorer
from rlyard.tasks.district.sets import parts_of
from rlyard.tasks.interface import BatchEnv, Policy
from rlyard.tasks.scorer import Played

FORMAT_VERSION = 1
_WEEK_DAYS, _MOST_BUILDINGS_SHOWN = 7, 6


class HeatScorer(DistrictScorer):
    def describe(self) -> dict[str, Any]:
        with self.task.make_scoring_env("test") as env:
            parts = parts_of(env)
        district = parts[0].district
        return {
            "format_version": FORMAT_VERSION,
            "sets": len(parts),
            "days": district.rows / 24,
            "buildings": list(district.buildings),
        }

    def play(self, env: BatchEnv, policy: Policy, split: str, agent: str = "") -> Played:
        played = super().play(env, policy, split, agent)
        return played._replace(measures=played.measures | {"kind": "heat"})

    def details(self, parts: Sequence[DistrictEnv], watched: Watched) -> dict[str, Any]:
        """Return each building's sums over the sets, a sample week, and each set's score.

        The week comes from the first set that has an outage.
        """
        sums = [_sums(each) for each in parts]
        buildings = {name: np.sum([own[name] for own in sums], 0).tolist() for name in sums[0]}
        shown = next((each for each in parts if each.comfort().outage.any()), parts[0])
        scores = [each.results()[0]["score"] for each in parts]
        return {"buildings": buildings, "week": _week(shown), "by_set": scores}


def _sums(env: DistrictEnv) -> dict[str, np.ndarray]:
    comfort, scorer = env.comfort(), env.comfort_scorer
    assert scorer
    uncomfortable, outage = scorer.is_uncomfortable(comfort.temperature), comfort.outage > 0
    hourly = {
        "occupied": scorer.occupied,
        "too_warm": uncomfortable & (comfort.temperature > scorer.set_point),
        "too_cold": uncomfortable & (comfort.temperature < scorer.set_point),
        "outage": outage,
        "occupied_in_outage": scorer.occupied & outage,
        "uncomfortable_in_outage": uncomfortable & outage,
        "expected": comfort.expected * outage,
        "unserved": (comfort.expected - comfort.served) * outage,
    }
    return {name: values.sum(axis=0) for name, values in hourly.items()}


def _week(env: DistrictEnv) -> dict[str, Any]:
    """Return the series for a chart of the week around the first outage, or else the first."""
    comfort, scorer, district = env.comfort(), env.comfort_scorer, env.district
    assert scorer
    outage_day = int(comfort.outage.any(axis=1).argmax()) // 24
    start = 24 * max(min(outage_day - _WEEK_DAYS // 2, district.rows // 24 - _WEEK_DAYS), 0)
    place = slice(start, start + 24 * _WEEK_DAYS), slice(_MOST_BUILDINGS_SHOWN)
    series = {"temperature": comfort.temperature, "set_point": scorer.set_point}
    series |= {"outage": comfort.outage, "occupied": scorer.occupied.astype(int)}
    week = {name: np.round(values[place], 2).T.tolist() for name, values in series.items()}
    return week | {"first_day": start // 24 + 1}
