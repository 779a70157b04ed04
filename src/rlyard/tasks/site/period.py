"""A site's data for some whole days, and its file."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from rlyard.system.durations import DAY
from rlyard.tasks.site.calendar import month_of


@dataclass(frozen=True)
class Period:
    """A site's data, with a row for each step. The days need not follow each other."""

    clock: np.ndarray  # The step's start on the local clock, in seconds since 1970.
    load: np.ndarray  # (time, homes), in kW.
    pv: np.ndarray  # (time, homes), in kW, before any curtailment.
    import_price: np.ndarray
    export_price: np.ndarray
    carbon: np.ndarray  # kg for a kWh. Zeros if it is not known.
    # (time, homes), in kW: what is both imported and exported within a step, with no battery.
    both_ways: np.ndarray | None = None

    @classmethod
    def read(cls, path: Path) -> Period:
        return cls(**load_file(path))

    def write(self, path: Path) -> None:
        path.write_bytes(save({n: np.ascontiguousarray(x) for n, x in self._arrays().items()}))

    def _arrays(self) -> dict[str, np.ndarray]:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: each for name, each in arrays.items() if each is not None}

    def __len__(self) -> int:
        return len(self.clock)

    def __getitem__(self, rows: np.ndarray | slice) -> Period:
        return Period(**{name: each[rows] for name, each in self._arrays().items()})

    @cached_property
    def day(self) -> np.ndarray:
        """Return each step's day, counted from 1970."""
        return self.clock // DAY

    @cached_property
    def day_starts(self) -> np.ndarray:
        """Return the first row of each day."""
        return np.flatnonzero(np.diff(self.day, prepend=-1))

    @property
    def days(self) -> np.ndarray:
        return self.day[self.day_starts]

    @cached_property
    def month(self) -> np.ndarray:
        return month_of(self.day)

    def rows_of(self, days: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(self.day, days))
