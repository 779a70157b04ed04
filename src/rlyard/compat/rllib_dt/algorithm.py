"""RLlib's `DT` algorithm, and the `DTConfig` that builds it."""

from __future__ import annotations

import math
import os
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rlyard.agents.dt.model import Window
from rlyard.agents.dt.policy import DecisionTransformerPolicy, blank_actions
from rlyard.agents.dt.training import SteppedTrainer
from rlyard.compat.rllib_dt import results
from rlyard.compat.rllib_dt.options import DTOptions
from rlyard.compat.rllib_options import maker_of
from rlyard.data.episodes import Dataset
from rlyard.data.rllib_json import read_rllib_json
from rlyard.system.errors import UserError
from rlyard.system.files import atomic_folder
from rlyard.tasks.gymnasium.env import GymBatch
from rlyard.tasks.rollout import transitions

InputDict = dict[str, np.ndarray]
_CHECKPOINT = "checkpoint.safetensors"


class DTConfig(DTOptions):
    """This holds RLlib's chained options, and builds a `DT` from them."""

    def build(self, env: Any = None) -> DT:
        return DT(self, env)

    build_algo = build


class DT:
    def __init__(self, config: DTConfig, env: Any = None) -> None:
        self.config = config = config.copy().environment(env)
        config.validate()
        spaces, horizon = (config.observation_space, config.action_space), config.horizon
        if config.env is not None or None in spaces:
            with maker_of(config.env, config.env_config)() as probe:
                spaces = (probe.observation_space, probe.action_space)
                horizon = horizon or getattr(probe.spec, "max_episode_steps", None)
        if not horizon:
            raise UserError("The environment has no time limit: give .training(horizon=...).")
        self._spaces, self._seed = spaces, config.seed
        if self._seed is None:
            self._seed = int(np.random.default_rng().integers(2**30))
        device = "auto" if config.num_gpus is None else "cuda" if config.num_gpus else "cpu"
        self._trainer = SteppedTrainer(
            Dataset([], *spaces), config.native(horizon), self._seed, device
        )
        self.iteration = self._iterations_since_restore = 0
        self._seconds = self._seconds_since_restore = 0.0

    @property
    def training_iteration(self) -> int:
        return self.iteration

    def _read_data(self) -> Dataset:
        config = self.config
        paths = config.input_config.get("paths") if config.input_ == "dataset" else config.input_
        if not paths or paths == "sampler":
            raise UserError(
                "There is no data to train on. Add .offline_data(input_='dataset', "
                "input_config={'format': 'json', 'paths': [...]})."
            )
        normalized = config.normalize_actions and config.actions_in_input_normalized
        return read_rllib_json(paths, *self._spaces, actions_normalized=normalized)

    def train(self) -> dict[str, Any]:
        """Run one iteration. As in RLlib, each sequence in a batch counts as one timestep."""
        config, trainer, started = self.config, self._trainer, time.perf_counter()
        if not trainer.has_data:
            trainer.use(self._read_data())
        least = math.ceil((config.min_train_timesteps_per_iteration or 0) / config.train_batch_size)
        deadline, updates = started + (config.min_time_s_per_iteration or 0), [trainer.update()]
        while len(updates) < least or time.perf_counter() < deadline:
            updates.append(trainer.update())
        self.iteration += 1
        self._iterations_since_restore += 1
        result = results.training(updates, trainer.position * config.train_batch_size)
        if config.evaluation_interval and self.iteration % config.evaluation_interval == 0:
            result |= self.evaluate()
        seconds = time.perf_counter() - started
        self._seconds += seconds
        self._seconds_since_restore += seconds
        return result | {
            "config": config.to_dict(),
            "training_iteration": self.iteration,
            "iterations_since_restore": self._iterations_since_restore,
            "time_this_iter_s": seconds,
            "time_total_s": self._seconds,
            "time_since_restore": self._seconds_since_restore,
            "timers": {"training_iteration_time_ms": seconds * 1000},
        }

    def evaluate(self) -> dict[str, Any]:
        """Play whole episodes, each cut off at the horizon, for `evaluation_duration`."""
        config = self.config
        own = {"env": config.env, "env_config": config.env_config} | (
            config.evaluation_config or {}
        )
        by_episodes = config.evaluation_duration_unit == "episodes"
        count, model = config.evaluation_duration if by_episodes else 1, self._trainer.model
        policy = DecisionTransformerPolicy(model, self._target_return())
        env = GymBatch(maker_of(own["env"], own["env_config"]), count, time_limit=model.horizon)
        returns: list[float] = []
        lengths: list[int] = []
        try:
            while (len(lengths) if by_episodes else sum(lengths)) < config.evaluation_duration:
                running = [t.running for t in transitions(env, policy, self._seed + len(lengths))]
                lengths += np.sum(running, axis=0).tolist()
                returns += [result["score"] or 0.0 for result in env.results()]
        finally:
            env.close()
        episodes = results.episodes(returns, lengths)
        return {"evaluation": episodes | {"env_runners": episodes, "sampler_results": episodes}}

    def _target_return(self) -> float:
        if self.config.target_return is None:
            raise UserError("Acting needs a target: .evaluation(target_return=...).")
        return float(self.config.target_return)

    def get_initial_input_dict(self, observation: np.ndarray) -> InputDict:
        before = self._trainer.config.context - 1
        observation, action_space = np.asarray(observation), self._spaces[1]
        padding = np.zeros((before, *observation.shape), observation.dtype)
        return {
            "obs": np.concatenate([padding, observation[None]]),
            "actions": np.zeros((before, *action_space.shape), action_space.dtype),
            "returns_to_go": np.zeros(before, np.float32),
            "rewards": np.zeros((), np.float32),
            "t": np.full(before, -1, np.int32),
        }

    def get_next_input_dict(
        self,
        input_dict: InputDict,
        action: Any,
        reward: float,
        next_obs: np.ndarray,
        extra: Mapping[str, Any],
    ) -> InputDict:
        newest = {
            "obs": next_obs,
            "actions": action,
            "returns_to_go": extra["returns_to_go"],
            "t": input_dict["t"][-1:].sum() + 1,
        }
        shifted = {"rewards": np.asarray(reward, np.float32)}
        for name, value in newest.items():
            window = input_dict[name]
            row = np.asarray(value, window.dtype).reshape(1, *window.shape[1:])
            shifted[name] = np.concatenate([window, row])[1:]
        return {name: shifted[name] for name in ("obs", "actions", "returns_to_go", "rewards", "t")}

    @torch.inference_mode()
    def compute_single_action(
        self,
        observation: Any = None,
        *,
        input_dict: InputDict | None = None,
        explore: bool | None = None,
        full_fetch: bool = True,
    ) -> tuple[Any, list[Any], dict[str, np.ndarray]]:
        """Return the action in the environment's scale, an empty state, and the return-to-go."""
        model = self._trainer.model.eval()
        if input_dict is None or observation is not None:
            raise UserError("Pass input_dict=, from get_initial_input_dict or get_next_input_dict.")
        if explore:
            raise UserError(
                "compute_single_action can't honour explore=True: the policy is greedy."
            )
        if model.config.context < 2:
            raise UserError("An input dict holds the time and the return only if max_seq_len > 1.")
        t, size = input_dict["t"], model.config.context
        return_to_go = np.float32(
            self._target_return()
            if t[-1] < 0
            else input_dict["returns_to_go"][-1] - input_dict["rewards"]
        )
        blank = blank_actions(model, 1)
        actions = np.where(t[:, None] < 0, blank, input_dict["actions"].reshape(size - 1, -1))
        parts = (
            np.append(input_dict["returns_to_go"], return_to_go).astype(np.float32),
            input_dict["obs"].reshape(size, -1).astype(np.float32),
            np.concatenate([actions, blank]).astype(np.float32),
            np.append(t, t[-1] + 1).astype(np.int64),
        )
        window = Window(*(torch.from_numpy(part)[None].to(self._trainer.device) for part in parts))
        action = model.action_scale.to_action(model(window)[0, -1]).cpu().numpy()
        space = self._spaces[1]
        extra = {"returns_to_go": np.asarray(return_to_go)}
        return action.reshape(space.shape).astype(space.dtype)[()], [], extra

    def save(self, checkpoint_dir: str | os.PathLike[str] | None = None) -> results.Checkpoint:
        """Write a folder for `restore`. With a target return, `rlyard.load_policy` opens it too."""
        path = Path(checkpoint_dir or tempfile.mkdtemp(prefix="rlyard-dt-"))
        if not (path / _CHECKPOINT).exists() and path.is_dir() and any(path.iterdir()):
            path /= f"checkpoint_{self.iteration:06}"  # The folder holds other things.
        with atomic_folder(path, marker=_CHECKPOINT) as folder:
            if self.config.target_return is not None:
                DecisionTransformerPolicy(self._trainer.model, self._target_return()).save(folder)
            self._trainer.save(
                folder / _CHECKPOINT, iteration=self.iteration, seconds=self._seconds
            )
        return results.Checkpoint(path)

    def restore(self, checkpoint: str | os.PathLike[str]) -> None:
        notes = self._trainer.restore(Path(checkpoint) / _CHECKPOINT)
        self.iteration, self._seconds = int(notes["iteration"]), notes["seconds"]
        self._iterations_since_restore, self._seconds_since_restore = 0, 0.0

    def stop(self) -> None:
        """Free the training data. No worker or environment outlives the call that made it."""
        self._trainer.forget_data()
