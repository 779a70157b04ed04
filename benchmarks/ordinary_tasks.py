"""Dreamer, MB-MPO and PPO on ordinary tasks, at the settings of the preset `control`.

    python benchmarks/ordinary_tasks.py DIR [TASK ...] [--learners dreamer] [--seeds 0 1 2]

A score is the mean test return of the checkpoint that validation chose. TASK is one of the names
below, or any Gymnasium id. Finished runs in DIR are not repeated, so two processes can share the
work. With `-S KEY=VALUE` or `--tuning`, the scores are validation's, and test is never played.
With `--device cuda`, they are held to the figures that were measured on a GPU.
"""

from __future__ import annotations

import argparse
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from figures import Figures, Reference, checking, new_parser
from ruamel.yaml import YAML
from runs import ROOT, SEEDS, Result, describe_gpu, each_seed, from_scratch, once, plot_curves

import rlyard
from rlyard.pipeline.params.presets import read_preset

MOST_MINUTES = Reference("the budget", 10)
ABOVE_STANDING = 1200  # Hopper's seeds scatter so widely that its mean alone says little.
LEAST_SHARE = 0.6  # Of the way from random play to PPO, on a task that nothing was tuned on.


class Task(NamedTuple):
    environment: dict[str, Any]  # An entry of `gymnasium.environments`.
    learners: Mapping[str, Reference | None]  # Those that run by default, with their references.
    seeds: Sequence[int] = SEEDS


def tuned_on(name: str, dreamer: float, mbmpo: float) -> Task:
    goals = {"dreamer": Reference("the goal", dreamer), "mbmpo": Reference("the goal", mbmpo)}
    return Task({"id": name}, goals)


def deepmind(name: str, best_published: float) -> Task:
    environment = {"id": f"dm_control/{name}-v0", "action_repeat": 4}
    return Task(environment, {"dreamer": Reference("the best published", best_published)})


def untuned(name: str) -> Task:
    return Task({"id": name}, dict.fromkeys(("ppo", "dreamer", "mbmpo")), seeds=[0])


TASKS = {
    "LunarLander-v3": tuned_on("LunarLander-v3", dreamer=200, mbmpo=150),
    "Hopper-v5": tuned_on("Hopper-v5", dreamer=1500, mbmpo=1000),
    "MountainCar-v0": tuned_on("MountainCar-v0", dreamer=-150, mbmpo=-150),
    "shop": tuned_on("small_tasks:Shop", dreamer=-675, mbmpo=-680),
    "gamble": tuned_on("small_tasks:Gamble", dreamer=20, mbmpo=20),
    "cartpole-swingup": deepmind("cartpole-swingup", 880),
    "ball_in_cup-catch": deepmind("ball_in_cup-catch", 981),
    "walker-walk": deepmind("walker-walk", 962),
    **{name: untuned(name) for name in ("Acrobot-v1", "InvertedDoublePendulum-v5", "Reacher-v5")},
}


def parse_arguments() -> argparse.Namespace:
    parser = new_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--learners", nargs="+")
    parser.add_argument("--seeds", type=int, nargs="+")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--tuning", action="store_true", help="leave the test episodes alone")
    parser.add_argument("-S", dest="changes", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    arguments.split = "validation" if arguments.changes or arguments.tuning else "test"
    if arguments.publish and arguments.split != "test":
        parser.error("Only test returns, at the preset's own settings, are published.")
    return arguments


def runs_on(name: str, task: Task, arguments: argparse.Namespace) -> dict[str, list[Result]]:
    """Return each learner's runs on a task."""
    pairs = (change.split("=", 1) for change in arguments.changes)
    values = read_preset(ROOT, "control") | {k: YAML(typ="safe").load(v) for k, v in pairs}
    folder = arguments.folder.joinpath(arguments.device, *arguments.changes, name)
    where = {"split": arguments.split, "device": arguments.device}
    return {
        learner: [
            once(
                folder / f"{learner}-{arguments.split}-{seed}.json",
                partial(from_scratch, task.environment, learner, values, seed, **where),
            )
            for seed in arguments.seeds or task.seeds
        ]
        for learner in arguments.learners or task.learners
    }


def check(name: str, task: Task, runs: Mapping[str, list[Result]], figures: Figures) -> None:
    """Check the runs on a task. `name` starts the names of its figures."""
    references = dict(task.learners)
    if "ppo" in runs:
        random = rlyard.evaluate("random", rlyard.make_env(task.environment["id"])).mean()
        figures.note(f"{name}/random/return", random)
        bar = random + LEAST_SHARE * (fmean(each_seed(runs["ppo"], "kept")) - random)
        for learner in runs.keys() - {"ppo"}:
            references[learner] = references.get(learner) or Reference("60% of PPO's gain", bar)
    for learner, own in runs.items():
        figures.score(f"{name}/{learner}/return", each_seed(own, "kept"), references.get(learner))
        if task == TASKS["Hopper-v5"] and learner != "ppo" and len(own) == len(SEEDS):
            moves = max(each_seed(own, "kept")) > ABOVE_STANDING
            figures.require(moves, f"No seed of {learner} does more than stand on Hopper.")
        minutes = [seconds / 60 for seconds in each_seed(own, "cpu_seconds")]
        figures.cost(f"{name}/{learner}/cpu_minutes", minutes, MOST_MINUTES)


def main() -> None:
    arguments, results = parse_arguments(), {}
    gpu = describe_gpu(arguments.device)
    with checking(__file__, arguments.publish, gpu) as figures:
        for name in arguments.tasks:
            task = TASKS.get(name) or untuned(name)
            results[name] = runs_on(name, task, arguments)
            if arguments.split == "test":
                check(f"gpu/{name}" if gpu else name, task, results[name], figures)
            else:
                for learner, own in results[name].items():
                    print(f"{name}, {learner}, on validation: {each_seed(own, 'kept')}")
        plot_curves(results, {}, arguments.folder / "ordinary-tasks.png")


if __name__ == "__main__":
    main()
