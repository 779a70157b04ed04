"""The stored results of a learned red, as the report shows them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from rlyard.system.files import read_versioned

FORMAT_VERSION, RESULTS = 1, "results.json"
LEARNED = "learned"  # Its name among the reds.


def read_learned_red(folder: Path) -> dict[str, Any] | None:
    """Return any results, with the rows of the learned red and of the hardest script."""
    if not (folder / RESULTS).exists():
        return None
    results = read_versioned(folder / RESULTS, FORMAT_VERSION)
    rows = {row["name"]: row for row in results["reds"]}
    return results | {"learned": rows[LEARNED], "hardest": rows[results["hardest_script"]]}
