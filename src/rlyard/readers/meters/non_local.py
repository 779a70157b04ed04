"""The times of a file whose format has a clock of its own."""

from __future__ import annotations

from rlyard.readers.meters.time_columns import RowTimes


class NonLocalTimes(RowTimes):
    """Times that have one offset from UTC all year, whatever the home's own clock shows."""
