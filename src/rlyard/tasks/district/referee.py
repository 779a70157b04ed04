"""Replaying a controller's actions on the real CityLearn, to verify our engine's score."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.real_engine import RealEngine
from rlyard.tasks.rollout import Replay, play

NET_TOLERANCE = {"challenge-2022": 1e-6, "challenge-2023": 1e-4, "citylearn-3": 1e-3}  # kWh
SCORE_TOLERANCE = 1e-5
TEMPERATURE_TOLERANCE = 0.01  # °C
# Rounding can put an hour on the other side of the comfort band, and an outage has few hours.
COMFORT_SCORE_TOLERANCE = 5e-3


class Disagreement(RuntimeError):
    """The real CityLearn does not confirm a result of the fast engine."""


def _replayed(
    real: DistrictEnv, actions: Iterable[np.ndarray]
) -> tuple[dict[str, Any], np.ndarray]:
    """Replay the actions, and return the score's terms and the net consumption.

    The net consumption is (rows, buildings).
    """
    if real.comfort_scorer or not isinstance(real.engine, RealEngine):
        return play(real, Replay(actions)).results[0], real.net_consumption()[:, 0]
    net = real.scorer.idle_net.copy()
    net[real.rules.delay :][: real.steps] = real.engine.replay(actions)
    return real.scorer.score(net), net


def confirm(
    name: str, ours: DistrictEnv, actions: Iterable[np.ndarray], real: DistrictEnv
) -> float:
    """Replay the `actions` of the episode that `ours` has just finished. Returns the real score."""
    (claimed,), (true, net) = ours.results(), _replayed(real, actions)
    net_gap = np.abs(ours.net_consumption()[:, 0] - net).max()
    gaps = {term: abs((claimed[term] or 0) - (true[term] or 0)) for term in claimed}
    if ours.comfort_scorer:
        degrees = np.abs(ours.comfort().temperature - real.comfort().temperature).max()
        agree = degrees <= TEMPERATURE_TOLERANCE and gaps["score"] <= COMFORT_SCORE_TOLERANCE
    else:
        agree = max(gaps.values()) <= SCORE_TOLERANCE
    if not (agree and net_gap <= NET_TOLERANCE[ours.rules.name]):
        raise Disagreement(
            f"CityLearn {ours.rules.release} scores {name} {true['score']}, but the fast engine "
            f"{claimed['score']}; net consumption differs by up to {net_gap:.2g} kWh. "
            "Set district.engine to citylearn, and report this."
        )
    return float(true["score"] or 0)
