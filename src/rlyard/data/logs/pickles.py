"""The pickle of CityLearn's Decision Transformer projects: a list with a dict for each sequence."""

from __future__ import annotations

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from rlyard.data.episodes import Dataset
from rlyard.data.logs.steps import as_found, episodes_from, recognised
from rlyard.data.safe_pickle import load_arrays
from rlyard.system.errors import UserError
from rlyard.system.files import atomic_file

FIELDS = ("observations", "next_observations", "actions", "rewards", "terminals")


def read_pickle(path: Path) -> Dataset:
    try:
        stored = load_arrays(path.read_bytes())
    except pickle.UnpicklingError as error:
        raise UserError(
            f"{path} is refused, and nothing in it was run: {error}. "
            "It may hold only lists, dicts, text, numbers and NumPy arrays of numbers."
        ) from None
    sequences = [stored] if isinstance(stored, dict) else stored
    if not isinstance(sequences, list | tuple) or not all(isinstance(s, dict) for s in sequences):
        raise UserError(f"{path} must hold a list of dicts of {', '.join(FIELDS)}.")
    episodes = []
    for number, sequence in enumerate(sequences):
        keys = recognised(sequence)
        # One id for a whole sequence is a label, not a column.
        labels = [
            ours
            for ours in ("episode", "agent", "step")
            if ours in keys and not isinstance(sequence[keys[ours]], list | np.ndarray)
        ]
        columns = {ours: sequence[key] for ours, key in keys.items() if ours not in labels}
        episodes += episodes_from(columns, f"{path}, item {number}")
    return as_found(episodes, path)


class _PortablePickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Pickle arrays so that NumPy 1, which CityLearn needs, can load them.

        NumPy 2's default pickling names a module that NumPy 1 may lack.
        """
        if isinstance(value, np.ndarray):
            return np.empty, (0,), value.__reduce__()[2]
        return NotImplemented


def write_pickle(dataset: Dataset, path: Path) -> None:
    sequences = [
        {field: getattr(each, field)[: len(each)] for field in FIELDS} for each in dataset.episodes
    ]
    with atomic_file(path) as draft, draft.open("wb") as file:
        pickler = _PortablePickler(file, protocol=4)
        pickler.fast = True  # Or it would keep a copy of each array's bytes until the end.
        pickler.dump(sequences)
