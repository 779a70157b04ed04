"""Stock RLlib's PPO on CityLearn's own RLlib wrapper, timed. `against_peers.py` runs this."""

from __future__ import annotations

import json
import sys
import time
from typing import Any

import numpy as np

from rlyard.system.local_ray import local_ray


def main(schema: str, settings: dict[str, Any], count: int) -> dict[str, float]:
    import torch
    from citylearn.wrappers import RLlibMultiAgentEnv
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

    class District(RLlibMultiAgentEnv):
        """With the lists of agents and of spaces that today's RLlib asks for."""

        def __init__(self, config: dict[str, Any]) -> None:
            super().__init__({"env_kwargs": dict(config)})
            self.agents = self.possible_agents = list(self._agent_ids)
            self.observation_spaces = dict(self.observation_space)
            self.action_spaces = dict(self.action_space)

        def step(self, actions: dict[str, np.ndarray]) -> Any:
            observations, *rest = super().step(actions)
            return {k: np.float32(v) for k, v in observations.items()}, *rest

        def reset(self, **options: Any) -> Any:
            observations, info = super().reset(**options)
            return {k: np.float32(v) for k, v in observations.items()}, info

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
