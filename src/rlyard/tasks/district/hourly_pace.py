"""Letting a controller that thinks in hours play a district whose rows are shorter."""

from __future__ import annotations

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

    remembers = ("_this_hour", "_rows_this_hour", "_hour", "_nets", "_rows", "_actions")

    def __init__(self, context: Context, delay: int, decide: Callable[[Reading], np.ndarray]):
        self._rows_an_hour = round(1 / context.hours_per_step)
        if not np.isclose(self._rows_an_hour * context.hours_per_step, 1):
            raise UnsupportedSpaceError("This controller needs a whole number of rows an hour.")
        # With a delay, the next hour's first row is controlled from this hour's last.
        self._deciding_row = self._rows_an_hour if delay else 1
        self._decide = decide
        streams = context.batch_size
        self._this_hour = np.zeros((self._deciding_row, len(Reading._fields), streams))
        self._rows_this_hour, self._hour = 0, np.zeros(streams)
        self._rows, self._nets = 0, np.zeros((self._rows_an_hour, streams))  # Oldest first.
        self._actions = np.zeros((streams, len(context.action_names)))

    def act(self, row: Reading) -> np.ndarray:
        if self._rows_an_hour == 1:
            return self._decide(row)
        if (row.hour.ravel() != self._hour).any():
            self._rows_this_hour, self._hour = 0, row.hour.flatten()
        if self._rows_this_hour < self._deciding_row:
            self._this_hour[self._rows_this_hour] = np.reshape(row, (len(row), -1))
        self._nets = np.vstack([self._nets[1:], row.net.ravel()])
        self._rows, self._rows_this_hour = self._rows + 1, self._rows_this_hour + 1
        if self._rows_this_hour == self._deciding_row:
            shape, rows = row.net.shape, self._rows_an_hour
            mean = Reading(*self._this_hour.mean(axis=0).reshape(-1, *shape))
            net = rows * self._nets[-self._rows :].mean(axis=0).reshape(shape)
            energies = {"load": rows * mean.load, "solar": rows * mean.solar, "net": net}
            self._actions = self._decide(mean._replace(charge=row.charge, **energies))
        return self._actions
