"""The rule that takes the same battery action at the same hour of every day, and its tuning."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from rlyard.agents.folders import policy_folder
from rlyard.agents.rules.simple import battery_mask, observation_column
from rlyard.system.errors import UserError
from rlyard.tasks.district.plant import Plant
from rlyard.tasks.interface import Context


class HourlyRule:
    """`actions[h - 1]` is taken on seeing hour h, from 1 to 24."""

    def __init__(self, actions: np.ndarray, conditions: dict[str, Any] | None = None) -> None:
        self.actions, self.conditions = np.asarray(actions, dtype=float), conditions or {}
        if self.actions.shape != (24,):
            raise UserError(f"hourly_rule needs 24 actions, but got shape {self.actions.shape}.")

    def reset(self, context: Context) -> None:
        self._hour = observation_column(context, "hour", "hourly_rule")
        self._battery = battery_mask(context)

    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        return self.actions[observations[:, self._hour].astype(int) - 1, None] * self._battery

    def save(self, path: str | os.PathLike[str]) -> None:
        config = {"actions": self.actions.tolist(), "conditions": self.conditions}
        with policy_folder(path, "hourly_rule", config):
            pass  # A rule has no weights.


def load(folder: Path, config: dict[str, Any], device: str) -> HourlyRule:
    return HourlyRule(config["actions"], config["conditions"])


def tune_hourly_rule(
    plant: Plant,
    generations: int = 60,
    population: int = 40,
    seed: int = 0,
    log: Callable[[int, dict[str, float]], None] | None = None,
) -> np.ndarray:
    """The 24 actions with the lowest score that the cross-entropy method finds.

    The score is full of kinks and flats (an empty battery ignores its action), which stall
    methods that follow a gradient.
    """
    rng = np.random.default_rng(seed)
    mean, deviation = np.zeros(24), np.full(24, 0.06)
    best, best_score = mean, plant.score(mean[plant.hours - 1])
    for generation in range(1, generations + 1):
        candidates = np.clip(mean + deviation * rng.standard_normal((population, 24)), -1, 1)
        candidates[0] = mean
        scores = np.array([plant.score(actions[plant.hours - 1]) for actions in candidates])
        order = np.argsort(scores, kind="stable")
        if scores[order[0]] < best_score:
            best, best_score = candidates[order[0]], float(scores[order[0]])
        elite = candidates[order[: max(2, population // 5)]]
        # Spread is measured from the old mean, so that it stays wide while the mean still moves.
        spread = np.sqrt(np.mean((elite - mean) ** 2, axis=0))
        mean, deviation = elite.mean(axis=0), 0.6 * deviation + 0.4 * spread
        if log:
            log(generation, {"score": best_score, "deviation": float(deviation.mean())})
    return best
