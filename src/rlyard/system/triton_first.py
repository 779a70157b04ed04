"""Keeping Triton's LLVM apart from Mesa's."""

from __future__ import annotations

import importlib
from contextlib import suppress


def load_triton_first() -> None:
    """Import Triton, if it is installed, before anything that may load one of Mesa's renderers.

    Those make the symbols of their LLVM global. Triton, which torch's optimisers import, has an
    LLVM of its own, and crashes the process if it is loaded after that. MuJoCo loads a renderer,
    and so does RLlib, which imports dm-control wherever that is installed.
    """
    with suppress(ImportError):
        importlib.import_module("triton")
