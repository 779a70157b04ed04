"""NumPy's .npz and .npy files. Arrays of objects in them pass the same allow-list as pickles."""

from __future__ import annotations

import math
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from rlyard.data.episodes import Dataset
from rlyard.data.logs.arrays import OTHER_KEYS, dataset_from
from rlyard.data.logs.columns import recognised
from rlyard.data.logs.pickles import unpickled
from rlyard.system.errors import UserError
from rlyard.system.limits import MAX_LOG_BYTES, check_archive

_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error)


def read_numpy(path: Path) -> Dataset:
    try:
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                stored = _read_array(file, path.stat().st_size, str(path))
        else:
            stored = _read_archive(path)
    except UserError:
        raise
    except _DAMAGE as error:
        raise UserError(f"{path} is not a readable NumPy file ({str(error)[:200]}).") from None
    return dataset_from(stored, str(path))


def _read_archive(path: Path) -> Any:
    """Return the arrays that we use, by name. Others, such as `infos`, are never opened."""
    with zipfile.ZipFile(path) as archive:
        check_archive(archive, MAX_LOG_BYTES, path)
        members = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}
        names = [*recognised(members).values(), *(key for key in OTHER_KEYS if key in members)]
        holds_one_container = len(members) == 1 and not names
        arrays = {}
        for name in members if holds_one_container else names:
            with archive.open(members[name]) as file:
                arrays[name] = _read_array(file, members[name].file_size, f"{path}: {name}")
    return arrays.popitem()[1] if holds_one_container else arrays


def _read_array(file: IO[bytes], size: int, where: str) -> Any:
    """Return an array of numbers as it is, records as a dict, and objects as lists."""
    is_first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        return unpickled(file.read(), where)
    if math.prod(shape) * dtype.itemsize > size:
        raise ValueError("it is cut off")
    file.seek(0)
    array = npy.read_array(file, allow_pickle=False)
    return {name: np.array(array[name]) for name in dtype.names} if dtype.names else array
