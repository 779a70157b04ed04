"""CSV files of actions, with a column for each building and a row for each step."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from rlyard.readers.tables import plain_name, read_table, write_table
from rlyard.system.errors import UserError
from rlyard.tasks.district.env import DistrictEnv


def _headers(env: DistrictEnv) -> dict[str, tuple[int, int]]:
    """Return the building and the action that each header of the file stands for.

    With several actions, a header is `building.action`.
    """
    layout = env.engine.actions
    return {
        building if len(layout.names) == 1 else f"{building}.{layout.names[column]}": (b, column)
        for b, building in enumerate(env.district.buildings)
        for column in layout.columns[b]
    }


def read_actions(path: Path, env: DistrictEnv) -> np.ndarray:
    """Read a file of actions as (steps, buildings, action).

    The file may have one more row, for the data's last. That row is ignored.
    """
    headers = _headers(env)
    plain = {plain_name(header) for header in headers}
    expected = f"the buildings' names ({', '.join(list(headers)[:3])}, ...)"
    table = read_table(path, lambda cell: plain_name(cell) in plain, expected)
    if len(table.rows) not in (env.steps, env.steps + 1):
        raise UserError(
            f"{path} has {len(table.rows)} rows of actions, but needs {env.steps}: one a step."
        )
    actions = np.zeros((env.steps, *env.engine.action_low.shape))
    for header, (b, column) in headers.items():
        matches = [i for i, cell in enumerate(table.header) if cell == header] or [
            i for i, cell in enumerate(table.header) if plain_name(cell) == plain_name(header)
        ]
        if len(matches) != 1:
            raise UserError(f"{path} needs one column named {header}, but has {len(matches)}.")
        values = table.numbers(matches[0])
        if (out_of_range := np.abs(values) > 1).any():
            row = int(out_of_range.argmax())
            raise UserError(
                f"{table.where(matches[0], row)}: {values[row]:g} is outside -1 to 1. "
                "An action is a share of the battery's size, not kWh."
            )
        actions[:, b, column] = values[: env.steps]
    return actions


def write_actions(path: Path, actions: np.ndarray, env: DistrictEnv) -> None:
    headers = _headers(env)
    buildings, columns = zip(*headers.values(), strict=True)
    write_table(path, list(headers), actions[:, buildings, columns].tolist())
