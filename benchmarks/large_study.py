"""What stages, `status` and an idle run cost in a study of twenty tasks by ten seeds.

    python benchmarks/large_study.py DIR

It makes two studies in DIR: one of a single run, and one of 1,540 stages. Their one learner picks
an action without training, so the time goes to all that surrounds a stage. Costs are the CPU
seconds of the whole command, with its servers.
"""

from __future__ import annotations

import argparse
import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.paths import LOGS
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.files import read_json

LARGEST_RATIO, MOST_STATUS_SECONDS, MOST_LINES = 1.3, 5, 40
BIN = Path(sys.executable).parent
SAME_STAGES = ("prepare@task0", "train_online@constant-task0-0")
LEARNER = """
from rlyard.agents.own import Learner

class Constant(Learner):
    def train(self, job):
        return {"action": job.seed % 2}

    def load(self, weights):
        self.action = weights["action"].item()

    def reset(self, context):
        self.size = context.batch_size

    def act(self, observations, rewards):
        return [self.action] * self.size
"""


class Measured(NamedTuple):
    cpu_seconds: float
    seconds: float
    printed: str


def make_study(root: Path, tasks: int, seeds: int) -> Path:
    """Make a study with the graph of the `control` preset, in which only `constant` has work."""
    create_workspace(root)
    (root / "controllers/constant.py").write_text(LEARNER)
    names = [f"task{number}" for number in range(tasks)]
    values: dict[str, object] = {
        "tasks": names,
        "seeds": list(range(seeds)),
        "gymnasium.environments": dict.fromkeys(names, "CartPole-v1"),
        "train_marl.tasks": [],
        "train.learners": ["constant", "bc", "iql"],
        "train.constant": {"algorithm": "constant:Constant", "learns_from": "none"},
    }
    switched_off = ("train.bc", "train.iql", "train_dt", "train_world_model", "train_mbmpo")
    ParamsEdit(root, values | {f"{block}.enabled": False for block in switched_off}).write()
    return root


def measure(root: Path, *command: str) -> Measured:
    def cpu_seconds() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, started = cpu_seconds(), time.perf_counter()
    variables = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=root, env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed in {root}:\n{done.stdout}{done.stderr}")
    return Measured(cpu_seconds() - before, time.perf_counter() - started, done.stdout)


def cost_of_same_stages(root: Path) -> float:
    forced = [word for stage in SAME_STAGES for word in ("--force", stage)]
    return measure(root, "rlyard", "run", *SAME_STAGES, *forced).cpu_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.resolve()
    studies = [make_study(folder / "one", 1, 1), make_study(folder / "large", 20, 10)]
    new = [measure(root, "rlyard", "status") for root in studies]
    whole = [measure(root, "rlyard", "run") for root in studies]
    complete = [measure(root, "rlyard", "status") for root in studies]
    idle = [measure(root, "rlyard", "run") for root in studies]
    report = [read_json(root / LOGS / "report/usage.json")["cpu_seconds"] for root in studies]
    rounds = [[cost_of_same_stages(root) for root in studies] for _ in range(3)]
    same = [statistics.median(own) for own in zip(*rounds, strict=True)]
    jobs = [each.printed.count("✓") for each in whole]

    rows = {
        "The same two stages, forced (median of three)": same,
        "The whole study": [each.cpu_seconds for each in whole],
        "The whole study, for each job": [
            m.cpu_seconds / n for m, n in zip(whole, jobs, strict=True)
        ],
        "The report's stage": report,
        "`status`, new": [each.cpu_seconds for each in new],
        "`status`, complete": [each.cpu_seconds for each in complete],
        "A run with nothing to do": [each.cpu_seconds for each in idle],
    }
    print("| CPU seconds | One run | 1,540 stages | Ratio |\n|---|---|---|---|")
    for name, (small, large) in rows.items():
        print(f"| {name} | {small:.1f} | {large:.1f} | {large / small:.2f} |")
    slowest, lines = max(new[1].seconds, complete[1].seconds), len(new[1].printed.splitlines())
    print(f"\nThe large study ran {jobs[1]} jobs in {whole[1].seconds:.0f} s.")
    print(f"Its `status` takes at most {slowest:.1f} s, and prints {lines} lines when it is new.")
    if not all("Everything is up to date." in each.printed for each in (*complete, *idle)):
        sys.exit("A study was not up to date after its run.")
    if same[1] > LARGEST_RATIO * same[0] or slowest > MOST_STATUS_SECONDS or lines > MOST_LINES:
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
