"""SIGKILL at seeded random moments, spread over all stages. Each next run must end as if unbroken.

    python benchmarks/faults.py FOLDER [--kills N] [--seed 0] [--preset smoke]

It runs `smoke` once, and then by default makes one kill in each stage and in each early play of a
controller. For each it takes away the outputs, starts `rlyard run`, and kills that at a random
share of the job's time: by turns all of its processes at once, and the first alone.

The next `rlyard run` must succeed and leave no MLflow run unfinished. The outputs must be the same
to the byte, but for timings and SavedModels' graphs.
"""

from __future__ import annotations

import argparse
import contextlib
import random
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle
from pathlib import Path

import psutil
from ruamel.yaml import YAML

from rlyard.pipeline.dvc.graph import stages_to_run
from rlyard.pipeline.paths import LOGS, SCORES
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.cores import usable_cores
from rlyard.system.files import files_in

RUN = [sys.executable, "-m", "rlyard", "run"]
TIMED = ("training.json", "collect.json", "leaderboard.json", "report.html")


def run(root: Path, *stages: str) -> str:
    done = subprocess.run([*RUN, *stages], cwd=root, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"The run failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def contents(root: Path, outputs: list[str]) -> dict[Path, bytes | None]:
    """Return each output file's bytes, or None where only its presence can be compared."""
    found = {}
    for file in (file for output in outputs for file in files_in(root / output)):
        varies = file.name in TIMED or file.suffix == ".pb"  # A graph has names that vary.
        found[file.relative_to(root)] = None if varies else file.read_bytes()
    return found


def kill_during(root: Path, stage: str, job: str, seconds: float, everything: bool) -> bool:
    """Kill a run during `job`, a stage or a play before it. Return whether it was still running."""
    (log := root / LOGS / f"{job}.log").unlink()
    with subprocess.Popen([*RUN, stage], cwd=root, stdout=subprocess.PIPE, text=True) as process:
        if job == stage:
            next(line for line in process.stdout or () if line.startswith(f"• {stage}"))
        while not log.exists() and process.poll() is None:
            time.sleep(0.05)
        time.sleep(seconds)
        first = psutil.Process(process.pid)
        family, going = [first, *first.children(recursive=True)], process.poll() is None
        for each in family if everything else family[:1]:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
    alive = psutil.wait_procs(family, timeout=30)[1]
    if left := [each.cmdline() for each in alive if each.status() != psutil.STATUS_ZOMBIE]:
        raise RuntimeError(f"Left behind: {left}")
    return going


def trial(unbroken: Path, number: int, job: str, moment: float) -> str:
    """Kill a run `moment` seconds into a job, resume it, and describe the outcome.

    If the job had already ended, the trial is repeated with an earlier moment.
    """
    root = shutil.copytree(unbroken, unbroken.with_name(f"kill-{number}"), symlinks=True)
    lock = YAML().load(root / "dvc.lock")
    stage = job if job in lock["stages"] else "evaluate@district"
    if stage != job:
        shutil.rmtree(root / SCORES)
    outputs = [out["path"] for out in lock["stages"].pop(stage)["outs"]]
    YAML().dump(lock, root / "dvc.lock")
    for path in (root / each for each in (*outputs, ".dvc/cache/runs")):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    if not kill_during(root, stage, job, moment, everything=number % 2 == 0):
        shutil.rmtree(root)
        return trial(unbroken, number, job, moment / 2) + ", at half that"
    resumed = "Going on from" in run(root, stage)
    with contextlib.closing(sqlite3.connect(root / "mlruns/mlflow.db")) as store:
        unfinished = store.execute("SELECT name FROM runs WHERE status = 'RUNNING'").fetchall()
    if unfinished or stages_to_run(root, [stage]):
        raise RuntimeError(f"It is stale, or MLflow has unfinished runs: {unfinished}")
    found, expected = contents(root, outputs), contents(unbroken, outputs)
    if wrong := {str(path) for path, _ in found.items() ^ expected.items()}:
        raise RuntimeError(f"These differ: {sorted(wrong)}")
    shutil.rmtree(root)
    return "right, from a checkpoint" if resumed else "right"


def kill_everywhere(arguments: argparse.Namespace) -> None:
    create_workspace(unbroken := arguments.folder.resolve() / "unbroken", arguments.preset)
    times = sorted(re.findall(r"✓ (\S+) \((\d+) s\)", run(unbroken, "-S", "compute.device=cpu")))
    rng = random.Random(arguments.seed)
    rng.shuffle(times)
    kills = arguments.kills or len(times)
    # Training stages get any second kills.
    times += [each for each in times if each[0].startswith("train_")]
    with ProcessPoolExecutor(usable_cores()) as pool:
        trials = []
        for number, (stage, seconds) in zip(range(kills), cycle(times)):
            moment = rng.uniform(0, 0.8 * float(seconds))
            name = f"{number:2} {stage} at {moment:.0f} of {seconds} s"
            trials.append((name, pool.submit(trial, unbroken, number, stage, moment)))
        for name, each in trials:
            print(f"{name}: {each.exception() or each.result()}", flush=True)
    wrong = sum(each.exception() is not None for _, each in trials)
    if not trials:
        sys.exit("The unbroken run showed no stage to kill.")
    if wrong:
        sys.exit(f"{wrong} went wrong. Their workspaces are kept in {arguments.folder}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kills", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--preset", default="smoke")
    kill_everywhere(parser.parse_args())


if __name__ == "__main__":
    main()
