"""A compiled version of `formulas.advance`, whose many small operations slow down play.

An exported policy uses the formulas themselves, and the tests hold the two to the same values.
"""

from __future__ import annotations

import numpy as np
from numba import njit

from rlyard.tasks.features.definition import OWN, SHARED

# These are here, since Numba's cache would not see a change to them in another file.
WEEK, RECENT_HOURS, PEAK_HOURS = 7, 4, 300
# The usual value is the mean of this many first days, and then a running mean at that rate.
USUAL_DAYS = 6
NAMES = OWN + SHARED  # The order in which `advance` works them out.
READS = ("hour", "load", "pv", "net", "charge", "temperature", "set_point")  # Fields of `Features`.
_COMFORT, _DISTRICT = NAMES.index("temperature_gap"), len(OWN)
_compiled = njit(cache=True, error_model="numpy")


def new_memory(shape: tuple[int, int], day: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the two zeroed arrays that the features remember between steps.

    The first holds, for each time of day, how often it was seen, the usual load, PV and set point,
    and a week of net loads. The second holds the recent surprise, the peak, the last temperature,
    and a flag that is 1 once a step has been seen.
    """
    return np.zeros((*shape, day, 4 + WEEK), np.float32), np.zeros((*shape, 4), np.float32)


@_compiled
def advance(
    table: np.ndarray, reads: np.ndarray, wanted: np.ndarray, by_time: np.ndarray, last: np.ndarray
) -> np.ndarray:
    """Return the observations with the `wanted` features appended, and update the memory in place.

    `table` has shape (districts, buildings, observation). `reads` has the column of each of
    `READS`.
    """
    districts, buildings, size = table.shape
    result = np.empty((districts, buildings, size + len(wanted)), np.float32)
    values, an_hour = np.zeros((buildings, len(NAMES))), by_time.shape[2] / 24
    for d in range(districts):
        shared = np.zeros(len(NAMES) - _DISTRICT)
        for b in range(buildings):
            seen, own = table[d, b], values[b]
            _own(seen, reads, by_time[d, b], last[d, b], own)
            net = seen[reads[1]] - seen[reads[2]]
            parts = (
                own[8],
                own[1],
                own[2],
                np.float64(net),
                0.0,
                np.float64(seen[reads[3]]),
                np.float64(seen[reads[4]]),
            )
            for column in range(len(shared)):
                shared[column] += parts[column] / buildings
        for b in range(buildings):
            last[d, b, 1] = shared[4] = max(
                last[d, b, 1] * (1 - 1 / (PEAK_HOURS * an_hour)), shared[3]
            )
            for column in range(size):
                result[d, b, column] = table[d, b, column]
            for column, name in enumerate(wanted):
                is_own = name < _DISTRICT
                result[d, b, size + column] = (
                    values[b, name] if is_own else shared[name - _DISTRICT]
                )
    return result


@_compiled
def _own(
    seen: np.ndarray, reads: np.ndarray, by_time: np.ndarray, last: np.ndarray, out: np.ndarray
) -> None:
    day, load, pv = len(by_time), seen[reads[1]], seen[reads[2]]
    an_hour, net = day / 24, load - pv
    now = int(np.floor(seen[reads[0]] * an_hour + 1e-3)) % day
    following = (now + 1) % day
    soon = later = sunniest = 0.0
    for ahead in range(day):
        time = (now + ahead) % day
        if by_time[time, 0] == 0:  # The present stands in for a time that has not been seen yet.
            by_time[time, 1], by_time[time, 2], by_time[time, 3] = load, pv, seen[reads[6]]
        usual = by_time[time, 1] - by_time[time, 2]
        soon += usual * (an_hour < ahead <= 6 * an_hour)
        later += usual * (6 * an_hour < ahead <= 12 * an_hour)
        sunniest = max(sunniest, by_time[time, 2]) if ahead else by_time[time, 2]

    present, coming = by_time[now], by_time[following]
    usual_next, surprise = coming[1] - coming[2], net - (present[1] - present[2])
    last[0] += (surprise - last[0]) / (RECENT_HOURS * an_hour)
    dim = 0.3 * sunniest + 1e-6
    clearness = min((pv + dim) / (present[2] + dim), 2.0)
    out[0], out[1], out[2], out[3] = (
        usual_next,
        soon / (5 * an_hour),
        later / (6 * an_hour),
        coming[2],
    )
    out[4] = coming[4] if coming[0] >= 1 else usual_next
    out[5] = coming[3 + WEEK] if coming[0] >= WEEK else usual_next
    out[6], out[7] = surprise, last[0]
    out[8] = coming[1] + (load - present[1]) / 2 - clearness * coming[2]
    temperature, set_point = seen[reads[5]], seen[reads[6]]
    out[_COMFORT], out[_COMFORT + 1] = temperature - set_point, (temperature - last[2]) * last[3]
    out[_COMFORT + 2] = coming[3] - set_point

    rate = 1 / min(present[0] + 1, USUAL_DAYS)
    for column, value in enumerate((load, pv, set_point)):
        present[1 + column] += rate * (value - present[1 + column])
    for column in range(3 + WEEK, 4, -1):
        present[column] = present[column - 1]
    present[0], present[4], last[2], last[3] = min(present[0] + 1, WEEK), net, temperature, 1
