"""Forcing a stage to run afresh: its mark, and the removal of what it would otherwise reuse."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlyard.pipeline.dvc.definitions import StageDefinition
from rlyard.pipeline.dvc.lineage import Lineage
from rlyard.pipeline.paths import FORCED, SCORES
from rlyard.pipeline.resuming import forget
from rlyard.system.errors import UserError


def mark_as_forced(root: Path, stages: Sequence[StageDefinition]) -> None:
    """Mark stages as stale. A mark stays until its stage starts, so no crash loses it."""
    if frozen := [stage.name for stage in stages if stage.is_frozen]:
        raise UserError(f"{frozen[0]} is frozen. Type `dvc unfreeze {frozen[0]}` first.")
    for stage in stages:
        (mark := root / FORCED / stage.name).parent.mkdir(parents=True, exist_ok=True)
        mark.touch()
        _forget_scores(root, stage.name)


def forget_earlier_work(root: Path, stage: str) -> None:
    """Delete the checkpoints and the kept scores that a forced stage would otherwise use."""
    forget(root, stage)
    _forget_scores(root, stage)


def _forget_scores(root: Path, stage: str) -> None:
    group, _, task = stage.partition("@")
    if group == "evaluate":
        shutil.rmtree(root / SCORES / task, ignore_errors=True)


def drop_from_run_cache(stage: Any) -> None:
    """Delete the results of a DVC stage for its present inputs. Those for other inputs stay."""
    from dvc.utils.serialize import ParseError, load_yaml

    inputs = Lineage.of_stage(stage)
    for file in Path(stage.repo.stage_cache.cache_dir).glob("*/*/*"):
        try:
            entry = load_yaml(file) if _may_hold(file, inputs) else {}
        except ParseError:
            continue  # DVC deletes a damaged entry when it meets one.
        if entry.get("cmd") == stage.cmd and not inputs.changes_to(Lineage.of_record(entry)):
            file.unlink()
            if not any(file.parent.iterdir()):
                file.parent.rmdir()  # DVC fails on an empty one.


def _may_hold(entry: Path, inputs: Lineage) -> bool:
    """Search an entry's text for the inputs' hashes, since parsing them all would take minutes."""
    content = entry.read_bytes()
    return all(md5.encode() in content for md5 in inputs.hashes.values())
