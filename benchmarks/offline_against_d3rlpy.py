"""The returns of bc, iql and dt beside d3rlpy's, on the same medium data and at the same sizes.

    python benchmarks/offline_against_d3rlpy.py DIR [LEARNER ...] [--task Hopper-v5]

Both sides have the settings of the preset `control`, and play 30 test episodes with their last
weights, and the Decision Transformers with the data's best return as their target. `kept` is what
the pipeline would rank: our checkpoint or target that validation chose. Finished runs in DIR are
not repeated.

bc and iql learn from PPO at the level `medium`. That teacher may only stand still, with the same
return in every episode, which leaves a Decision Transformer nothing to choose between. So dt learns
from a checkpoint that hops and falls, as the teacher of D4RL's hopper-medium does.

The two Decision Transformers read the same tokens, count the target down alike, and use no dropout.
Ours decays its learning rate, standardises returns and actions, and draws more windows from good
episodes. A hopper that is about to fall turns a small change of the weights into hundreds of
points, so d3rlpy's constant rate is the likely reason that its seeds scatter.
"""

from __future__ import annotations

from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from figures import Figures, Reference, checking, new_parser
from peer_environments import Peers
from runs import each_seed, once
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
    peers, episodes = Peers(teacher.folder.parents[1]), data.episodes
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


def compare(teacher: Teacher, name: str, figures: Figures) -> None:
    data, config = data_for(teacher, name), teacher.learner(name).config
    key = f"{teacher.task.name}/{name}"
    figures.note(f"{key}/data", fmean(each.rewards.sum() for each in data.episodes))
    own, peer = (
        [
            once(
                teacher.folder / f"{name}-{side.__name__}-{seed}.json",
                partial(side, teacher, name, config, data, seed),
            )
            for seed in range(SEEDS[name])
        ]
        for side in (ours, theirs)
    )
    figures.note(f"{key}/d3rlpy", scores := each_seed(peer, "d3rlpy"))
    reference = Reference("d3rlpy", fmean(scores))
    for weights in ("last", "kept"):
        figures.score(f"{key}/{weights}", each_seed(own, weights), reference)


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("learners", nargs="*", default=list(SEEDS))
    parser.add_argument("--task", default="Hopper-v5")
    arguments = parser.parse_args()
    limit_threads(1)
    keep_freed_memory()
    with checking(__file__, arguments.publish) as figures:
        teacher = Teacher(arguments.task, arguments.folder / arguments.task)
        for name in arguments.learners:
            compare(teacher, name, figures)


if __name__ == "__main__":
    main()
