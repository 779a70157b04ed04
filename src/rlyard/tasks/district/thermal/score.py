"""The score of the 2023 CityLearn challenge. Lower is better."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rlyard.tasks.district.columns import SET_POINT
from rlyard.tasks.district.schema import District

COMFORT_BAND = 1.0  # °C either side of the set point.
WEIGHTS = {
    "discomfort": 0.30,
    "emission": 0.10,
    "ramping": 0.075,
    "load_factor": 0.075,
    "daily_peak": 0.075,
    "peak": 0.075,
    "outage_discomfort": 0.15,
    "unserved_energy": 0.15,
}


class Comfort(NamedTuple):
    """What an engine tells of whole buildings beside their net consumption. Energies are kWh."""

    temperature: np.ndarray
    outage: np.ndarray  # 1 or 0.
    expected: np.ndarray  # Heat, cold and electricity together.
    served: np.ndarray
    baseline: np.ndarray  # The net consumption with no storage and the recorded cooling.


class ComfortScorer:
    """Scores whole buildings as the 2023 challenge does. All arrays are (rows, buildings)."""

    def __init__(self, district: District) -> None:
        self.set_point = district.series(SET_POINT)
        self.occupied = district.series("occupant_count") > 0
        self.carbon = district.series("carbon_intensity")

    def is_uncomfortable(self, temperature: np.ndarray) -> np.ndarray:
        return self.occupied & (np.abs(temperature - self.set_point) > COMFORT_BAND)

    def score(self, net: np.ndarray, comfort: Comfort) -> dict[str, float | None]:
        """Return the score and its terms.

        A term that has no data, such as an outage's where there is none, is None and adds nothing.
        """
        uncomfortable, outage = self.is_uncomfortable(comfort.temperature), comfort.outage > 0
        ours, theirs = (np.maximum(self.carbon * each, 0) for each in (net, comfort.baseline))
        terms = {
            "discomfort": _mean_share(uncomfortable, self.occupied),
            "emission": _mean_share(ours, theirs),
        }
        costs, baseline = grid_costs(net.sum(axis=1)), grid_costs(comfort.baseline.sum(axis=1))
        terms |= {name: costs[name] / baseline[name] if baseline[name] else None for name in costs}
        terms["outage_discomfort"] = _mean_share(uncomfortable & outage, self.occupied & outage)
        unserved = comfort.expected - comfort.served
        terms["unserved_energy"] = _mean_share(unserved * outage, comfort.expected * outage)
        return terms | {"score": sum(WEIGHTS[name] * (terms[name] or 0) for name in WEIGHTS)}

    def by_row(self, net: np.ndarray, comfort: Comfort) -> np.ndarray:
        """Return what each row adds to the score. A period's term falls on its first row."""
        uncomfortable, outage = self.is_uncomfortable(comfort.temperature), comfort.outage > 0
        ours, theirs = (np.maximum(self.carbon * each, 0) for each in (net, comfort.baseline))
        unserved = comfort.expected - comfort.served
        terms = {
            "discomfort": _shares(uncomfortable, self.occupied),
            "emission": _shares(ours, theirs),
            "outage_discomfort": _shares(uncomfortable & outage, self.occupied & outage),
            "unserved_energy": _shares(unserved * outage, comfort.expected * outage),
        }
        costs, baseline = _grid_rows(net.sum(axis=1)), grid_costs(comfort.baseline.sum(axis=1))
        terms |= {name: costs[name] / baseline[name] for name in costs if baseline[name]}
        return np.sum([WEIGHTS[name] * rows for name, rows in terms.items()], axis=0)


def _grid_rows(district: np.ndarray) -> dict[str, np.ndarray]:
    """Return what each row adds to each of `grid_costs`."""
    load_factor, daily_peak, peak = np.zeros((3, len(district)))
    days = np.arange(0, len(district), 24)
    peaks = np.maximum.reduceat(district, days)
    means = np.add.reduceat(district, days) / np.diff(days, append=len(district))
    counted = peaks != 0
    load_factor[days[counted]] = (1 - means[counted] / peaks[counted]) / max(counted.sum(), 1)
    daily_peak[days] = peaks / len(days)
    years = np.arange(0, len(district), 8760)
    peak[years] = np.maximum.reduceat(district, years) / len(years)
    ramping = np.abs(np.diff(district, prepend=district[0]))
    return {"ramping": ramping, "load_factor": load_factor, "daily_peak": daily_peak, "peak": peak}


def _shares(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Return what each row adds to `_mean_share`."""
    wholes = whole.sum(axis=0)
    return (part[:, wholes > 0] / wholes[wholes > 0]).sum(axis=1) / max((wholes > 0).sum(), 1)


def grid_costs(district: np.ndarray) -> dict[str, float]:
    """Return the ramping, load factor and peaks of a district's net consumption, (rows,).

    Days and years are counted from row 0.
    """
    days, years = (np.arange(0, len(district), rows) for rows in (24, 8760))
    peaks = np.maximum.reduceat(district, days)
    means = np.add.reduceat(district, days) / np.diff(days, append=len(district))
    load_factors = means[peaks != 0] / peaks[peaks != 0]
    return {
        "ramping": float(np.abs(np.diff(district)).sum()),
        "load_factor": float(np.mean(1 - load_factors)) if len(load_factors) else 0.0,
        "daily_peak": float(peaks.mean()),
        "peak": float(np.maximum.reduceat(district, years).mean()),
    }


def _mean_share(part: np.ndarray, whole: np.ndarray) -> float | None:
    """Return the mean over buildings of `part` divided by `whole`, both summed over rows.

    A building whose `whole` is zero is left out. Returns None if every one is.
    """
    parts, wholes = part.sum(axis=0), whole.sum(axis=0)
    return float(np.mean(parts[wholes > 0] / wholes[wholes > 0])) if wholes.any() else None
