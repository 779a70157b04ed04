"""The outputs of a stage that has nothing to do. dvc.yaml can't leave it out, so they are empty.

Such a stage's settings say `skip`. The runner then writes its outputs, and starts no process. Under
plain `dvc repro`, the entry point writes the same outputs and prints the reason.
"""

from __future__ import annotations

import shutil
from pathlib import Path

from rlyard.pipeline.dvc.definitions import StageDefinition
from rlyard.pipeline.dvc.hashes import md5_of
from rlyard.pipeline.lock_file import Entry, hashes_in

_NO_METRICS = b"{}\n"  # `dvc metrics show` takes an empty file for a damaged one.
# What DVC's cache must hold for any placeholder, by its hash there.
CACHED_OBJECTS = {md5_of(b""): b"", md5_of(_NO_METRICS): _NO_METRICS, f"{md5_of(b'[]')}.dir": b"[]"}


def write_placeholders(stage: StageDefinition) -> None:
    """Make each output an empty file if its name has a suffix, and otherwise an empty folder."""
    for name in stage.outs:
        path = Path(name)
        content = _NO_METRICS if name in stage.block.get("metrics", ()) else b""
        if path.is_symlink() or path.is_file():
            if path.suffix and path.is_file() and path.read_bytes() == content:
                continue  # A running stage may be watching it.
            path.unlink()
        elif path.is_dir() and (path.suffix or any(path.iterdir())):
            shutil.rmtree(path)
        (path.parent if path.suffix else path).mkdir(parents=True, exist_ok=True)
        if path.suffix:
            path.write_bytes(content)


def has_only_placeholders(entry: Entry) -> bool:
    """Return whether an entry of dvc.lock is that of a stage that had nothing to do."""
    outputs = hashes_in(entry, "outs")
    return bool(outputs) and all(md5 in CACHED_OBJECTS for md5 in outputs.values())
