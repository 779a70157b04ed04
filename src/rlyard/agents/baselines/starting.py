"""What the baselines take from a source. They all store one kind of network, and so can mix."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rlyard.system.errors import UserError

BASELINES = ("bc", "iql", "ppo", "sac")


def sizes_of(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that give a network the sizes and the inputs of a stored one."""
    widths, seen = stored["model"]["widths"], stored["interface"]
    columns = [*seen["plain_columns"], *(column for column, _ in seen["cyclic_columns"])]
    names = [seen["observation_names"][each] for each in columns if seen["observation_names"]]
    return {"width": widths[0], "layers": len(widths), "observations": names or None}


def check_has_no_memory(stored: Mapping[str, Any]) -> None:
    if stored.get("recurrent"):
        raise UserError("the policy is recurrent, so only ppo can start from it.")
