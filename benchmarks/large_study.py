"""What stages, `status` and an idle run cost in a study of twenty tasks by ten seeds.

    python benchmarks/large_study.py DIR

It makes two studies in DIR: one of a single run, and one of 1,540 stages. Their one learner picks
an action without training, so the time goes to all that surrounds a stage. Costs are the CPU
seconds of the whole command, with its servers.
"""

from __future__ import annotations

import statistics
from pathlib import Path

from figures import Figures, Reference, checking, new_parser
from workspaces import measure

from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.paths import LOGS
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.files import read_json

LARGEST_RATIO, MOST_LINES = 1.3, 40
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


def cost_of_same_stages(root: Path) -> float:
    forced = [word for stage in SAME_STAGES for word in ("--force", stage)]
    return measure(root, "rlyard", "run", *SAME_STAGES, *forced).cpu_seconds


def compare(folder: Path, figures: Figures) -> None:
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
        "two_stages": same,
        "each_job": [own.cpu_seconds / count for own, count in zip(whole, jobs, strict=True)],
        "report": report,
        "status": [each.cpu_seconds for each in complete],
        "idle_run": [each.cpu_seconds for each in idle],
    }
    for name, (small, large) in rows.items():
        figures.cost(f"{name}/one", small)
        figures.cost(f"{name}/large", large, Reference("a study of one run", small))
    is_done = all("Everything is up to date." in each.printed for each in (*complete, *idle))
    figures.require(is_done, "A study was not up to date after its run.")
    figures.require(same[1] <= LARGEST_RATIO * same[0], "A stage costs more in a large study.")
    figures.require(len(new[1].printed.splitlines()) <= MOST_LINES, "`status` prints too much.")


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    with checking(__file__, arguments.publish) as figures:
        compare(arguments.folder.resolve(), figures)


if __name__ == "__main__":
    main()
