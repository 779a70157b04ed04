"""Reading D4RL's and d3rlpy's HDF5 files, with safety checks that also apply to Minari's."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from rlyard.data.episodes import Dataset
from rlyard.data.logs.arrays import OTHER_KEYS, dataset_from, side_by_side
from rlyard.data.logs.columns import recognised
from rlyard.readers.tables import natural_order
from rlyard.system.errors import UserError
from rlyard.system.limits import MAX_DEPTH, MAX_LOG_BYTES, check_size


@contextmanager
def checked_file(path: Path) -> Iterator[h5py.File]:
    """Open an HDF5 file, rejecting one that is too large unpacked or refers to other files."""
    links: list[tuple[str, object]] = []
    size = 0
    try:
        with h5py.File(path, "r") as file:
            file.visititems_links(lambda name, link: links.append((name, link)))
            for name, link in links:
                if name.count("/") >= MAX_DEPTH:
                    raise UserError(f"{path} is nested over {MAX_DEPTH} deep, which is the limit.")
                if not isinstance(link, h5py.HardLink):
                    raise UserError(f"{path}: {name} is a link. Save the array itself.")
                if isinstance(array := file[name], h5py.Dataset):
                    if array.external or array.is_virtual:
                        raise UserError(f"{path}: {name} is kept in another file. Save it here.")
                    size += math.prod(array.shape or ()) * array.dtype.itemsize
                    check_size(size, MAX_LOG_BYTES, f"{path}, unpacked,")
            yield file
    except UserError:
        raise
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise UserError(f"{path} is not a readable HDF5 file ({error}).") from None


def read_hdf5(path: Path) -> Dataset:
    """Read a file with an array for each column, or with such arrays for each episode."""
    with checked_file(path) as file:
        if "episode_0" in file and (path.parent / "metadata.json").exists():
            raise UserError(f"{path} is part of a Minari data set. Give the folder above data/.")
        if "num_episodes" in file and "rewards_0" in file:
            count = int(file["num_episodes"][()])
            stored: Any = [_d3rlpy_episode(file, number, path) for number in range(count)]
        else:
            stored = read_d4rl(file)
    return dataset_from(stored, str(path))


def read_d4rl(file: h5py.File) -> dict[str, Any] | list[dict[str, Any]]:
    """Return the file's columns or, if it has a group for each episode, each episode's columns."""
    columns = _columns_in(file)
    if "rewards" in recognised(columns):
        return columns
    items = (file[name] for name in sorted(file, key=natural_order))
    episodes = [_columns_in(each) for each in items if isinstance(each, h5py.Group)]
    return [each for each in episodes if each] or columns


def _columns_in(group: h5py.Group) -> dict[str, Any]:
    names = [*recognised(group).values(), *(key for key in OTHER_KEYS if key in group)]
    return {name: _content(group[name]) for name in names}


def _content(item: h5py.Group | h5py.Dataset) -> Any:
    if isinstance(item, h5py.Group):
        return {name: _content(inner) for name, inner in item.items()}
    return item[()]


def _d3rlpy_episode(file: h5py.File, number: int, path: Path) -> dict[str, Any]:
    """Read one episode of a d3rlpy 2 file.

    Its observations are named `observations_7` or, for a tuple, `observations_7_0` and so on.
    """
    episode = {key: file[f"{key}_{number}"][()] for key in ("actions", "rewards", "terminated")}
    if (key := f"observations_{number}") in file:
        return episode | {"observations": file[key][()]}
    names = itertools.takewhile(file.__contains__, (f"{key}_{n}" for n in itertools.count()))
    parts = [file[name][()] for name in names]
    return episode | {"observations": side_by_side(parts, f"{path}: {key}")}
