"""rlyard: environments in, trained controllers and an honest ranking of them out."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rlyard.tasks.interface import Policy

__all__ = ["load_policy"]


def load_policy(path: str | os.PathLike[str], device: str = "cpu") -> Policy:
    """Open a trained controller's folder."""
    from rlyard.agents.loading import load_policy as load

    return load(path, device)
