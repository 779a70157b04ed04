"""Unpickling NumPy arrays from users' files, without running anything else."""

from __future__ import annotations

import io
import pickle
from typing import Any

import numpy as np
from numpy._core import multiarray, numeric


def _plain_dtype(*arguments: Any) -> np.dtype:
    dtype = np.dtype(*arguments)
    if dtype.kind not in "biuf":  # Arrays of objects hold pointers, which a file could forge.
        raise pickle.UnpicklingError(f"it holds an array of {dtype}, not of numbers")
    return dtype


def _no_direct_arrays(*_: Any) -> None:
    raise pickle.UnpicklingError("it builds an array over raw memory")


def _empty_array(*_: Any) -> np.ndarray:
    """What NumPy's `_reconstruct` is always asked for; the pickle fills it in afterwards."""
    return np.empty(0, np.int8)


_ALLOWED: dict[str, Any] = {
    "numpy.dtype": _plain_dtype,
    "numpy.ndarray": _no_direct_arrays,
    "numpy._core.multiarray._reconstruct": _empty_array,
    "numpy._core.multiarray.scalar": multiarray.scalar,
    "numpy._core.numeric._frombuffer": numeric._frombuffer,  # type: ignore[attr-defined]
}


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        path = f"{module}.{name}".replace("numpy.core.", "numpy._core.")  # NumPy 1's name for it
        if path not in _ALLOWED:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not an array")
        return _ALLOWED[path]


def load_arrays(payload: bytes) -> Any:
    """Arrays of numbers and plain containers. Anything else raises `pickle.UnpicklingError`."""
    try:
        return _ArrayUnpickler(io.BytesIO(payload)).load()
    except pickle.UnpicklingError:
        raise
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise pickle.UnpicklingError(f"it is damaged: {error!r}") from None
