"""Rules with nothing to tune."""

from __future__ import annotations

import numpy as np
from gymnasium.spaces import Box, Discrete

from rlyard.learning.algorithm import Rule
from rlyard.system.errors import UserError
from rlyard.system.seeding import stream
from rlyard.tasks.district.observations import always_on_mask, battery_mask
from rlyard.tasks.district.thermostats import Thermostats
from rlyard.tasks.interface import Context, Policy


def observation_column(context: Context, name: str, rule: str) -> int:
    if name not in context.observation_names:
        raise UserError(f"{rule} needs the observation {name}, which this task doesn't give.")
    return context.observation_names.index(name)


class NoControl:
    """A policy whose every action is zero."""

    ignores_rewards = True
    remembers = ()

    def reset(self, context: Context) -> None:
        self._shape = (context.batch_size, *(context.action_space.shape or ()))

    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        return np.zeros(self._shape)


class RandomActions:
    """Samples the allowed actions uniformly, and an unbounded `Box` as Gymnasium does."""

    ignores_rewards = True
    remembers = ("_rng",)

    def reset(self, context: Context) -> None:
        self._context, self._rng = context, stream(context.seed, "random actions")

    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        space, size = self._context.action_space, self._context.batch_size
        if isinstance(space, Discrete):
            if (mask := self._context.action_mask()) is not None:
                return int(space.start) + np.where(mask, self._rng.random(mask.shape), -1).argmax(1)
            return int(space.start) + self._rng.integers(int(space.n), size=size)
        assert isinstance(space, Box)
        shape = (size, *space.shape)
        if space.is_bounded():
            return self._rng.uniform(space.low, space.high, shape)
        has_low, has_high = space.bounded_below, space.bounded_above
        low, high = np.where(has_low, space.low, 0), np.where(has_high, space.high, 0)
        between, beyond = (
            low + (high - low) * self._rng.random(shape),
            self._rng.exponential(size=shape),
        )
        cases = [has_low & has_high, has_low, has_high], [between, low + beyond, high - beyond]
        return np.select(*cases, self._rng.standard_normal(shape))


class GreedyRule:
    """Offsets the net load that it has just seen: stores spare PV, and covers any shortfall."""

    ignores_rewards = True
    remembers = ("_thermostats",)

    def reset(self, context: Context) -> None:
        self._load = observation_column(context, "non_shiftable_load", "greedy_rule")
        self._solar = observation_column(context, "solar_generation", "greedy_rule")
        energy = np.array([building.action_energy or np.inf for building in context.buildings])
        self._action_per_kwh = battery_mask(context) / energy[:, None]
        self._always_on, self._thermostats = always_on_mask(context), Thermostats(context)

    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        surplus = observations[:, self._solar] - observations[:, self._load]
        actions = np.clip(surplus[:, None] * self._action_per_kwh, -1, 1)
        return self._thermostats.added_to(np.where(self._always_on, 1, actions), observations)


class Idle(Rule):
    """Declares `NoControl`."""

    name, title = "no_control", "No control"
    needs = frozenset({"batteries", "charge actions"})
    uses = ("tasks/district",)

    def policy_class(self) -> type[Policy]:
        return NoControl


class Greedy(Rule):
    """Declares `GreedyRule`."""

    name, title = "greedy_rule", "Greedy rule"
    needs = frozenset({"batteries", "charge actions"})
    needed_observations = frozenset({"non_shiftable_load", "solar_generation"})

    def policy_class(self) -> type[Policy]:
        return GreedyRule


class Random(Rule):
    """Declares `RandomActions`."""

    name, title = "random", "Random actions"
    can_be_champion = False

    def policy_class(self) -> type[Policy]:
        return RandomActions
