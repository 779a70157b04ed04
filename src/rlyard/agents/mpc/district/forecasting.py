"""Forecasts of load and PV that learn as the year goes, from nothing but what has been seen.

The 2022 weather forecasts are not used: on train and validation, that weather's changes from day to
day are unrelated to the PV's.
"""

from __future__ import annotations

import numpy as np

LEADS = 24
_WEEK = 7 * 24
_KEPT_A_DAY = 0.85  # The usual value's weight on the days before the last.
_REMEMBERED_A_DAY = 0.985  # The regressions' weight on those days.


class Forecaster:
    """Forecasts each series' next day as its usual value at each hour, plus a correction.

    The correction is a ridge regression, for each series and lead, on how far from usual the
    series is now, was an hour ago, was over the last day, and was a day and a week before the lead.
    """

    remembers = (
        *("_seen", "_week", "_usual", "_surprises"),
        *("_inputs", "_wanted", "_gram", "_moment", "_weights"),
    )

    def __init__(self, follows_sun: np.ndarray) -> None:
        count = len(follows_sun)
        self._follows_sun, self._seen = follows_sun[:, None], 0
        self._week = np.zeros((count, _WEEK))  # Oldest first.
        self._usual = np.zeros((count, LEADS))  # For the next 24 rows.
        self._surprises = np.zeros((count, LEADS))  # The last 24 rows' departures from usual.
        # Of the last two days' forecasts, by the row that they were made in:
        self._inputs = np.zeros((2 * LEADS, count, LEADS, 5))
        self._wanted = np.zeros((2 * LEADS, count, LEADS))
        self._gram, self._moment = np.zeros((count, LEADS, 5, 5)), np.zeros((count, LEADS, 5))
        self._weights = np.zeros((count, LEADS, 5))

    def observe(self, values: np.ndarray) -> np.ndarray:
        """Take in one row, (series,). Returns the forecast of the next 24, (series, LEADS)."""
        row, days = self._seen, self._seen // 24
        if row == 0:
            self._usual[:], self._week[:] = values[:, None], values[:, None]
        expected = self._usual[:, 0]
        share = (1 - _KEPT_A_DAY) / (1 - _KEPT_A_DAY ** (days + 1))
        usual = self._usual = _pushed(self._usual, expected + share * (values - expected))
        self._week = _pushed(self._week, values)
        surprises = self._surprises = _pushed(self._surprises, (values - expected) * (days > 0))

        # A cloud takes a share of the sun, so its effect grows and shrinks with the usual value.
        size = np.where(self._follows_sun, np.abs(usual), 1.0)
        level = size.mean(axis=1, keepdims=True) + 1e-9
        sun = (size + 0.3 * level) / (size[:, -1:] + 0.3 * level)
        inputs = self._inputs[row % (2 * LEADS)]
        inputs[..., 0], inputs[..., 1] = surprises[:, -1:] * sun, surprises[:, -2:-1] * sun
        inputs[..., 2] = surprises.mean(axis=1, keepdims=True) * size / level
        inputs[..., 3] = self._week[:, -LEADS:] - usual
        inputs[..., 4] = (self._week[:, :LEADS] - usual) * (days >= 7)
        if row >= LEADS:  # The forecast of a day ago can now be compared with what happened.
            self._wanted[(row - LEADS) % (2 * LEADS)] += self._week[:, -LEADS:]
        self._wanted[row % (2 * LEADS)] = -usual
        self._seen += 1
        if self._seen % LEADS == 0 and days:
            self._learn(slice(LEADS, None) if days % 2 == 0 else slice(LEADS))
        return np.maximum(usual + np.einsum("slk,slk->sl", inputs, self._weights), 0)

    def _learn(self, day: slice) -> None:
        inputs, wanted = self._inputs[day], self._wanted[day]
        self._gram = _REMEMBERED_A_DAY * self._gram + np.einsum("tsli,tslj->slij", inputs, inputs)
        self._moment = _REMEMBERED_A_DAY * self._moment + np.einsum("tsli,tsl->sli", inputs, wanted)
        ridge = 0.004 * np.einsum("slii->sl", self._gram) + 1e-9
        gram = self._gram + ridge[..., None, None] * np.eye(5)
        self._weights = np.linalg.solve(gram, self._moment[..., None])[..., 0]


def _pushed(rows: np.ndarray, newest: np.ndarray) -> np.ndarray:
    return np.concatenate([rows[:, 1:], newest[:, None]], axis=1)
