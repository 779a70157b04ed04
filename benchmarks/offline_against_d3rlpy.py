"""The returns of bc, iql and dt beside d3rlpy's, on the same medium data and at the same sizes.

    python benchmarks/offline_against_d3rlpy.py DIR [LEARNER ...] [--task Hopper-v5]

Both sides have the settings of the preset `control`, and play 30 test episodes with their last
weights, and the Decision Transformers with the data's best return as their target. `kept` is what
the pipeline would rank: our checkpoint or target that validation chose. Finished runs in DIR are
not repeated.

bc and iql learn from PPO at the level `medium`. That teacher may only stand still, with the same
return in every episode, which leaves a Decision Transformer nothing to choose between. So dt learns
from a checkpoint that hops and falls, as the teacher of D4RL's hopper-medium does.
"""

from __future__ import annotations

import argparse
import json
import sys
from contextlib import closing
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from against_peers import Peers
from taught import EPISODES, Teacher

from rlyard.agents.baselines.iql.training import default_reward_scale
from rlyard.agents.loading import load_policy
from rlyard.agents.rules.noise import Perturbed
from rlyard.data.collection import record
from rlyard.data.episodes import Dataset
from rlyard.data.storage import load_dataset, save_dataset
from rlyard.learning.fit import fit
from rlyard.learning.job import TrainingJob
from rlyard.system.cores import limit_threads
from rlyard.system.memory import keep_freed_memory
from rlyard.tasks.interface import FIRST_SEEDS, Policy
from rlyard.tasks.rollout import mean_score

SEEDS = {"bc": 3, "iql": 3, "dt": 5}
NOISE, RECORDED_EPISODES = 0.1, 120


def falling_checkpoint(teacher: Teacher) -> Policy:
    """Return the checkpoint that earns nearest to half the best return, of those that mostly fall.

    On a task that never ends early, all checkpoints count.
    """
    policies, env = list(map(load_policy, teacher.checkpoints)), teacher.task.make_training_batch(5)
    played = [record(env, Perturbed(each, NOISE)) for each in policies]
    returns = np.array([fmean(each.rewards.sum() for each in own) for own in played])
    lasts = [fmean(each.terminated for each in own) < 0.5 for own in played]
    return policies[np.lexsort((abs(returns - returns.max() / 2), lasts))[0]]


def data_for(teacher: Teacher, name: str) -> Dataset:
    """Return a learner's training data, which is recorded once."""
    path = teacher.folder / ("falling" if name == "dt" else "medium")
    if not path.exists():
        policy = falling_checkpoint(teacher) if name == "dt" else teacher.at_level(1 / 3)
        save_dataset(teacher.data([(policy, NOISE, RECORDED_EPISODES)]), path)
    return load_dataset(path)


def ours(teacher: Teacher, name: str, config: Any, data: Dataset, seed: int) -> dict[str, float]:
    task, folder = teacher.task, teacher.folder
    with closing(TrainingJob(seed, "cpu", task, lambda: data, folder, folder)) as job:
        trainer = teacher.learner(name).algorithm.trainer(config, job)
        kept = mean_score(task.make_env("test"), fit(trainer, job.judge))
        last: Any = trainer.current_policy()
        last.target_return = best_return(data)  # Only a Decision Transformer reads it.
    return {"kept": kept, "last": mean_score(task.make_env("test"), last)}


def best_return(data: Dataset) -> float:
    return max(float(each.rewards.sum()) for each in data.episodes)


def theirs(teacher: Teacher, name: str, config: Any, data: Dataset, seed: int) -> dict[str, float]:
    peers, episodes = Peers(teacher.folder.parent), data.episodes
    np.savez(
        file := teacher.folder / "medium.npz",
        observations=np.concatenate([each.observations[:-1] for each in episodes], dtype="f"),
        **{
            key: np.concatenate([getattr(each, key) for each in episodes], dtype="f")
            for key in ("actions", "rewards", "terminals", "truncations")
        },
    )
    python = peers.python("d3rlpy-mujoco", "d3rlpy==2.8.1", "mujoco", "imageio")
    settings = config.model_dump() | {"reward_scale": default_reward_scale(data)}
    settings["target_return"] = best_return(data)
    seeds = [FIRST_SEEDS["test"] + each for each in range(EPISODES["test"])]
    arguments = {"learner": name, "task": teacher.task.name, "data": str(file), "seed": seed}
    return peers.timer(
        python, "d3rlpy_returns.py", settings=settings, episodes=seeds, **arguments
    )()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("learners", nargs="*", default=list(SEEDS))
    parser.add_argument("--task", default="Hopper-v5")
    arguments = parser.parse_args()
    limit_threads(1)
    keep_freed_memory()
    teacher = Teacher(arguments.task, arguments.folder.resolve() / arguments.task)
    missed = []
    for name in arguments.learners:
        data = data_for(teacher, name)
        returns = [float(each.rewards.sum()) for each in data.episodes]
        print(f"{data.steps:,} steps, with a mean return of {fmean(returns):.0f}", flush=True)
        config, scores = teacher.learner(name).config, dict[str, list[float]]()
        for side, seed in ((side, seed) for side in (ours, theirs) for seed in range(SEEDS[name])):
            if not (file := teacher.folder / f"{name}-{side.__name__}-{seed}.json").exists():
                file.write_text(json.dumps(side(teacher, name, config, data, seed)))
            for key, score in json.loads(file.read_text()).items():
                scores.setdefault(key, []).append(score)
        for key, own in scores.items():
            print(f"{name}, {key}: {fmean(own):.0f} ({min(own):.0f} to {max(own):.0f})", flush=True)
        bar = fmean(scores["d3rlpy"]) if name == "dt" else min(scores["d3rlpy"])
        if fmean(scores["last"]) < bar:
            missed.append(f"{name} is behind d3rlpy's.")
        if name != "bc" and fmean(scores["kept"]) < fmean(returns):
            missed.append(f"{name} is below the data.")
    sys.exit(" ".join(missed) or None)


if __name__ == "__main__":
    main()
