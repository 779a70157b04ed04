"""The Decision Transformer beside behaviour cloning, on the mixed data of the preset `control`.

    python benchmarks/dt_mixed_data.py DIR [TASK ...] [--seeds 0 1 2]

TASK is shop, gamble or any Gymnasium id. Validation chooses each learner's checkpoint, and the
target return. The figures are mean returns over 30 test episodes. The kept Decision Transformer is
also asked for the median return of each part of the data. Finished runs in DIR are not repeated.
"""

from __future__ import annotations

import argparse
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import fmean, median

import numpy as np
from runs import SEEDS, Result, once
from taught import Teacher

from rlyard.agents.dt.training import Validation
from rlyard.agents.loading import make_policy
from rlyard.data.episodes import Dataset
from rlyard.learning.acting import for_acting
from rlyard.learning.fit import fit
from rlyard.learning.job import TrainingJob
from rlyard.system.cores import limit_threads
from rlyard.system.memory import keep_freed_memory
from rlyard.tasks.rollout import mean_score

TASKS = ("Hopper-v5", "shop", "gamble")
# Shares of the way from random play to PPO. Beyond the second, cloning leaves nothing to gain.
LEAST_SHARE, SOLVED_SHARE = 0.6, 0.9


def describe_parts(data: Dataset) -> list[float]:
    """Print each part's size, and return the parts' median returns from the lowest up."""
    medians = []
    for part in dict.fromkeys(each.source for each in data.episodes):
        own = [each for each in data.episodes if each.source == part]
        medians.append(median(float(each.rewards.sum()) for each in own))
        share = sum(map(len, own)) / data.steps
        print(f"{part}: {len(own)} episodes, {share:.0%} of the steps, median {medians[-1]:.0f}")
    return sorted(medians)


def trained(teacher: Teacher, name: str, data: Dataset, targets: list[float], seed: int) -> Result:
    task, folder, learner = teacher.task, teacher.folder, teacher.learner(name)
    with closing(TrainingJob(seed, "cpu", task, lambda: data, folder, folder)) as job:
        policy = for_acting(fit(learner.algorithm.trainer(learner.config, job), job.judge))
    result: Result = {"kept": mean_score(task.make_env("test"), policy)}
    if name == "dt":
        test = Validation(partial(task.make_env, "test"), lower_is_better=False)
        result["by_target"] = test.scores(policy.model, np.array(targets), final=True).tolist()
        result["target"] = policy.target_return
    return result


def misses(name: str, folder: Path, seeds: list[int]) -> list[str]:
    """Print a task's figures, and return a sentence for each goal that they miss."""
    teacher = Teacher(name, folder)
    data = teacher.presets_data()
    print(f"{name}: {data.steps:,} steps")
    targets = describe_parts(data)
    runs = {
        each: [
            once(
                folder / f"mixed-{each}-{seed}.json",
                partial(trained, teacher, each, data, targets, seed),
            )
            for seed in seeds
        ]
        for each in ("bc", "dt")
    }
    players = make_policy("random"), teacher.at_level(1)
    random, ppo = (mean_score(teacher.task.make_env("test"), each) for each in players)
    print(f"random {random:.0f}, ppo {ppo:.0f}")
    shares = {}
    for learner, own in runs.items():
        mean = fmean(run["kept"] for run in own)
        shares[learner] = (mean - random) / (ppo - random)
        each_seed = ", ".join(f"{run['kept']:.0f}" for run in own)
        print(f"{learner} {mean:.0f} ({each_seed}), {shares[learner]:.0%} of the way to ppo")
    earned = np.mean([run["by_target"] for run in runs["dt"]], axis=0)
    for target, score in zip(targets, earned, strict=True):
        print(f"Asked for {target:.0f}, dt earns {score:.0f}", flush=True)

    missed = []
    if shares["dt"] < LEAST_SHARE:
        missed.append(f"dt gets only {shares['dt']:.0%} of the way to ppo on {name}.")
    if shares["bc"] < SOLVED_SHARE and shares["dt"] <= shares["bc"]:
        missed.append(f"dt doesn't beat bc on {name}.")
    if shares["bc"] < SOLVED_SHARE and earned[-1] <= earned[:-1].max():
        missed.append(f"dt doesn't earn the most with its highest target on {name}.")
    return missed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    arguments = parser.parse_args()
    limit_threads(1)
    keep_freed_memory()
    missed = []
    for name in arguments.tasks:
        missed += misses(name, arguments.folder.resolve() / name, arguments.seeds)
    sys.exit(" ".join(missed) or None)


if __name__ == "__main__":
    main()
