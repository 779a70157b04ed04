"""Reading pickled logs, and writing the pickle of CityLearn's Decision Transformer projects."""

from __future__ import annotations

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from rlyard.data.episodes import Dataset
from rlyard.data.logs.arrays import dataset_from
from rlyard.data.safe_pickle import load_arrays
from rlyard.system.errors import UserError
from rlyard.system.files import atomic_file

FIELDS = ("observations", "next_observations", "actions", "rewards", "terminals")


def unpickled(payload: bytes, where: str) -> Any:
    """Return a user's pickled arrays and containers. An array of objects comes back as lists."""
    try:
        return load_arrays(payload, objects_as_lists=True)
    except pickle.UnpicklingError as error:
        raise UserError(
            f"{where} is refused, and nothing in it was run: {error}. "
            "It may hold only lists, dicts, text, numbers and NumPy arrays of numbers."
        ) from None


def read_pickle(path: Path) -> Dataset:
    return dataset_from(unpickled(path.read_bytes(), str(path)), str(path))


class _PortablePickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Pickle arrays so that NumPy 1, which CityLearn needs, can load them.

        NumPy 2's default pickling names a module that NumPy 1 may lack.
        """
        if isinstance(value, np.ndarray):
            return np.empty, (0,), value.__reduce__()[2]
        return NotImplemented


def write_pickle(dataset: Dataset, path: Path) -> None:
    """Write a dict for each episode. One that lacks its last observation has no next ones."""
    dataset.check_whole_episodes("This pickle", "use `rlyard data import`")
    sequences = [
        {
            field: getattr(each, field)[: len(each)]
            for field in FIELDS
            if field != "next_observations" or each.has_last_observation
        }
        for each in dataset.episodes
    ]
    with atomic_file(path) as draft, draft.open("wb") as file:
        pickler = _PortablePickler(file, protocol=4)
        pickler.fast = True  # Otherwise it keeps a copy of each array's bytes until the end.
        pickler.dump(sequences)
