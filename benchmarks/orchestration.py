"""What the default run spends on start-up and orchestration, and what a run with no work costs.

    python benchmarks/orchestration.py DIR [--against OTHER/bin/rlyard]

It makes two workspaces in DIR, or uses the times that an earlier call left there. One runs the
default pipeline. The other runs the same stages with next to nothing to do, so all that its stages
use counts as start-up: Python, imports, Ray, TensorFlow, CityLearn. Orchestration is the CPU time
of the default run outside its stages and early plays: Prefect, DVC, MLflow, the supervisors, and
the warm servers with their imports. Side environments are built first. With `--against`, another
installation makes the default run too, and the times and the scores are compared.
"""

from __future__ import annotations

import argparse
import os
import re
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil

from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.paths import LOGS
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.files import read_json, write_json
from rlyard.system.side_envs import side_python

LARGEST_SHARE, LARGEST_RATIO, LARGEST_SHARE_OF_OTHER = 0.12, 2, 0.85
METRICS = "reports/metrics.json"
BIN = Path(sys.executable).parent
NEXT_TO_NOTHING = {
    "district.days": 2,
    "tune_rules.generations": 1,
    "train_apg.updates": 1,
    "train_dt.updates": 1,
    "train_world_model.pretrain": 1,
    "train_world_model.steps": 0,
    "train_mbmpo.iterations": 1,
    "train_mbmpo.steps": 0,
    "train_mbmpo.ensemble.max_updates": 1,
    "train_mbmpo.meta_steps": 1,
    "train_marl.district.iterations": 1,
    "train_marl.district.steps": 2,
    "train_marl.netdefence.rounds": 1,
    "train_marl.netdefence.games": 4,
    "cross_play.episodes": 2,
}


def measure(root: Path, *command: str) -> dict[str, float]:
    """Run a command, and return its seconds, its CPU seconds and its peak memory in GB."""

    def cpu_seconds() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, started, memory = cpu_seconds(), time.perf_counter(), 0
    folder = Path(command[0]).parent if os.sep in command[0] else BIN
    variables = os.environ | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
    with (root.parent / f"{root.name}.log").open("a") as log:
        process = psutil.Popen(command, cwd=root, env=variables, stdout=log, stderr=log)
        while True:
            try:
                code = process.wait(5)
                break
            except psutil.TimeoutExpired:
                memory = max(memory, sum(map(resident, [process, *process.children(True)])))
    if code:
        sys.exit(f"{' '.join(command)} failed. See {log.name}.")
    seconds = time.perf_counter() - started
    return {"seconds": seconds, "cpu": cpu_seconds() - before, "gigabytes": memory / 1e9}


def resident(process: psutil.Process) -> int:
    try:
        return process.memory_full_info().pss  # Forks share most of their pages.
    except psutil.Error:
        return 0


def cpu_seconds_of_play(log: Path) -> float:
    if not (stated := re.search(r"^CPU seconds: ([\d.]+)$", log.read_text(), re.MULTILINE)):
        sys.exit(f"A controller's early play failed. See {log}.")
    return float(stated[1])


def whole_run(root: Path, changes: dict[str, object]) -> dict[str, float]:
    if not (record := root.with_suffix(".json")).exists():
        create_workspace(root)
        ParamsEdit(root, changes).write()
        measured = measure(root, "rlyard", "run")
        write_json(record, measured | {"in_stages": sum(cpu_seconds_by_job(root).values())})
    return read_json(record)


def cpu_seconds_by_job(root: Path) -> dict[str, float]:
    files, plays = (root / LOGS).glob("*/usage.json"), (root / LOGS).glob("play*.log")
    stages = {file.parent.name: read_json(file)["cpu_seconds"] for file in files}
    return stages | {log.stem: cpu_seconds_of_play(log) for log in plays}


def is_quicker_and_scores_the_same(ours: Path, seconds: float, other: Path) -> bool:
    """Make the default run with the `other` command, and print how ours compares."""
    root = ours.with_name("other")
    if not (record := root.with_suffix(".json")).exists():
        subprocess.run([other, "init", root], check=True, capture_output=True)
        write_json(record, measure(root, str(other), "run"))
    share = seconds / read_json(record)["seconds"]
    is_same = read_json(ours / METRICS) == read_json(root / METRICS)
    print(f"It takes {share:.2f} of the other's time. The scores are the same: {is_same}.")
    return share <= LARGEST_SHARE_OF_OTHER and is_same


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--against", type=Path, help="the `rlyard` command of another installation")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    for name in ("citylearn-2022", "tf-agents"):
        side_python(name)
    real, empty = whole_run(folder / "default", {}), whole_run(folder / "empty", NEXT_TO_NOTHING)
    commands = (("rlyard", "run"), ("dvc", "repro"))
    rounds = [[measure(folder / "default", *c)["seconds"] for c in commands] for _ in range(3)]
    ours, dvc = map(statistics.median, zip(*rounds, strict=True))
    probe = [sys.executable, "-X", "importtime", BIN / "rlyard", "--help"]
    imported = subprocess.run(probe, capture_output=True, text=True, check=True).stderr.split()
    heavy = sorted({"torch", "mlflow", "prefect", "ray"} & set(imported))

    parts = {"Start-up": empty["in_stages"], "Orchestration": real["cpu"] - real["in_stages"]}
    share = sum(parts.values()) / real["cpu"]
    print("| Of the default run | CPU seconds | Share |\n|---|---|---|")
    for name, seconds in (parts | {"Both": sum(parts.values()), "All": real["cpu"]}).items():
        print(f"| {name} | {seconds:,.0f} | {seconds / real['cpu']:.1%} |")
    print(f"\nThe default run: {real['seconds']:.0f} s and {real['gigabytes']:.1f} GB.")
    print(f"It keeps {real['cpu'] / real['seconds']:.2f} cores busy.")
    print(f"With next to nothing to do: {empty['seconds']:.0f} s.")
    print(f"Up to date: rlyard run {ours:.1f} s, dvc repro {dvc:.1f} s.")
    print(f"rlyard --help imports: {', '.join(heavy) or 'none of torch, MLflow, Prefect and Ray'}.")
    jobs = sorted(cpu_seconds_by_job(folder / "empty").items(), key=lambda pair: -pair[1])
    print(f"Start-up by job: {', '.join(f'{name} {seconds:.1f}' for name, seconds in jobs)}.")
    is_ahead = not arguments.against or is_quicker_and_scores_the_same(
        folder / "default", real["seconds"], arguments.against.absolute()
    )
    if not is_ahead or share > LARGEST_SHARE or ours > LARGEST_RATIO * dvc or heavy:
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
