"""rlyard: environments in, trained controllers and an honest ranking of them out.

The public API is `train`, `evaluate`, `make_env`, `load_policy` and `load_dataset`. Each is
imported when it is first used, so that `import rlyard` is instant.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from rlyard.migrations.old_scripts import stop_old_script as _stop_old_script

if TYPE_CHECKING:
    from rlyard.api.datasets import load_dataset
    from rlyard.api.environments import make_env
    from rlyard.api.evaluation import evaluate
    from rlyard.api.policy import load_policy
    from rlyard.api.training import train

__all__ = ["evaluate", "load_dataset", "load_policy", "make_env", "train"]

_MODULES = {
    "evaluate": "evaluation",
    "load_dataset": "datasets",
    "load_policy": "policy",
    "make_env": "environments",
    "train": "training",
}

_stop_old_script()

if not TYPE_CHECKING:  # A type checker would otherwise accept any name.

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'rlyard' has no attribute {name!r}")
        return getattr(importlib.import_module(f"rlyard.api.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})
