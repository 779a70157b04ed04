"""RLlib's `MBMPO` algorithm, and the `MBMPOConfig` that builds it."""

from __future__ import annotations

import os
import tempfile
import time
import warnings
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from rlyard.agents.mbmpo import training
from rlyard.agents.mbmpo.deterministic import DeterministicModel
from rlyard.compat.notices import UnusedOptionWarning
from rlyard.compat.rllib_dt import results
from rlyard.compat.rllib_mbmpo.options import MBMPOOptions
from rlyard.compat.rllib_mbmpo.policy import MBMPOTorchPolicy
from rlyard.compat.rllib_options import maker_of
from rlyard.system.files import atomic_folder
from rlyard.tasks.gymnasium.env import GymBatch
from rlyard.tasks.interface import FIRST_SEEDS
from rlyard.tasks.rollout import transitions

_CHECKPOINT = "checkpoint.safetensors"
_TIME_LIMIT = 10_000  # The most steps in an evaluation episode.


class MBMPOConfig(MBMPOOptions):
    """This holds RLlib's chained options, and builds an `MBMPO` from them."""

    def build(self, env: Any = None) -> MBMPO:
        return MBMPO(self, env)

    build_algo = build


class MBMPO:
    def __init__(self, config: MBMPOConfig | dict[str, Any] | None = None, env: Any = None) -> None:
        if not isinstance(config, MBMPOConfig):
            config = MBMPOConfig().update_from_dict(config or {})
        self.config = config = config.copy().environment(env)
        self._make, seed = maker_of(config.env, config.env_config), config.seed
        with self._make() as probe:
            self._policy = MBMPOTorchPolicy(probe.observation_space, probe.action_space, config)
        # The policy has just warned.
        with warnings.catch_warnings(action="ignore", category=UnusedOptionWarning):
            settings = config.native()
        seed = int(np.random.default_rng().integers(2**30)) if seed is None else seed
        self._trainer = training.MBMPO(
            GymBatch(self._make), settings, seed=seed, device=config.device
        )
        assert isinstance(self._trainer.model, DeterministicModel)  # As in RLlib.
        self._policy.use(self._trainer.actor, self._trainer.model)

    @property
    def iteration(self) -> int:
        return self._trainer.position

    training_iteration = iteration

    def train(self) -> dict[str, Any]:
        """Collect real steps, fit the ensemble, and take `num_maml_steps` meta-steps in it."""
        trainer, started, interval = (
            self._trainer,
            time.perf_counter(),
            self.config.evaluation_interval,
        )
        metrics = trainer.iterate()
        episodes = results.episodes(*trainer.last_episodes)
        counts = ("num_env_steps_sampled", "num_agent_steps_sampled", "timesteps_total")
        steps = dict.fromkeys(counts, trainer.env_steps)
        return {
            **episodes,
            **steps,
            **(self.evaluate() if interval and self.iteration % interval == 0 else {}),
            "env_runners": episodes,
            "sampler_results": episodes,
            "info": {"learner": {"default_policy": {"learner_stats": metrics}}} | steps,
            "config": self.config.to_dict(),
            "training_iteration": self.iteration,
            "time_this_iter_s": time.perf_counter() - started,
            "time_total_s": trainer.progress.seconds,
        }

    def evaluate(self) -> dict[str, Any]:
        count, first = self.config.evaluation_duration, FIRST_SEEDS["validation"]
        with closing(GymBatch(self._make, count, time_limit=_TIME_LIMIT, first_seed=first)) as env:
            running = [each.running for each in transitions(env, self._trainer.current_policy())]
            returns = [result["score"] or 0.0 for result in env.results()]
        episodes = results.episodes(returns, np.sum(running, axis=0).tolist())
        return {"evaluation": episodes | {"env_runners": episodes, "sampler_results": episodes}}

    def get_policy(self, policy_id: str = "default_policy") -> MBMPOTorchPolicy:
        return self._policy

    def compute_single_action(self, observation: Any, explore: bool | None = None) -> Any:
        return self._policy.compute_single_action(observation, explore)[0]

    def save(self, checkpoint_dir: str | os.PathLike[str] | None = None) -> results.Checkpoint:
        """Write a folder for `restore`, which `rlyard.load_policy` opens too."""
        path = Path(checkpoint_dir or tempfile.mkdtemp(prefix="rlyard-mbmpo-"))
        if not (path / _CHECKPOINT).exists() and path.is_dir() and any(path.iterdir()):
            path /= f"checkpoint_{self.iteration:06}"  # The folder holds other things.
        with atomic_folder(path, marker=_CHECKPOINT) as folder:
            self._trainer.current_policy().save(folder)
            self._trainer.save(folder / _CHECKPOINT)
        return results.Checkpoint(path)

    def restore(self, checkpoint: str | os.PathLike[str]) -> None:
        self._trainer.restore(Path(checkpoint) / _CHECKPOINT)

    def stop(self) -> None:
        self._trainer.env.close()
