"""Scenarios of load and PV: the known days nearest in the calendar, fitted to the present."""

from __future__ import annotations

import numpy as np

REMEMBERED_DAYS = 30
_YEAR, _UNUSED_DAYS = 366, 28
# For load and for PV: each earlier day's weight in the recent level, and the pool's own, in days.
_DECAY, _PRIOR_DAYS, _RECENT_DAYS = np.array([0.8, 0.0]), np.array([1.0, 2.0]), 10
# How long a departure from a scenario's load, and from its PV, is expected to last.
_LOAD_HOURS, _PV_HOURS = 1.5, 4.0


class Scenarios:
    """Makes scenarios from the training days, and from the last whole days that it has observed."""

    remembers = ("_seen_dates", "_seen_days", "_today", "_date", "_place", "_pool")

    def __init__(self, dates: np.ndarray, days: np.ndarray) -> None:
        """Take `days` as (days, batch, load and PV, steps a day), with their days of the year."""
        self._dates, self._days, self._steps_a_day = dates, days, days.shape[-1]
        self._seen_dates, self._seen_days = np.zeros(0, int), days[:0]  # Newest first.
        self._today = np.full(days.shape[1:], np.nan)
        self._date, self._place, self._pool = -1, 0, days[:0]

    def observe(self, date: int, place: int, powers: np.ndarray, count: int) -> None:
        """Record the (batch, load and PV) `powers` of the step before step `place` of the day."""
        if date != self._date:
            if place == 0:
                self._today[..., -1] = powers
            self._start_day(date, count)
        if place:
            self._today[..., place - 1] = powers
        self._place, self._latest = place, powers

    def _start_day(self, date: int, count: int) -> None:
        missing = np.isnan(self._today)
        if missing.mean() < 0.1:
            whole = np.where(missing, self._pool.mean(axis=0), self._today)
            self._seen_dates = np.append(self._date, self._seen_dates)[:REMEMBERED_DAYS]
            self._seen_days = np.concatenate([whole[None], self._seen_days])[:REMEMBERED_DAYS]
        self._date, self._today = date, np.full_like(self._today, np.nan)
        seen = self._seen_dates.tolist()
        # The coming dates are left out, since with a split in blocks they would be the real future.
        until = (self._dates - date) % _YEAR
        usable = np.flatnonzero(~np.isin(self._dates, seen) & (until > _UNUSED_DAYS))
        usable = usable if len(usable) or seen else np.argsort(until)[-1:]
        days = [*self._seen_days, *(self._days[i] for i in usable)]
        apart = (np.array([*seen, *self._dates[usable]]) - date) % _YEAR
        nearest = np.argsort(np.minimum(apart, _YEAR - apart), kind="stable")[:count]
        self._pool = np.stack([days[i] for i in nearest])
        # Scale them part of the way to the level of the last days, since weather and habits last.
        recent = self._seen_days[(date - self._seen_dates) % _YEAR <= _RECENT_DAYS]
        if len(recent):
            weights = _DECAY ** np.arange(len(recent))[:, None, None]
            level = (weights * np.mean(recent, axis=-1)).sum(axis=0)
            usual = self._pool.mean(axis=(0, -1)) + 1e-9
            ratio = (level + _PRIOR_DAYS * usual) / (weights.sum(axis=0) + _PRIOR_DAYS) / usual
            self._pool = self._pool * ratio[..., None]

    def usual_load(self, stream: int, quantile: float) -> float:
        return float(np.quantile(self._pool[:, stream, 0], quantile))

    def ahead(self, stream: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """Load and PV for the next steps, each (scenarios, steps)."""
        today, place = self._pool[:, stream].astype(float), self._place
        paths = np.concatenate([today, np.roll(today, 1, axis=0)], axis=-1)[
            ..., place : place + steps
        ]
        hours = np.arange(1, steps + 1) * 24 / self._steps_a_day
        surprise = self._latest[stream, 0] - today[:, 0, place - 1]
        load = np.maximum(paths[:, 0] + surprise[:, None] * np.exp(-hours / _LOAD_HOURS), 0)

        # Clouds take a share of the sun, so the last hours' PV scales the scenario's.
        recent = slice(max(place - self._steps_a_day // 12, 0), place)
        observed = self._today[stream, 1, recent]
        then = today[:, 1, recent][:, ~np.isnan(observed)].sum(axis=1)
        damping = today[:, 1].mean() * len(observed) / 2 + 1e-9
        ratio = (np.nansum(observed) + damping) / (then + damping)
        pv = paths[:, 1] * ratio[:, None] ** np.exp(-hours / _PV_HOURS)
        return load, np.minimum(pv, today[:, 1].max(axis=0).max())
