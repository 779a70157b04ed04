"""BenchMARL's MAPPO, with its own default settings, on one of mpe2's tasks."""

import importlib
import json
import sys
import time

import torch
from benchmarl.algorithms import MappoConfig
from benchmarl.environments.pettingzoo.common import PettingZooClass
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.experiment.callback import Callback
from benchmarl.models.mlp import MlpConfig
from torchrl.envs import ExplorationType, PettingZooWrapper, set_exploration_type

given = json.loads(sys.argv[1])
torch.set_num_threads(1)
make = importlib.import_module(f"mpe2.{given['task']}").parallel_env
LENGTH = make().unwrapped.max_cycles


def wrapped(seed=None):
    return PettingZooWrapper(make(), return_state=True, categorical_actions=True, seed=seed)


class Task(PettingZooClass):
    """This loads the task from mpe2. BenchMARL's own loads pettingzoo.mpe, which has moved."""

    def get_env_fun(self, num_envs, continuous_actions, seed, device):
        seeds = iter(range(1000 * seed, 1000 * seed + 1000))
        return lambda: wrapped(next(seeds))


def mean_return(steps, groups):
    rewards = torch.cat([steps["next", group, "reward"] for group in groups], -2)
    return rewards.mean().item() * LENGTH


class Curve(Callback):
    def on_batch_collected(self, batch):
        curve.append((self.experiment.total_frames, mean_return(batch, self.experiment.group_map)))


curve, config = [], ExperimentConfig.get_from_yaml()
config.max_n_frames, config.prefer_continuous_actions = given["steps"], False
config.evaluation = config.create_json = config.render = False
config.loggers, config.save_folder = [], "."
started = time.process_time()
experiment = Experiment(
    task=Task(given["task"].rpartition("_")[0].upper(), {"max_cycles": LENGTH}),
    algorithm_config=MappoConfig.get_from_yaml(),
    model_config=MlpConfig.get_from_yaml(),
    seed=given["seed"],
    config=config,
    callbacks=[Curve()],
)
experiment.run()
seconds, env, returns = time.process_time() - started, wrapped(), []
with torch.no_grad(), set_exploration_type(ExplorationType.DETERMINISTIC):
    for seed in given["episodes"]:
        steps = env.rollout(
            LENGTH, experiment.policy, auto_reset=False, tensordict=env.reset(seed=seed)
        )
        returns.append(mean_return(steps, experiment.group_map))
print(json.dumps({"last": sum(returns) / len(returns), "cpu_seconds": seconds, "curve": curve}))
