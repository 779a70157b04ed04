"""Data augmentation: made-up districts, built from the training buildings alone.

A network soon overfits a handful of homes. Each made-up one is a real one moved in time, scaled,
bent and made noisier. It may be run backwards, mixed with another, or given a timer or a broken
meter. So the policy must read a building's habits from its history.
"""

from __future__ import annotations

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from rlyard.agents.apg.district.history import HISTORY
from rlyard.agents.apg.district.network import Stretch
from rlyard.system.errors import UnsupportedSpaceError
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.observations import Homes

_MARGIN_DAYS = 30


class DistrictSampler:
    """Samples made-up districts to train on, from the training split's buildings."""

    def __init__(self, env: DistrictEnv, homes: Homes, steps: int, augment: bool) -> None:
        self._augment, self._homes = augment, homes
        self._rows = HISTORY + steps  # One more than the policy reads: the last action's.
        load = env.district.series("non_shiftable_load")
        self._days = len(load) // 24
        if self._days < 2:
            raise UnsupportedSpaceError("apg needs two days of data to train on.")
        loop = 24 * self._days
        # A stretch that went round the whole loop would have its own future in its past.
        self._is_short = loop < self._rows

        def windows(values: np.ndarray) -> np.ndarray:
            """Return every window as (buildings, first row, rows). The data loops by whole days."""
            if self._is_short:
                return values.T.astype(np.float32)[:, _without_looping(self._days, steps)]
            looped = values[np.arange(loop + self._rows) % loop].T.astype(np.float32, "C")
            return sliding_window_view(looped, self._rows, axis=1)

        self._load, self._solar = windows(load), windows(load - env.scorer.idle_net)
        self._price, self._carbon, self._hour = (
            windows(values.mean(axis=1, keepdims=True))[0]
            for values in (env.scorer.price, env.scorer.carbon, env.district.series("hour"))
        )

    def sample(
        self, count: int, size: int, phase: int, rng: np.random.Generator
    ) -> tuple[Stretch, np.ndarray]:
        """Draw `count` districts whose first step is `phase` rows into a day of the data.

        Also return the index of the real home whose battery each building has, (count, size).
        """
        homes, loop = len(self._load), 24 * self._days
        # Spread evenly through the data, so that every batch has every season.
        days = ((np.arange(count) + rng.random(count)) * self._days / count).astype(int)
        first = (24 * days + phase - HISTORY + 1)[:, None] % loop
        own = rng.permuted(np.tile(np.arange(max(size, homes)) % homes, (count, 1)), axis=1)
        own, capacity = own[:, :size], self._homes.capacity[0]
        own[~capacity[own].any(axis=1), 0] = capacity.argmax()  # Each has something to control.
        if self._augment:
            solar = self._made_up_solar(first, own, rng)
            load = self._made_up_load(first, own, solar, rng)
        else:
            load, solar = self._load[own, first], self._solar[own, first]
        price, carbon, hour = (
            each[first[:, 0]] for each in (self._price, self._carbon, self._hour)
        )
        parts = (
            load,
            solar,
            price,
            carbon,
            hour[:, HISTORY - 1 : -1],
            capacity[own],
        )
        return Stretch(*(torch.from_numpy(part.astype(np.float32)) for part in parts)), own

    def as_seen(self, stretch: Stretch) -> Stretch:
        """Return the stretch as the policy sees it, without its last row or unobserved series."""
        load, solar, *signals = (part[..., :-1] for part in stretch[:4])
        pairs = zip(signals, self._homes.columns[-2:], strict=True)
        price, carbon = (torch.ones_like(v) if column is None else v for v, column in pairs)
        return Stretch(load, solar, price, carbon, stretch.hour, stretch.capacity)

    def _made_up_solar(
        self, first: np.ndarray, own: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return made-up PV.

        Neighbours share weather, but their panels' sizes and angles differ.
        """
        loop = 24 * self._days
        first = first + 24 * rng.integers(-10, 11, first.shape)
        roofs = rng.integers(len(self._solar), size=own.shape)
        later = rng.uniform(-0.7, 0.7, own.shape)
        moved = self._solar[roofs, (first + np.sign(later).astype(int)) % loop]
        solar = self._solar[roofs, first % loop]
        solar += (moved - solar) * _per_building(np.abs(later))
        small = rng.random(own.shape) < 0.15
        scale = np.where(small, rng.uniform(-0.3, 0.5, own.shape), rng.uniform(0.6, 1.4, own.shape))
        return solar * _per_building(np.maximum(scale, 0))

    def _made_up_load(
        self, first: np.ndarray, own: np.ndarray, solar: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        shape, rows = own.shape, np.arange(self._rows)

        def chance(share: float) -> np.ndarray:
            return rng.random(shape) < share

        def moved(homes: np.ndarray) -> np.ndarray:
            days = rng.integers(-_MARGIN_DAYS, _MARGIN_DAYS + 1, shape)
            hours = np.where(chance(0.2), rng.integers(-12, 12, shape), rng.normal(0, 1.5, shape))
            start = first + 24 * days + hours.round().astype(int)
            # Run backwards, about the early afternoon, a load is another that could have been.
            backwards = chance(0.35) & (not self._is_short)
            start += backwards * ((3 - 2 * start - self._rows) % 24)
            load = self._load[homes, start % (24 * self._days)]
            load = np.where(backwards[..., None], load[..., ::-1], load).clip(0)
            bent = load ** _per_building(np.exp(rng.normal(0, 0.2, shape)))  # More or less spiky.
            return bent * (load.mean(-1, keepdims=True) / (bent.mean(-1, keepdims=True) + 1e-9))

        share = _per_building(chance(0.5) * rng.uniform(0, 0.7, shape))
        other = moved(rng.integers(len(self._load), size=shape))
        load = moved(own) * _per_building(np.exp(rng.normal(-0.15, 0.4, shape))) + share * other
        noise = rng.standard_normal(load.shape, np.float32)
        load *= 1 + noise.clip(-3, 3) * _per_building(rng.uniform(0, 0.15, shape))
        level = load.mean(axis=-1) + 0.3 * load.mean()

        timed = chance(0.35)
        load[timed] += _per_building(level[timed]) * _timers(int(timed.sum()), self._rows, rng)
        load += solar * _per_building(
            chance(0.1) * rng.random(shape)
        )  # Such as a water heater on PV.
        for where in zip(*np.nonzero(chance(0.1)), strict=True):
            start = rng.integers(-self._rows, self._rows)
            gap = (rows >= start) & (rows < start + rng.exponential(self._rows))
            load[where][gap] = 0
            if rng.random() < 0.5:
                solar[where][gap] = 0
        return load


def _without_looping(days: int, steps: int) -> np.ndarray:
    """Return the row numbers of each window, (first row, rows), for data too short to loop.

    As in acting, the first day stands in for earlier ones.
    """
    day, hour = np.divmod((np.arange(24 * days) + HISTORY - 1) % (24 * days), 24)
    now = 24 * (1 + day % max(days - 2 - steps // 24, 1)) + hour
    rows = now[:, None] + np.arange(1 - HISTORY, steps + 1)
    return np.where(rows < 0, rows % 24, rows % (24 * days))


def _per_building(values: np.ndarray) -> np.ndarray:
    """Add an axis of rows, so that one factor applies to all rows of a building."""
    return values[..., None].astype(np.float32)


def _timers(count: int, rows: int, rng: np.random.Generator) -> np.ndarray:
    """Return made-up loads such as a pump or a car, which run at the same hours of the day.

    Each runs on every day, on some weekdays, or on most days.
    """
    days, each = np.arange(rows // 24 + 3), (count, 1)
    habit, weekdays = rng.random(each), (rng.random((count, 7)) < 0.6)[:, days % 7]
    on = np.where(habit < 0.25, weekdays, rng.random(weekdays.shape) < 0.3 + habit)
    # Some start or stop for good.
    part = (days < rng.integers(len(days), size=each)) ^ (rng.random(each) < 0.5)
    on &= part | (rng.random(each) >= 0.3)
    length = rng.uniform(1, 7, each) * np.exp(rng.normal(0, rng.choice([0, 0.3], each), on.shape))
    hours = np.clip(_per_building(length) - np.arange(24, dtype=np.float32), 0, 1)
    series = (hours * _per_building(on * rng.uniform(0.4, 3, each))).reshape(count, 24 * len(days))
    return sliding_window_view(series, rows, axis=1)[np.arange(count), rng.integers(24, size=count)]
