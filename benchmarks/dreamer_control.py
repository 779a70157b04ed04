"""Dreamer's version 3 on DeepMind Control from states, on three cues, and on MiniGrid's pixels.

    python benchmarks/dreamer_control.py DIR [TASK ...] [--seeds 0 1 2]

All have the settings that the pipeline gives a Gymnasium task, and differ only in their length.
There is an update for every 12 decisions. A score is the last weights' mean test return.
Finished runs in DIR are not repeated, so two processes can share the tasks or the seeds.
"""

from __future__ import annotations

import argparse
import sys
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from runs import SEEDS, from_scratch, once, plot_curves, summary

MOST_MINUTES, TRAIN_EVERY = 20, 12


class Task(NamedTuple):
    environment: dict[str, Any]
    decisions: int
    target: float  # DreamerV3's published return, or what counts as solved.


def control(name: str, published: float) -> Task:
    """Return a DeepMind Control task, with a budget of 100,000 environment steps."""
    return Task({"id": f"dm_control/{name}-v0", "action_repeat": 4}, 25_000, published)


CONTROL = {
    name: control(name, published)
    for name, published in {
        "cartpole-swingup": 528,
        "ball_in_cup-catch": 730,
        "walker-walk": 475,
    }.items()
}
PIXELS = ["minigrid.wrappers:RGBImgPartialObsWrapper", "minigrid.wrappers:ImgObsWrapper"]
TASKS = CONTROL | {
    "cues": Task({"id": "cues:Cues"}, 12_000, 9.0),
    "minigrid": Task({"id": "MiniGrid-Empty-5x5-v0", "wrappers": PIXELS}, 25_000, 0.9),
}


def settings(task: Task) -> dict[str, Any]:
    own = {"steps": task.decisions, "train_every": TRAIN_EVERY}
    own |= dict.fromkeys(("eval_every", "log_every"), task.decisions // 5)
    episodes = {"gymnasium.episodes.validation": 3, "gymnasium.episodes.test": 10}
    return {f"train_world_model.{key}": value for key, value in own.items()} | episodes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    arguments = parser.parse_args()
    results, missed = {}, []
    for name in arguments.tasks:
        work = partial(from_scratch, TASKS[name].environment, "dreamer", settings(TASKS[name]))
        results[name] = [
            once(arguments.folder / f"dreamer-{name}-{seed}.json", partial(work, seed))
            for seed in arguments.seeds
        ]
        digits = 0 if name in CONTROL else 2
        print(f"| {name} | {summary(results[name], digits=digits)} | {TASKS[name].target} |")
        if max(each["cpu_seconds"] for each in results[name]) > 60 * MOST_MINUTES:
            missed.append(f"{name} took over {MOST_MINUTES} minutes.")
    means = {name: fmean(each["last"] for each in own) for name, own in results.items()}
    missed += [
        f"{n} is unsolved." for n in means.keys() - CONTROL.keys() if means[n] < TASKS[n].target
    ]
    if CONTROL.keys() <= means.keys():
        published = {name: task.target for name, task in CONTROL.items()}
        mean, target = fmean(means[name] for name in CONTROL), fmean(published.values())
        print(f"The mean on DeepMind Control is {mean:.0f}, and DreamerV3's is {target:.0f}.")
        missed += ["The mean is below the published one."] if mean < target else []
        panels = {name: {"rlyard": results[name]} for name in CONTROL}
        plot_curves(panels, published, arguments.folder / "dreamer.png")
    sys.exit(" ".join(missed) or None)


if __name__ == "__main__":
    main()
