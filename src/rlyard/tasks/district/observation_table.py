"""A fast engine's observations: recorded columns that all copies share, and simulated ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numba import njit

from rlyard.tasks.district.engine import Layout
from rlyard.tasks.district.schema import District


class ObservationTable:
    """Builds a fast engine's observations from recorded columns and simulated values.

    `simulated` names the values that `observe` is given, in order. `limit` may clip a recorded
    column.
    """

    def __init__(
        self,
        district: District,
        layout: Layout,
        simulated: Sequence[str],
        solar: np.ndarray,
        limit: Callable[[str, np.ndarray], np.ndarray] = lambda name, column: column,
    ) -> None:
        columns = [np.zeros(district.rows)]
        places: dict[object, int] = {}
        # Each observation's recorded column, or -1 - i if it is the simulated value i.
        self._sources = np.zeros((len(district.buildings), len(layout.names)), np.int64)
        for b, building in enumerate(district.buildings):
            for index in layout.columns[b]:
                name = layout.names[index]
                if name in simulated:
                    self._sources[b, index] = -1 - simulated.index(name)
                    continue
                own = name == "solar_generation"
                key = (name, b if own else district.file_of(building, name))
                if key not in places:
                    places[key] = len(columns)
                    column = solar[:, b] if own else district.column(building, name)
                    columns.append(limit(name, column))
                self._sources[b, index] = places[key]
        self._recorded = np.stack(columns, axis=1, dtype=np.float32)

    def observe(self, row: int, simulated: np.ndarray) -> np.ndarray:
        """Return a row's observations, (copies, buildings, observation).

        `simulated` has the simulated values, (value, copies, buildings).
        """
        return _observe(self._recorded[row], self._sources, simulated)


@njit(cache=True)
def _observe(row: np.ndarray, sources: np.ndarray, simulated: np.ndarray) -> np.ndarray:
    shared, copies = row[np.maximum(sources.ravel(), 0)], simulated.shape[1]
    observations = np.empty((copies, len(shared)), np.float32)
    for c in range(copies):
        for index in range(len(shared)):
            observations[c, index] = shared[index]
    for index, source in enumerate(sources.ravel()):
        if source < 0:
            values, b = simulated[-1 - source], index // sources.shape[1]
            for c in range(copies):
                observations[c, index] = values[c, b]
    return observations.reshape(copies, *sources.shape)
