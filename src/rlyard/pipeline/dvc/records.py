"""Removing a wrong or forced stage's result from dvc.lock and DVC's run cache."""

from __future__ import annotations

import json
import os
import shutil
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rlyard.pipeline.dvc.changes import changed_params
from rlyard.pipeline.dvc.graph import open_repo
from rlyard.pipeline.dvc.lineage import Lineage
from rlyard.pipeline.paths import FORCED, SCORES
from rlyard.pipeline.resuming import forget
from rlyard.system.errors import UserError
from rlyard.system.files import read_json, write_text

# Set by the runner: a file in which the stage records the inputs that it started from.
USED_INPUTS = "RLYARD_USED_INPUTS"
_LOCK = "dvc.lock"
_one_at_a_time = threading.Lock()  # `open_repo` changes the folder of the whole process.


def note_used_inputs(lineage: Lineage) -> None:
    """In a stage: tell the runner, if there is one, which params and files the stage used."""
    if file := os.environ.get(USED_INPUTS):
        used = {"params": lineage.params, "hashes": lineage.hashes}
        write_text(Path(file), json.dumps(used, default=str))


def drop_if_misrecorded(root: Path, stage: str, used_inputs: Path) -> list[str]:
    """Drop the stage's record if DVC hashed other inputs than it used. Returns the differences."""
    from dvc.dvcfile import Lockfile

    used = Lineage(**read_json(used_inputs))
    with _one_at_a_time, open_repo(root) as repo:
        entry = Lockfile(repo, _LOCK).load()["stages"][stage]
        recorded = Lineage.of_record(entry)
        if changes := _differences(used, recorded):
            _drop(repo, stage, entry["cmd"], recorded)
    return changes


def request_rerun(root: Path, targets: Iterable[str]) -> None:
    """Mark stages or groups as stale. A mark stays until the stage starts, so no crash loses it."""
    with open_repo(root) as repo:
        names = set(targets)
        stages = [s for s in repo.index.stages if {s.addressing, _group(s)} & names]
        if frozen := [stage.addressing for stage in stages if stage.frozen]:
            raise UserError(f"{frozen[0]} is frozen. Type `dvc unfreeze {frozen[0]}` first.")
        for stage in stages:
            (root / FORCED).mkdir(parents=True, exist_ok=True)
            (root / FORCED / stage.addressing).touch()
            _forget_scores(root, stage.addressing)


def forget_earlier_work(root: Path, stage: str) -> None:
    """Delete the checkpoints and the kept scores that a forced stage would otherwise use."""
    forget(root, stage)
    _forget_scores(root, stage)


def _forget_scores(root: Path, stage: str) -> None:
    group, _, task = stage.partition("@")
    if group == "evaluate":
        shutil.rmtree(root / SCORES / task, ignore_errors=True)


def _group(stage: Any) -> str:
    return stage.addressing.partition("@")[0]


def drop_if_forced(root: Path, stage: str) -> None:
    """If the stage is marked for a rerun, delete its result and checkpoints for these inputs."""
    mark = root / FORCED / stage
    if mark.exists():
        with _one_at_a_time, open_repo(root) as repo:
            found = repo.stage.get_target(stage)
            _drop(repo, stage, found.cmd, Lineage.of_stage(found))
        forget(root, stage)
        mark.unlink()


def _differences(used: Lineage, recorded: Lineage) -> list[str]:
    paths = [path for path, md5 in recorded.hashes.items() if used.hashes.get(path) != md5]
    return [f"{path} was edited" for path in paths] + changed_params(used.params, recorded.params)


def _drop(repo: Any, stage: str, command: Any, inputs: Lineage) -> None:
    """Delete the stage's records for these inputs. Run-cache entries for other inputs are kept."""
    from dvc.utils.serialize import ParseError, load_yaml, modify_yaml

    for file in Path(repo.stage_cache.cache_dir).glob("*/*/*"):
        try:
            entry = load_yaml(file) if _may_hold(file, inputs) else {}
        except ParseError:
            continue  # DVC deletes a damaged entry when it meets one.
        if entry.get("cmd") == command and not _differences(inputs, Lineage.of_record(entry)):
            file.unlink()
            if not any(file.parent.iterdir()):
                file.parent.rmdir()  # DVC fails on an empty one.
    if Path(_LOCK).exists():
        with modify_yaml(_LOCK) as lock:
            lock.get("stages", {}).pop(stage, None)


def _may_hold(entry: Path, inputs: Lineage) -> bool:
    """A quick text search for the input hashes, since parsing a large run cache takes minutes."""
    content = entry.read_bytes()
    return all(md5.encode() in content for md5 in inputs.hashes.values())
