"""What the default run spends on start-up and orchestration, and what a run with no work costs.

    python benchmarks/orchestration.py DIR

It makes two workspaces in DIR. One has the default run, which presets.py shares if it gets the same
DIR. The other runs the same stages with next to nothing to do, so all that its stages use counts as
start-up: Python, imports, Ray, TensorFlow, CityLearn. Orchestration is the CPU time of the default
run outside its stages and early plays: Prefect, DVC, MLflow, the supervisors, and the warm servers
with their imports.
"""

from __future__ import annotations

import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from figures import Figures, Reference, checking, new_parser
from workspaces import BIN, measure, warm_up, whole_run

from rlyard.pipeline.paths import LOGS
from rlyard.system.files import read_json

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


def cpu_seconds_of_play(log: Path) -> float:
    if not (stated := re.search(r"^CPU seconds: ([\d.]+)$", log.read_text(), re.MULTILINE)):
        sys.exit(f"A controller's early play failed. See {log}.")
    return float(stated[1])


def cpu_seconds_in_jobs(root: Path) -> float:
    stages = (read_json(file)["cpu_seconds"] for file in (root / LOGS).glob("*/usage.json"))
    return sum(stages) + sum(map(cpu_seconds_of_play, (root / LOGS).glob("play*.log")))


def check(folder: Path, figures: Figures) -> None:
    root, real = whole_run(folder, "default", None, {})
    start_up = cpu_seconds_in_jobs(whole_run(folder, "empty", None, NEXT_TO_NOTHING)[0])
    orchestration = real.cpu_seconds - cpu_seconds_in_jobs(root)
    figures.cost("start_up", start_up)
    figures.cost("orchestration", orchestration)
    share = (start_up + orchestration) / real.cpu_seconds
    figures.score("share", share, Reference("the goal", 0.12), 0.03, lower_is_better=True)

    commands = (("rlyard", "run"), ("dvc", "repro"))
    with tempfile.TemporaryDirectory(dir=folder) as scratch:  # A run rewrites the logs.
        idle = shutil.copytree(root, Path(scratch, "idle"), symlinks=True)
        rounds = [[measure(idle, *command).seconds for command in commands] for _ in range(3)]
    ours, dvc = map(statistics.median, zip(*rounds, strict=True))
    figures.note("idle_dvc_repro", dvc)
    figures.cost("idle_run", ours, Reference("dvc repro", dvc))

    probe = [sys.executable, "-X", "importtime", BIN / "rlyard", "--help"]
    imported = subprocess.run(probe, capture_output=True, text=True, check=True).stderr.split()
    heavy = sorted({"torch", "mlflow", "prefect", "ray"} & set(imported))
    figures.require(not heavy, f"rlyard --help imports {', '.join(heavy)}.")


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    with checking(__file__, arguments.publish) as figures:
        warm_up(arguments.folder)
        check(arguments.folder, figures)


if __name__ == "__main__":
    main()
