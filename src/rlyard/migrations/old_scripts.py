"""Stopping a workspace's script that an earlier release made, before its imports can fail.

`import rlyard` calls this module, so it may use only the standard library.
"""

from __future__ import annotations

import json
import re
import traceback
from pathlib import Path

UPGRADE_IS_DUE = "This workspace is from an earlier release of rlyard. Type `rlyard upgrade` first."
# The text of every version of the files that `rlyard init` has made, by path and fingerprint,
# oldest first.
KNOWN_FILES = Path(__file__).with_name("workspace_files.json")


def is_old_script(text: str) -> bool:
    """Return whether a script holds a stage's body or the flow, as those of earlier releases do."""
    return bool(re.search(r"^[^#\n]*\brun_stage\(", text, re.MULTILINE))


def stop_old_script() -> None:
    """End the process with one line if an earlier release's script is importing rlyard."""
    for frame, _ in traceback.walk_stack(None):
        script = Path(frame.f_code.co_filename)
        if script.parent.name in ("stages", "flows") and _needs_upgrade(script):
            raise SystemExit(f"error: {UPGRADE_IS_DUE}")


def _needs_upgrade(script: Path) -> bool:
    """Return whether the upgrade replaces this script. It leaves the user's own ones alone."""
    return (
        script.is_file()
        and (script.parent.parent / "dvc.yaml").is_file()
        and is_old_script(script.read_text(encoding="utf-8", errors="replace"))
        and f"{script.parent.name}/{script.name}" in json.loads(KNOWN_FILES.read_bytes())
    )
