"""Reading what a policy `remembers` as plain arrays, and putting it back after a reset."""

from __future__ import annotations

import hashlib
import inspect
import json
import pickle
import sys
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from rlyard.system.errors import UserError
from rlyard.tasks.interface import Context


def _parts(value: Any) -> dict[str, Any] | None:
    """Return the remembered parts of a tuple or of an object, or None for a single value."""
    if isinstance(value, tuple):
        return {str(place): part for place, part in enumerate(value)}
    if hasattr(value, "remembers"):
        return {name: getattr(value, name) for name in value.remembers}
    return {} if hasattr(value, "act") else None


def _is_torch(value: Any, kind: str) -> bool:
    torch = sys.modules.get("torch")  # A rule's environment has none.
    return torch is not None and isinstance(value, getattr(torch, kind))


def _as_array(value: Any, path: str) -> np.ndarray:
    if _is_torch(value, "Tensor"):
        return value.detach().cpu().numpy()
    if _is_torch(value, "Generator"):
        return value.get_state().numpy()
    if isinstance(value, np.random.Generator):
        text = json.dumps(value.bit_generator.state, default=np.ndarray.tolist)
        return np.frombuffer(text.encode(), np.uint8)
    is_plain = isinstance(value, np.ndarray | np.generic | int | float)
    if not is_plain or np.asarray(value).dtype.kind not in "biuf":
        raise UserError(f"{path} is a {type(value).__name__}, which `remembers` can't name.")
    return np.asarray(value)


def _from_array(array: np.ndarray, initial: Any, path: str) -> Any:
    """Return an array as the kind of value that `initial` is, if it fits that value's shape."""
    if isinstance(initial, np.random.Generator):
        initial.bit_generator.state = json.loads(array.tobytes())
        return initial
    pairs = zip(array.shape, _as_array(initial, path).shape, strict=True)
    if any(wanted not in (0, found) for found, wanted in pairs):
        raise ValueError(f"{path} has shape {array.shape}")
    if _is_torch(initial, "Tensor"):
        return initial.new_tensor(array)
    if _is_torch(initial, "Generator"):
        return initial.set_state(initial.get_state().new_tensor(array))
    return array.copy() if isinstance(initial, np.ndarray) else array.item()


def read_memory(value: Any, path: str = "policy") -> dict[str, np.ndarray]:
    """Return all that a policy remembers, by the path of each attribute."""
    if (parts := _parts(value)) is None:
        return {path: _as_array(value, path)}
    found = (read_memory(part, f"{path}.{name}") for name, part in parts.items())
    return {key: array for each in found for key, array in each.items()}


def restore_memory(value: Any, memory: Mapping[str, np.ndarray], path: str = "policy") -> Any:
    """Give a policy that has just been reset the result of `read_memory`, and return the policy.

    Only the policy's own declarations are followed, so `memory` can't reach any other attribute.
    """
    if (parts := _parts(value)) is None:
        return _from_array(memory[path], value, path)
    restored = {key: restore_memory(part, memory, f"{path}.{key}") for key, part in parts.items()}
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(restored.values())
    for name, part in restored.items():
        if part is not parts[name]:
            setattr(value, name, part)
    return value


def undeclared_policies(value: Any) -> Iterator[Any]:
    """Yield the policy, or any that it wraps, if it doesn't say what it remembers."""
    if hasattr(value, "act") and not hasattr(value, "remembers"):
        yield value
    for part in (_parts(value) or {}).values():
        yield from undeclared_policies(part)


class _ContentPickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> int | None:
        is_code = inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value)
        return id(value) if is_code or isinstance(value, Context) else None


def attribute_hashes(policy: Any) -> dict[str, bytes]:
    """Return a hash of each attribute that can be pickled. The pickles are never stored or read."""
    hashes = {}
    for name, value in vars(policy).items():
        digest = hashlib.sha256()
        try:
            _ContentPickler(SimpleNamespace(write=digest.update)).dump(value)
        except (TypeError, pickle.PicklingError):  # Such as a lock, or another runtime's session.
            continue
        hashes[name] = digest.digest()
    return hashes
