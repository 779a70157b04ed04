"""What a stage's result comes from: its params, its inputs' DVC hashes and the git commit."""

from __future__ import annotations

import hashlib
import json
import os
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from rlyard.pipeline.graph import open_repo
from rlyard.tracking.relay import PIPELINE_RUN


def _flatten(value: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _flatten(item, f"{prefix}.{key}")
    else:
        yield prefix, value


@dataclass(frozen=True)
class Lineage:
    params: dict[str, Any]  # By dotted key.
    hashes: dict[str, str]  # By the path of each dependency, data and code alike.
    outputs: tuple[Path, ...] = ()

    @classmethod
    def of(cls, stage: str) -> Lineage:
        params: dict[str, Any] = {}
        hashes = {}
        with open_repo(Path.cwd()) as repo:
            found = repo.stage.get_target(stage)
            for dependency in found.deps:
                if hasattr(dependency, "read_params"):
                    for key, value in dependency.read_params().items():
                        params.update(_flatten(value, key))
                else:
                    hashes[dependency.def_path] = dependency.get_hash().value
        return cls(params, hashes, tuple(Path(output.def_path) for output in found.outs))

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
                for key, value in (dependency.hash_info.value or {}).items():
                    params.update(_flatten(value, key))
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
