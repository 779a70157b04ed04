"""Running rlyard's commands in a workspace, and measuring what they cost."""

from __future__ import annotations

import os
import resource
import shutil
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from runs import for_this_code, once

from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.side_envs import side_python

BIN = Path(sys.executable).parent


class Measured(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float  # The peak of all its processes, sampled every five seconds.
    printed: str


def measure(root: Path, *command: str) -> Measured:
    """Run a command in a workspace. If it fails, so does the benchmark."""

    def cpu_seconds() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, started, memory = cpu_seconds(), time.perf_counter(), 0
    variables = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(command, cwd=root, env=variables, stdout=log, stderr=log)
        while True:
            try:
                code = process.wait(5)
                break
            except psutil.TimeoutExpired:
                memory = max(memory, sum(map(_resident, [process, *process.children(True)])))
        log.seek(0)
        printed = log.read()
    if code:
        sys.exit(f"{' '.join(command)} failed in {root}:\n{printed}")
    return Measured(time.perf_counter() - started, cpu_seconds() - before, memory / 1e9, printed)


def _resident(process: psutil.Process) -> int:
    try:
        return process.memory_full_info().pss  # Forks share most of their pages.
    except psutil.Error:
        return 0


def warm_up(folder: Path) -> None:
    """Do what a machine does only once: build side environments, fetch data and compile kernels."""
    for name in ("citylearn-2022", "citylearn-2023", "cyborg", "tf-agents"):
        side_python(name)
    whole_run(folder, "warm-up", "tiny", {})


def whole_run(
    folder: Path,
    name: str,
    preset: str | None,
    changes: Mapping[str, Any],
    follows: Path | None = None,
) -> tuple[Path, Measured]:
    """Run the pipeline in a new workspace, once for the present code. Return it, and the cost.

    A run that `follows` another starts from a copy of that workspace, and reuses its stages.
    """
    root = for_this_code(folder) / name

    def run() -> dict[str, Any]:
        shutil.rmtree(root, ignore_errors=True)  # The time of a resumed run would be too short.
        if follows:
            shutil.copytree(follows, root, symlinks=True)
        else:
            create_workspace(root, preset)
        ParamsEdit(root, dict(changes)).write()
        return measure(root, "rlyard", "run")._asdict()

    return root, Measured(**once(folder / f"{name}.json", run))
