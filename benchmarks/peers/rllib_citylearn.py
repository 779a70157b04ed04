"""Stock RLlib's PPO on the real CityLearn, timed. `against_peers.py` runs this."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterable
from typing import Any

import numpy as np

from rlyard.system.local_ray import local_ray


def main(schema: str, settings: dict[str, Any], count: int) -> dict[str, float]:
    import torch
    from citylearn.citylearn import CityLearnEnv
    from gymnasium.spaces import Box
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
    from ray.rllib.env import MultiAgentEnv

    class District(MultiAgentEnv):
        """Each building is an agent. CityLearn's own RLlib wrapper fails on current Gymnasium."""

        def __init__(self, config: dict[str, Any]) -> None:
            super().__init__()
            self.real = CityLearnEnv(**config, central_agent=False)
            self.agents = self.possible_agents = [each.name for each in self.real.buildings]
            shapes = (space.shape for space in self.real.observation_space)
            self.observation_spaces = self.named(Box(-np.inf, np.inf, shape) for shape in shapes)
            self.action_spaces = self.named(self.real.action_space)

        def named(self, values: Iterable[Any]) -> dict[str, Any]:
            return dict(zip(self.possible_agents, values, strict=True))

        def reset(self, **options: Any) -> Any:
            return self.named(np.float32(self.real.reset()[0])), {}

        def step(self, actions: dict[str, np.ndarray]) -> Any:
            seen, rewards, ended, cut, _ = self.real.step([actions[name] for name in self.agents])
            ends = {"__all__": ended}, {"__all__": cut}
            return self.named(np.float32(seen)), self.named(rewards), *ends, {}

    torch.set_num_threads(1)
    steps = settings["environments"] * settings["copies"] * settings["steps"]
    buildings = settings["buildings"]
    district = {"schema": schema, "offline": True, "active_observations": settings["observations"]}
    config = (
        PPOConfig()
        .environment(District, env_config=district, disable_env_checking=True)
        .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
        .rl_module(
            model_config=DefaultModelConfig(
                fcnet_hiddens=[settings["width"]] * settings["layers"], vf_share_layers=False
            )
        )
        .env_runners(num_env_runners=0)
        .training(
            train_batch_size_per_learner=steps,
            minibatch_size=steps * buildings // settings["minibatches"],
            num_epochs=settings["epochs"],
        )
        .debugging(log_level="ERROR", log_sys_usage=False)
    )
    algorithm = config.build_algo()
    started = time.perf_counter()
    for _ in range(count):
        algorithm.train()
    seconds = time.perf_counter() - started
    algorithm.stop()
    return {"rate": count * steps * buildings / seconds}


if __name__ == "__main__":
    with local_ray():
        result = main(**json.loads(sys.argv[1]))
    print(json.dumps(result))
