"""The features of `history.py`, compiled for the CPU, where many small operations are slow.

A GPU and an exported policy use the torch version, and the tests hold the two to the same values.
Row r is counted from `BEHIND` rows before the first step.
"""

from __future__ import annotations

import numpy as np
from numba import njit

# These are here, since Numba's cache would not see a change to them in another file.
DAYS = 14
BEHIND = 24  # Rows before the present for which the usual value is worked out too.
HISTORY = 24 * DAYS + BEHIND + 1  # Rows that one step's features read, the present one included.
OWN_SIZE, SHARED_SIZE = 65, 29

# Spans of hours from now, over which a usual value is averaged.
SPANS = ((-1, -1), (0, 0), (1, 1), (2, 2), (3, 3), (4, 6), (7, 12), (13, 24))

_NOW = 24 * DAYS  # Where row 0 is in a series. Its earlier days are at 0, 24 and so on.
_SPANS = np.array(SPANS)
_compiled = njit(cache=True, error_model="numpy")
_inlined = njit(error_model="numpy", inline="always")


@_compiled
def features(
    load: np.ndarray,
    solar: np.ndarray,
    price: np.ndarray,
    carbon: np.ndarray,
    hour: np.ndarray,
    capacity: np.ndarray,
    unit: np.ndarray,
    recency: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the features of a `Stretch`: each building's own, and each district's shared.

    Their shapes are (steps, districts, buildings, own) and (steps, districts, shared).
    """
    (districts, buildings, rows), steps = load.shape, hour.shape[1]
    own = np.empty((steps, districts, buildings, OWN_SIZE + 1), np.float32)
    shared = np.empty((steps, districts, SHARED_SIZE), np.float32)
    scaled = np.empty((2, rows), np.float32)
    for d in range(districts):
        net = np.zeros(rows, np.float32)
        for b in range(buildings):
            for row in range(rows):
                scaled[0, row] = load[d, b, row] / unit[d, 0]
                scaled[1, row] = solar[d, b, row] / unit[d, 0]
                net[row] += (scaled[0, row] - scaled[1, row]) / buildings
            _own(scaled[0], scaled[1], recency, own[:, d, b])
            for step in range(steps):
                own[step, d, b, OWN_SIZE] = capacity[d, b] / unit[d, 0] / 6
        _shared(net, price[d], carbon[d], hour[d], recency, shared[:, d])
    return own, shared


@_compiled
def _own(load: np.ndarray, solar: np.ndarray, recency: np.ndarray, out: np.ndarray) -> None:
    rows = len(out) + BEHIND + 24
    quick, slow = _usual(load, recency[:, 0], rows), _usual(load, recency[:, 1], rows)
    usual = (quick, slow, _usual(solar, recency[:, 0], rows), _usual(solar, recency[:, 1], rows))
    clear_sky = np.empty(rows, np.float32)
    for r in range(rows):
        clear_sky[r] = _largest(solar[r + 24 * (DAYS - 10) : r + _NOW : 24])

    # Running totals over the rows, from which each mean of the last hours is one difference.
    totals, clearness = np.zeros((rows - 23, 7)), np.empty(rows - 24, np.float32)
    for r in range(rows - 24):
        now, surprise = load[_NOW + r], load[_NOW + r] - slow[r]
        clearness[r] = (solar[_NOW + r] + 0.02) / (clear_sky[r] + 0.02)
        terms = (
            abs(surprise),
            abs(now - load[_NOW + r - 24]),
            abs(now - load[_NOW + r - 168]),
            abs(now - load[_NOW + r - 1]),
            surprise,
            solar[_NOW + r] - clear_sky[r],
            min(abs(clearness[r] - clearness[max(r - 1, 0)]), np.float32(1)),
        )
        for column in range(7):
            totals[r + 1, column] = totals[r, column] + terms[column]

    work = np.empty((3, DAYS), np.float32)
    for step in range(len(out)):
        r, row = BEHIND + step, out[step]
        now = _NOW + r
        for lag in range(4):
            row[lag] = load[now - lag]
        row[4], row[5] = solar[now], solar[now - 1]
        for column, lag in enumerate((24, 168, 23, 167, 47, 335, 22)):
            row[6 + column] = load[now - lag]
        _analogues(load, r, slow[r + 1], recency[:, 1], work, row[13:20])
        for column, (term, hours) in enumerate(
            ((0, 24), (1, 24), (2, 24), (3, 24), (4, 6), (4, 24))
        ):
            row[20 + column] = (totals[r + 1, term] - totals[r + 1 - hours, term]) / hours
        clear = min(clearness[r], 1.5)
        row[26], row[27] = clear_sky[r], clear_sky[r + 1]
        row[28], row[29] = clear * clear_sky[r + 1], clear
        for column, (term, hours) in enumerate(((5, 4), (5, 24), (6, 4))):
            row[30 + column] = (totals[r + 1, term] - totals[r + 1 - hours, term]) / hours
        for number in range(4):
            _ahead(usual[number], r, row, 33 + number * len(_SPANS))


@_inlined
def _analogues(
    load: np.ndarray, r: int, usual: float, weights: np.ndarray, work: np.ndarray, out: np.ndarray
) -> None:
    """Write statistics of the load that followed this hour on earlier days into `out`.

    They are three order statistics of the last week, and averages weighted by each day's likeness
    to today.
    """
    nearest = np.float32(np.inf)
    for day in range(DAYS):
        then = r + 24 * day
        work[0, day] = abs(load[then] - load[_NOW + r])
        work[0, day] += 0.5 * abs(load[then - 1] - load[_NOW + r - 1])
        work[1, day], nearest = load[then + 1], min(nearest, work[0, day])
    total = analogue = distance = spread = scatter = 0.0
    for day in range(DAYS):
        work[2, day] = likeness = weights[day] * np.exp(np.float32(4) * (nearest - work[0, day]))
        total += likeness
        analogue += likeness * work[1, day]
        distance += likeness * work[0, day]
        scatter += weights[day] * abs(work[1, day] - usual)
    analogue /= total
    for day in range(DAYS):
        spread += work[2, day] * abs(work[1, day] - analogue)
    for done in range(6, 0, -1):  # Sort the last week, with no branches to mispredict.
        for day in range(DAYS - 7, DAYS - 7 + done):
            first, second = work[1, day], work[1, day + 1]
            work[1, day], work[1, day + 1] = min(first, second), max(first, second)
    out[0], out[1], out[2] = work[1, DAYS - 6], work[1, DAYS - 4], work[1, DAYS - 2]
    out[3], out[4], out[5], out[6] = analogue, spread / total, distance / total, scatter


@_compiled
def _shared(
    net: np.ndarray,
    price: np.ndarray,
    carbon: np.ndarray,
    hour: np.ndarray,
    recency: np.ndarray,
    out: np.ndarray,
) -> None:
    usual_carbon = _usual(carbon, recency[:, 0], len(out) + BEHIND + 24)
    for step in range(len(out)):
        r, row = BEHIND + step, out[step]
        now = _NOW + r
        row[0], row[1], row[2] = price[now], carbon[now], price[now - 167]
        row[3], row[4] = carbon[now] - carbon[now - 1], _largest(net[step : now + 1])
        row[5], row[6] = net[step : now + 1].sum() / HISTORY, _largest(net[now - 71 : now + 1])
        _ahead(price[_NOW - 24 :], r, row, 7)
        _ahead(usual_carbon, r, row, 7 + len(_SPANS))
        for harmonic in range(3):
            angle = hour[step] * (harmonic + 1) * np.pi / 12
            row[23 + harmonic], row[26 + harmonic] = np.sin(angle), np.cos(angle)


@_compiled
def _usual(values: np.ndarray, weights: np.ndarray, rows: int) -> np.ndarray:
    usual = np.zeros(rows, np.float32)
    for day in range(DAYS):
        weight, then = weights[day], values[24 * day :]
        for r in range(rows):
            usual[r] += weight * then[r]
    return usual


@_inlined
def _ahead(usual: np.ndarray, r: int, row: np.ndarray, column: int) -> None:
    for number in range(len(_SPANS)):
        first, last, total = _SPANS[number, 0], _SPANS[number, 1], np.float32(0)
        for lead in range(first, last + 1):
            total += usual[r + lead]
        row[column + number] = total / np.float32(last - first + 1)


@_inlined
def _largest(values: np.ndarray) -> float:
    largest = values[0]
    for index in range(1, len(values)):
        largest = max(largest, values[index])
    return largest
