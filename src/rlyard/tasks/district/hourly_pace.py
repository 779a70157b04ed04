"""Letting a controller that thinks in hours play a district whose rows are shorter."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

import numpy as np

from rlyard.system.errors import UnsupportedSpaceError
from rlyard.tasks.district.observations import Reading
from rlyard.tasks.interface import Context


class HourlyPace:
    """Adds rows up into hours, asks `decide` once an hour, and holds its actions in between.

    An action is a rate, so a held action does what it would do in an hourly row. `delay` is that
    of the rules that the controller was made for.
    """

    def __init__(self, context: Context, delay: int, decide: Callable[[Reading], np.ndarray]):
        self._rows_an_hour = round(1 / context.hours_per_step)
        if not np.isclose(self._rows_an_hour * context.hours_per_step, 1):
            raise UnsupportedSpaceError("This controller needs a whole number of rows an hour.")
        # With a delay, the next hour's first row is controlled from this hour's last.
        self._deciding_row = self._rows_an_hour if delay else 1
        self._decide = decide
        self._this_hour: list[Reading] = []
        self._nets: deque[np.ndarray] = deque(maxlen=self._rows_an_hour)
        self._actions = np.zeros((context.batch_size, len(context.action_names)))

    def act(self, row: Reading) -> np.ndarray:
        if self._rows_an_hour == 1:
            return self._decide(row)
        if self._this_hour and (row.hour != self._this_hour[-1].hour).any():
            self._this_hour = []
        self._this_hour.append(row)
        self._nets.append(row.net)
        if len(self._this_hour) == self._deciding_row:
            mean, rows = Reading(*np.mean(self._this_hour, axis=0)), self._rows_an_hour
            net = rows * np.mean(self._nets, axis=0)
            energies = {"load": rows * mean.load, "solar": rows * mean.solar, "net": net}
            self._actions = self._decide(mean._replace(charge=row.charge, **energies))
        return self._actions
