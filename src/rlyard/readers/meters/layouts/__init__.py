"""The layouts in which suppliers hand out readings. Each gives a file's channels."""

from __future__ import annotations

from pathlib import Path

from rlyard.readers.meters.channels import Channel, listing_in_errors, quoted, with_distinct_names
from rlyard.readers.meters.config import ReadingConfig
from rlyard.readers.meters.layouts import day_rows, green_button, nem12
from rlyard.readers.meters.layouts.blocks import open_tables
from rlyard.readers.meters.layouts.registers import channels_of
from rlyard.readers.meters.time_columns import row_times, time_columns
from rlyard.system.errors import UserError

FEWEST_ROWS = 24


class TooFewRowsError(UserError):
    """A file has a header, but too few readings under it."""


def open_channels(path: Path, config: ReadingConfig, fewest: int = FEWEST_ROWS) -> list[Channel]:
    if path.suffix.lower() == ".xml":
        return with_distinct_names(green_button.read(path))
    channels = []
    for table in open_tables(path, config):
        if nem12.is_first_record(table.header):
            channels += nem12.read(table)
            continue
        with listing_in_errors(table.header):
            if by_interval := day_rows.by_interval(table, config):
                channels += channels_of(*by_interval, (), config)
                continue
            if len(table.rows) < fewest:
                raise TooFewRowsError(f"{path} has only {len(table.rows)} rows of readings.")
            table = table.within_header()
            found = time_columns(table, config.time_column, config.key)
            channels += channels_of(table, row_times(table, found, config), found.columns, config)
    if not channels:
        raise UserError(f"{path} has no column of numbers.\nFound: {quoted(table.header)}.")
    return with_distinct_names(channels)
