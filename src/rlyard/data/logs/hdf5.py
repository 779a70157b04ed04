"""HDF5 files: D4RL's, with an array for each column, and the checks that Minari's need too."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from rlyard.data.episodes import Dataset
from rlyard.data.logs.steps import as_found, episodes_from, recognised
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
                        raise UserError(f"{path}: {name} is kept in another file. Save it in this.")
                    size += math.prod(array.shape or ()) * array.dtype.itemsize
                    check_size(size, MAX_LOG_BYTES, f"{path}, unpacked,")
            yield file
    except UserError:
        raise
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise UserError(f"{path} is not a readable HDF5 file ({error}).") from None


def read_d4rl(path: Path) -> Dataset:
    with checked_file(path) as file:
        arrays = [name for name in file if isinstance(file[name], h5py.Dataset)]
        if "episode_0" in file and not arrays:
            raise UserError(f"{path} is part of a Minari data set. Give the folder above data/.")
        columns = {ours: file[key][()] for ours, key in recognised(arrays).items()}
    return as_found(episodes_from(columns, str(path)), path)
