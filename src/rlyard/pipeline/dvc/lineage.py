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

from rlyard.pipeline.dvc.graph import open_repo
from rlyard.pipeline.params.settings_file import flatten
from rlyard.tracking.relay import PIPELINE_RUN

# An earlier dvc.yaml lists the whole of `compute`, but this key has no effect on a result.
_TIMEOUT = "compute.stage_timeout"


def _by_dotted_key(files: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    blocks = (block for values in files for block in values.items())
    pairs = (pair for key, value in blocks for pair in flatten(value, key))
    return {key: value for key, value in pairs if key != _TIMEOUT}


def current_params(stage: Any) -> dict[str, Any]:
    """The params that a DVC stage lists, as their files have them now."""
    return _by_dotted_key(each.read_params() for each in stage.deps if hasattr(each, "read_params"))


@dataclass(frozen=True)
class Lineage:
    params: dict[str, Any]  # By dotted key.
    hashes: dict[str, str]  # By the path of each dependency, data and code alike.
    outputs: tuple[Path, ...] = ()

    @classmethod
    def of(cls, stage: str) -> Lineage:
        with open_repo(Path.cwd()) as repo:
            return cls.of_stage(repo.stage.get_target(stage))

    @classmethod
    def of_stage(cls, stage: Any) -> Lineage:
        """The present inputs of a DVC stage, whose repository is open."""
        files = [each for each in stage.deps if not hasattr(each, "read_params")]
        hashes = {each.def_path: each.get_hash().value for each in files}
        return cls(current_params(stage), hashes, tuple(Path(out.def_path) for out in stage.outs))

    @classmethod
    def of_record(cls, entry: Mapping[str, Any]) -> Lineage:
        """The inputs in an entry of dvc.lock or of the run cache."""
        hashes = {each["path"]: each["md5"] for each in entry.get("deps", ()) if "md5" in each}
        return cls(_by_dotted_key(entry.get("params", {}).values()), hashes)

    @property
    def key(self) -> str:
        """Changes with any of the stage's params, data or code."""
        text = json.dumps([list(self.params.items()), self.hashes], default=str)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    @property
    def fingerprint(self) -> str:
        """Like `key`, but the same in whatever order dvc.lock has them."""
        text = json.dumps([self.params, self.hashes], default=str, sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def tags(self) -> dict[str, str]:
        tags = {f"dvc.hash.{path}": value for path, value in self.hashes.items()}
        if commit := _git("rev-parse", "HEAD"):
            edits = _git("status", "--porcelain", "--untracked-files=no", "--", ":!dvc.lock")
            tags |= {"mlflow.source.git.commit": commit, "git.dirty": str(bool(edits)).lower()}
        return tags


def recorded_stages() -> Iterator[tuple[str, Lineage, dict[str, str]]]:
    """Each stage that has run, as dvc.lock has it: its name, inputs and its outputs' hashes."""
    with open_repo(Path.cwd()) as repo:
        stages = list(repo.index.stages)
    for stage in stages:
        params: dict[str, Any] = {}
        hashes = {}
        for dependency in stage.deps:
            if hasattr(dependency, "read_params"):
                params |= _by_dotted_key([dependency.hash_info.value or {}])
            else:
                hashes[dependency.def_path] = dependency.hash_info.value
        if outputs := {out.def_path: out.hash_info.value for out in stage.outs if out.hash_info}:
            yield stage.addressing, Lineage(params, hashes), outputs


def _git(*arguments: str) -> str:
    done = subprocess.run(
        ["git", "--no-optional-locks", *arguments], capture_output=True, text=True
    )
    return "" if done.returncode else done.stdout.strip()


def pipeline_run() -> str:
    """A key that the stages of one `rlyard run`, or of one `dvc repro`, have in common."""
    if key := os.environ.get(PIPELINE_RUN):
        return key
    process = psutil.Process()
    if "DVC_STAGE" in os.environ:
        # DVC starts a stage through a shell, which may or may not have replaced itself with it.
        process, *above = process.parents()
        if above and "python" not in Path(process.exe()).name.lower():
            process = above[0]
    return f"{process.pid}-{process.create_time():.2f}"
