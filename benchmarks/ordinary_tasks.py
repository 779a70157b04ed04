"""Dreamer, MB-MPO and PPO on ordinary tasks, at the settings of the preset `control`.

    python benchmarks/ordinary_tasks.py DIR [TASK ...] [--learners dreamer] [--seeds 0 1 2]

A score is the mean test return of the checkpoint that validation chose. TASK is one of the names
below, or any Gymnasium id. Finished runs in DIR are not repeated, so two processes can share the
work. With `-S KEY=VALUE` or `--tuning`, the scores are validation's, and test is never played.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from runs import ROOT, SEEDS, Result, from_scratch, once, plot_curves, summary

from rlyard.pipeline.params.presets import read_preset

MOST_MINUTES, DEEPMIND_TARGET = 10, 800


class Task(NamedTuple):
    environment: dict[str, Any]  # An entry of `gymnasium.environments`.
    targets: Mapping[str, float] = {}  # By learner.


TUNED_ON = {
    "LunarLander-v3": Task({"id": "LunarLander-v3"}, {"dreamer": 200, "mbmpo": 150}),
    "Hopper-v5": Task({"id": "Hopper-v5"}, {"dreamer": 1500, "mbmpo": 1000}),
    "MountainCar-v0": Task({"id": "MountainCar-v0"}, {"dreamer": -150, "mbmpo": -150}),
    "shop": Task({"id": "small_tasks:Shop"}, {"dreamer": -675, "mbmpo": -680}),
    "gamble": Task({"id": "small_tasks:Gamble"}, {"dreamer": 20, "mbmpo": 20}),
}
DEEPMIND = {
    name: Task({"id": f"dm_control/{name}-v0", "action_repeat": 4})
    for name in ("cartpole-swingup", "ball_in_cup-catch", "walker-walk")
}
PIXELS = ["minigrid.wrappers:RGBImgPartialObsWrapper", "minigrid.wrappers:ImgObsWrapper"]
ON_REQUEST = {
    "cues": Task({"id": "cues:Cues"}, {"dreamer": 9.0}),
    "minigrid": Task({"id": "MiniGrid-Empty-5x5-v0", "wrappers": PIXELS}, {"dreamer": 0.9}),
}
TASKS = TUNED_ON | DEEPMIND | ON_REQUEST


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tasks", nargs="*", default=[*TUNED_ON, *DEEPMIND])
    parser.add_argument("--learners", nargs="+", default=["dreamer", "mbmpo"])
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--tuning", action="store_true", help="leave the test episodes alone")
    parser.add_argument("-S", dest="changes", action="append", default=[], metavar="KEY=VALUE")
    return parser.parse_args()


def misses(results: Mapping[str, Mapping[str, list[Result]]]) -> list[str]:
    """Return a sentence for each target that these runs, by task and learner, have missed."""
    missed, on_deepmind = [], []
    for name, by_learner in results.items():
        for learner, runs in by_learner.items():
            mean = fmean(run["kept"] for run in runs)
            if name in TASKS and mean < TASKS[name].targets.get(learner, mean):
                missed.append(f"{learner} misses {TASKS[name].targets[learner]} on {name}.")
            if max(run["cpu_seconds"] for run in runs) > 60 * MOST_MINUTES:
                missed.append(f"{learner} took over {MOST_MINUTES} minutes on {name}.")
            if learner == "dreamer" and name in DEEPMIND:
                on_deepmind.append(mean)
    if len(on_deepmind) == len(DEEPMIND) and fmean(on_deepmind) < DEEPMIND_TARGET:
        missed.append(f"dreamer's mean on DeepMind Control is only {fmean(on_deepmind):.0f}.")
    return missed


def main() -> None:
    arguments = parse_arguments()
    pairs = (change.split("=", 1) for change in arguments.changes)
    changes = {key: YAML(typ="safe").load(value) for key, value in pairs}
    split = "validation" if changes or arguments.tuning else "test"
    values = read_preset(ROOT, "control") | changes
    results: dict[str, dict[str, list[Result]]] = {}
    for name in arguments.tasks:
        task = TASKS.get(name, Task({"id": name}))
        for learner in arguments.learners:
            if name in DEEPMIND and learner != "dreamer" and len(arguments.learners) > 1:
                continue
            work = partial(
                from_scratch,
                task.environment,
                learner,
                values,
                split=split,
                device=arguments.device,
            )
            stem = f"{learner}-{name.replace('/', '-')}-{split}"
            runs = results.setdefault(name, {})[learner] = [
                once(arguments.folder / f"{stem}-{seed}.json", partial(work, seed))
                for seed in arguments.seeds
            ]
            print(f"| {name} | `{learner}` | {summary(runs, 'kept', 1)} |", flush=True)
    if split == "test":
        plot_curves(results, {}, arguments.folder / "ordinary-tasks.png")
        sys.exit(" ".join(misses(results)) or None)


if __name__ == "__main__":
    main()
