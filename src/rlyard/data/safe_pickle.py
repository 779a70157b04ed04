"""Unpickling NumPy arrays from users' files, without running anything else."""

from __future__ import annotations

import collections
import io
import math
import pickle
import pickletools
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rlyard.system.limits import MAX_DEPTH, MAX_LOG_BYTES

# The largest allowed ratio of unpickled size to file size. Shared references can inflate it.
_MAX_GROWTH = 64
_FILLING = {"APPEND", "APPENDS", "SETITEM", "SETITEMS", "ADDITEMS", "BUILD"}
_PLAIN_DTYPE_STATE = (None, None, None, -1, -1, 0)


def _plain_dtype(*arguments: Any) -> np.dtype:
    dtype = np.dtype(*arguments)
    if dtype.kind not in "biuf":  # Arrays of objects hold pointers, which a file could forge.
        raise pickle.UnpicklingError(f"it holds an array of {dtype}, not of numbers")
    return dtype


def _no_direct_arrays(*_: Any) -> None:
    raise pickle.UnpicklingError("it builds an array over raw memory")


def _empty_array(*_: Any) -> np.ndarray:
    """Return an empty array for the pickle to fill, in place of NumPy's `_reconstruct`."""
    return np.empty(0, np.int8)


def _from_buffer(
    buffer: Any, dtype: Any, shape: Any, order: Any, axis_order: Any = None
) -> np.ndarray:
    if not isinstance(buffer, bytes | bytearray | memoryview):  # An array's memory can be freed.
        _no_direct_arrays()
    array = np.frombuffer(buffer, _plain_dtype(dtype))
    if order == "K" and axis_order is not None:
        return array.reshape(shape).transpose(axis_order)
    return array.reshape(shape, order=order)


def _scalar(dtype: Any, content: Any) -> Any:
    raw = content.encode("latin1") if isinstance(content, str) else content  # Python 2's bytes.
    return _from_buffer(raw, dtype, (), "C")[()]


_ALLOWED: dict[str, Any] = {
    "numpy.dtype": _plain_dtype,
    "numpy.ndarray": _no_direct_arrays,
    "numpy.empty": _empty_array,
    "numpy._core.multiarray._reconstruct": _empty_array,
    "numpy._core.multiarray.scalar": _scalar,
    "numpy._core.numeric._frombuffer": _from_buffer,
    "collections.OrderedDict": collections.OrderedDict,
    "collections.deque": lambda items=(), most=None: list(items),  # Many replay buffers are one.
    "_codecs.encode": lambda text, _: str.encode(text, "latin1"),  # Bytes, under protocol 2.
}


class _ArrayUnpickler(pickle._Unpickler):
    """This unpickles only arrays and plain containers.

    It extends the pure-Python unpickler, since only that one lets us inspect an object's state.
    """

    stack: list[Any]

    def find_class(self, module: str, name: str) -> Any:
        path = f"{module}.{name}".replace("numpy.core.", "numpy._core.")  # NumPy 1's name for it
        if path not in _ALLOWED:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not an array")
        return _ALLOWED[path]

    def _build(self) -> None:
        state, target = self.stack.pop(), self.stack[-1]
        # A dtype's state can give it fields, or say that it holds pointers.
        is_dtype = isinstance(target, np.dtype) and state[2:] == _PLAIN_DTYPE_STATE
        if not (is_dtype or type(target) is np.ndarray):
            raise pickle.UnpicklingError("it sets the state of something other than an array")
        target.__setstate__(state)

    dispatch: ClassVar[Any] = pickle._Unpickler.dispatch | {pickle.BUILD[0]: _build}


class _ObjectType:
    """This replaces NumPy's object dtype, so that no array of pointers is ever made."""


class _ListUnpickler(_ArrayUnpickler):
    """This unpickler also reads arrays of objects, as nested lists of allowed values."""

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self._any_dtype if found is _plain_dtype else found

    @staticmethod
    def _any_dtype(code: Any, *options: Any) -> Any:
        return _ObjectType() if code in ("O8", "O4") else _plain_dtype(code, *options)

    def _build(self) -> None:
        target, state = self.stack[-2:]
        if isinstance(target, _ObjectType):
            self.stack.pop()
        elif type(target) is np.ndarray and isinstance(state[2], _ObjectType):
            _, shape, _, _, items = self.stack.pop()
            if not isinstance(items, list) or len(items) != math.prod(shape):
                raise pickle.UnpicklingError("an array of objects doesn't fill its shape")
            for size in reversed(shape[1:]):
                items = [items[start : start + size] for start in range(0, len(items), size)]
            self.stack[-1] = items if shape else items[0]
        else:
            super()._build()

    dispatch: ClassVar[Any] = pickle._Unpickler.dispatch | {pickle.BUILD[0]: _build}


@dataclass(slots=True)
class _Extent:
    size: int  # Bytes, with each shared part counted as often as it is referred to.
    depth: int = 0
    shared: bool = False


def _measure(payload: bytes) -> None:
    """Check the unpickled size and depth from the opcodes alone, without building any object.

    A few hundred bytes of pickle can expand to terabytes.
    """
    most = min(_MAX_GROWTH * len(payload) + (1 << 20), MAX_LOG_BYTES)
    stack: list[_Extent] = []
    marks: list[int] = []
    memo: dict[int, _Extent] = {}
    for opcode, argument, _ in pickletools.genops(payload):
        name, before = opcode.name, opcode.stack_before
        if name == "MARK":
            marks.append(len(stack))
        elif name == "MEMOIZE" or name.endswith("PUT"):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif name == "DUP" or name.endswith("GET"):
            stack.append(stack[-1] if argument is None else memo[argument])
            stack[-1].shared = True
        elif not before:
            length = len(argument) if isinstance(argument, str | bytes | bytearray) else 0
            stack.extend(_Extent(8 + length) for _ in opcode.stack_after)
        else:
            marked = pickletools.markobject in before
            first = marks.pop() - (name in _FILLING) if marked else len(stack) - len(before)
            parts = stack[first:]
            del stack[first:]
            whole = parts.pop(0) if name in _FILLING else _Extent(8)
            if whole.shared:
                raise pickle.UnpicklingError("it holds a container that holds itself")
            whole.size += sum(part.size for part in parts)
            whole.depth = max(whole.depth, 1 + max((part.depth for part in parts), default=0))
            if whole.depth > MAX_DEPTH:
                raise pickle.UnpicklingError(f"it is nested over {MAX_DEPTH} deep, the limit")
            if whole.size > most:
                raise pickle.UnpicklingError(f"it unfolds to over {most:,} bytes, the limit")
            stack.extend(whole for _ in opcode.stack_after)


def load_arrays(payload: bytes, objects_as_lists: bool = False) -> Any:
    """Unpickle arrays of numbers and plain containers.

    Anything else raises `pickle.UnpicklingError`.
    """
    try:
        _measure(payload)
        unpickler = _ListUnpickler if objects_as_lists else _ArrayUnpickler
        return unpickler(io.BytesIO(payload), encoding="latin1").load()
    except pickle.UnpicklingError:
        raise
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise pickle.UnpicklingError(f"it is damaged: {str(error)[:200]}") from None
