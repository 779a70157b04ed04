"""What a stage's result comes from: its params, its inputs' DVC hashes and the git commit."""

from __future__ import annotations

import hashlib
import json
import os
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from rlyard.pipeline.dvc.changes import changed_params
from rlyard.pipeline.dvc.definitions import StageGraph, read_definition
from rlyard.pipeline.dvc.placeholders import has_only_placeholders
from rlyard.pipeline.dvc.repository import open_repo
from rlyard.pipeline.lock_file import LockFile, hashes_in
from rlyard.pipeline.params.settings_file import flatten
from rlyard.system.files import write_text
from rlyard.tracking.relay import PIPELINE_RUN

# The runner names a file in this, where the stage records the inputs that it started from.
USED_INPUTS = "RLYARD_USED_INPUTS"
# A stage may list the whole of `compute`, but this key has no effect on a result.
_TIMEOUT = "compute.stage_timeout"


def _by_dotted_key(files: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    blocks = (block for values in files for block in values.items())
    pairs = (pair for key, value in blocks for pair in flatten(value, key))
    return {key: value for key, value in pairs if key != _TIMEOUT}


def current_params(stage: Any) -> dict[str, Any]:
    """Return the params that a DVC stage lists, as their files have them now."""
    return _by_dotted_key(each.read_params() for each in stage.deps if hasattr(each, "read_params"))


@dataclass(frozen=True)
class Lineage:
    params: dict[str, Any]  # By dotted key.
    hashes: dict[str, str]  # By the path of each dependency, data and code alike.
    outputs: tuple[Path, ...] = ()

    @classmethod
    def of(cls, stage: str) -> Lineage:
        with open_repo(Path.cwd()) as repo:
            return cls.of_stage(read_definition(repo, stage).build(repo))

    @classmethod
    def of_stage(cls, stage: Any) -> Lineage:
        """Return the present inputs of a DVC stage, whose repository is open."""
        files = [each for each in stage.deps if not hasattr(each, "read_params")]
        hashes = {each.def_path: each.get_hash().value for each in files}
        return cls(current_params(stage), hashes, tuple(Path(out.def_path) for out in stage.outs))

    @classmethod
    def of_record(cls, entry: Mapping[str, Any]) -> Lineage:
        """Return the inputs in an entry of dvc.lock or of the run cache."""
        return cls(_by_dotted_key(entry.get("params", {}).values()), hashes_in(entry, "deps"))

    def changes_to(self, other: Lineage) -> list[str]:
        """Return a description of each input that differs in the other lineage."""
        paths = [path for path, md5 in other.hashes.items() if self.hashes.get(path) != md5]
        return [f"{path} was edited" for path in paths] + changed_params(self.params, other.params)

    @property
    def key(self) -> str:
        """Return a hash that changes with any of the stage's params, data or code."""
        text = json.dumps([list(self.params.items()), self.hashes], default=str)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    @property
    def fingerprint(self) -> str:
        """Return a hash like `key`, but independent of the order of the inputs in dvc.lock."""
        text = json.dumps([self.params, self.hashes], default=str, sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def tags(self) -> dict[str, str]:
        tags = {f"dvc.hash.{path}": value for path, value in self.hashes.items()}
        if commit := _git("rev-parse", "HEAD"):
            edits = _git("status", "--porcelain", "--untracked-files=no", "--", ":!dvc.lock")
            tags |= {"mlflow.source.git.commit": commit, "git.dirty": str(bool(edits)).lower()}
        return tags


def note_used_inputs(lineage: Lineage) -> None:
    """Tell the runner, if there is one, which params and files this stage used."""
    if file := os.environ.get(USED_INPUTS):
        used = {"params": lineage.params, "hashes": lineage.hashes}
        write_text(Path(file), json.dumps(used, default=str))


def recorded_stages() -> Iterator[tuple[str, Lineage, dict[str, str]]]:
    """Yield each stage that has done work: its name, its inputs and its outputs' hashes."""
    with open_repo(Path.cwd()) as repo:
        stages, entries = StageGraph(repo).stages, LockFile(Path()).entries
        elsewhere = [each.build(repo) for each in stages.values() if not each.block]
    for name in stages:
        entry = entries.get(name, {})
        if (outputs := hashes_in(entry, "outs")) and not has_only_placeholders(entry):
            yield name, Lineage.of_record(entry), outputs
    for stage in elsewhere:  # Such as the data that `dvc add` has stored.
        if outputs := {out.def_path: out.hash_info.value for out in stage.outs if out.hash_info}:
            yield stage.addressing, Lineage({}, {}), outputs


def _git(*arguments: str) -> str:
    done = subprocess.run(
        ["git", "--no-optional-locks", *arguments], capture_output=True, text=True
    )
    return "" if done.returncode else done.stdout.strip()


def pipeline_run() -> str:
    """Return a key that the stages of one `rlyard run`, or of one `dvc repro`, have in common."""
    if key := os.environ.get(PIPELINE_RUN):
        return key
    process = psutil.Process()
    if "DVC_STAGE" in os.environ:
        # DVC starts a stage through a shell, which may or may not have replaced itself with it.
        process, *above = process.parents()
        if above and "python" not in Path(process.exe()).name.lower():
            process = above[0]
    return f"{process.pid}-{process.create_time():.2f}"
