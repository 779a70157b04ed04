"""The Decision Transformer beside behaviour cloning, on the mixed data of the preset `control`.

    python benchmarks/dt_mixed_data.py DIR [TASK ...] [--seeds 0 1 2]

TASK is shop, gamble or any Gymnasium id. Validation chooses each learner's checkpoint, and the
target return. The figures are mean returns over 30 test episodes. The kept Decision Transformer is
also asked for the median return of each part of the data. Finished runs in DIR are not repeated.
"""

from __future__ import annotations

from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import fmean, median

import numpy as np
from figures import Figures, Reference, checking, new_parser
from runs import SEEDS, Result, each_seed, once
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
SOLVED_SHARE = 0.9  # Of the way from random play to PPO. Beyond it, cloning leaves nothing to gain.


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


def measure(name: str, folder: Path, seeds: list[int], figures: Figures) -> None:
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
    figures.note(f"{name}/random", random)
    figures.note(f"{name}/ppo", ppo)
    bc, dt = (each_seed(own, "kept") for own in runs.values())
    margin = (ppo - random) / 10
    figures.score(f"{name}/bc", bc, Reference("ppo", ppo), margin)
    figures.score(f"{name}/dt", dt, Reference("bc", fmean(bc)), margin)
    earned = np.mean(each_seed(runs["dt"], "by_target"), axis=0)
    for place, (target, score) in enumerate(zip(targets, earned, strict=True)):
        figures.note(f"{name}/target_{place}/asked", target)
        figures.note(f"{name}/target_{place}/earned", score)
    if fmean(bc) < random + SOLVED_SHARE * (ppo - random):
        figures.require(fmean(dt) > fmean(bc), f"dt doesn't beat bc on {name}.")
        follows = earned[-1] > earned[:-1].max()
        figures.require(follows, f"dt doesn't earn the most with its highest target on {name}.")


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    arguments = parser.parse_args()
    limit_threads(1)
    keep_freed_memory()
    with checking(__file__, arguments.publish) as figures:
        for name in arguments.tasks:
            measure(name, arguments.folder / name, arguments.seeds, figures)


if __name__ == "__main__":
    main()
