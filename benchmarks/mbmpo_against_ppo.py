"""The real steps that MB-MPO and Stable-Baselines3's PPO need to reach -200 on Pendulum-v1.

    uv pip install stable-baselines3 && python benchmarks/mbmpo_against_ppo.py

MB-MPO has its default settings for a budget of 8,000 steps, and its ten random episodes count as
further steps. PPO has those that RL Baselines3 Zoo publishes for this task. Both are scored after
each of their iterations, on the same validation episodes, with their most likely actions.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from statistics import fmean

import numpy as np
from figures import Reference, checking, new_parser
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from rlyard.agents.mbmpo.training import MBMPO
from rlyard.agents.rules.simple import RandomActions
from rlyard.data.collection import record
from rlyard.data.episodes import Dataset
from rlyard.learning.validation import Judge
from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.params.presets import preset_values
from rlyard.pipeline.params.schema import Params
from rlyard.pipeline.params.task_learners import learner_named
from rlyard.system.cores import limit_threads
from rlyard.system.locations import template_folder
from rlyard.tasks.gymnasium.task import GymnasiumTask
from rlyard.tasks.interface import Context
from rlyard.tasks.rollout import mean_score

TASK, GOAL = "Pendulum-v1", -200
ZOO_ENVS, ZOO_STEPS = 4, 100_000
ZOO = {
    **{"n_steps": 1024, "n_epochs": 10, "gamma": 0.9, "gae_lambda": 0.95, "ent_coef": 0.0},
    **{"learning_rate": 1e-3, "clip_range": 0.2, "use_sde": True, "sde_sample_freq": 4},
}
Curve = Iterator[tuple[int, float]]  # Real steps, and the score after them.


class Deterministic:
    def __init__(self, model: PPO) -> None:
        self._model = model

    def reset(self, context: Context) -> None:
        """Do nothing, since this policy has no memory."""

    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        return self._model.predict(observations, deterministic=True)[0]


def ppo(params: Params, task: GymnasiumTask, seed: int) -> Curve:
    model = PPO("MlpPolicy", make_vec_env(TASK, ZOO_ENVS, seed), seed=seed, device="cpu", **ZOO)
    while model.num_timesteps < ZOO_STEPS:
        model.learn(1, reset_num_timesteps=False)  # One whole iteration.
        yield model.num_timesteps, mean_score(task.make_env("validation"), Deterministic(model))


def mbmpo(params: Params, task: GymnasiumTask, seed: int) -> Curve:
    env, count = task.make_training_env(), params.collect.episodes
    episodes = [record(env, RandomActions(), count * seed + n)[0] for n in range(count)]
    data = Dataset(episodes, env.context.observation_space, env.context.action_space)
    judge = Judge(partial(mean_score, task.make_env("validation")), lower_is_better=False)
    learner = MBMPO(env, learner_named(params, TASK, "mbmpo").config, data, judge, seed, "cpu")
    for _ in range(learner.config.iterations):
        score = learner.iterate()["validation/score"]
        yield learner.env_steps, score


def steps_to_goal(curve: Curve) -> int:
    """Return the steps at which the curve first reaches the goal, or else PPO's whole budget."""
    return next((steps for steps, score in curve if score >= GOAL), ZOO_STEPS)


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    limit_threads(1)
    root = template_folder()
    changes = {"collect.episodes": 10, "train_mbmpo.steps": 1000}
    params = ParamsEdit(root, preset_values(root, "default") | changes).params
    task = GymnasiumTask(TASK, params.gymnasium)
    with checking(__file__, arguments.publish) as figures:
        ours, theirs = (
            [steps_to_goal(learner(params, task, seed)) for seed in arguments.seeds]
            for learner in (mbmpo, ppo)
        )
        figures.require(max(ours + theirs) < ZOO_STEPS, f"A run never reached {GOAL}.")
        figures.note("ppo", theirs)
        figures.score("mbmpo", ours, Reference("PPO", fmean(theirs)), 1000, lower_is_better=True)


if __name__ == "__main__":
    main()
