"""A trainer around an algorithm of Stable-Baselines3. It stores arrays, and no pickles."""

from __future__ import annotations

import logging
import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

from rlyard.agents.baselines.config import OnlineConfig
from rlyard.agents.baselines.feedforward import CLIP, Architecture, FeedForward, FeedForwardPolicy
from rlyard.agents.baselines.joined import training_envs
from rlyard.agents.baselines.sb3_env import TaskVecEnv
from rlyard.learning.job import TrainingJob
from rlyard.learning.scaling import Interface
from rlyard.learning.starting import take_weights
from rlyard.learning.trainer import Intervals, Metrics, State, Trainer
from rlyard.system.devices import choose_device
from rlyard.system.seeding import stream_seed

logger = logging.getLogger(__name__)

_IN_PLAY = "in_play/"  # This starts the names of a checkpoint's arrays for the episodes in play.
_MOMENTS = ("mean", "var", "count")
_ENDLESS_COUNT = 1e18  # No new observation moves a mean of this many.


class SB3Trainer(Trainer):
    """The base of PPO's and SAC's trainers.

    A subclass sets `model`, `networks` and `optimizers`, and says which layers act.

    A resumed run replays the episodes that were in play, so it ends as an unbroken one would.
    """

    unit = "step"
    model: Any
    steps_at_once: int  # The steps that one call of the library's `learn` takes.

    def __init__(
        self,
        algorithm: str,
        config: OnlineConfig,
        job: TrainingJob,
        architecture: Architecture,
        scales_rewards: bool,
    ) -> None:
        super().__init__()
        self._algorithm, self._config, self._architecture = algorithm, config, architecture
        envs, self._seed = training_envs(job, config.environments), job.seed
        self._interface = Interface.in_context(envs[0].context, config.observations)
        self.task_env = TaskVecEnv(envs, self._interface, job.seed)
        self.task_env.on_rewards = self.progress.note_rewards
        self.env = VecNormalize(
            self.task_env, norm_reward=scales_rewards, clip_obs=CLIP, gamma=config.discount
        )
        self.device, self.total = choose_device(job.device), config.steps
        # The arguments that every algorithm of the library takes.
        self.arguments: dict[str, Any] = {"gamma": config.discount, "device": self.device}
        self.arguments["seed"] = stream_seed(job.seed, "model")
        self.intervals = intervals_for(config)
        self._normalisers = {"observations": self.env.obs_rms, "returns": self.env.ret_rms}

    @abstractmethod
    def acting_layers(self) -> Sequence[nn.Module]:
        """Return the modules that lead from an observation to the most likely action, in order."""

    @torch.no_grad()
    def start_from(self, policy: FeedForwardPolicy) -> None:
        take_weights(source := self.current_policy().networks, policy.networks)
        ours = [weight for layer in self.acting_layers() for weight in layer.parameters()]
        for weight, theirs in zip(ours, source.layers.parameters(), strict=True):
            weight.copy_(theirs)
        moments: Any = self.env.obs_rms
        mean, deviation = (each.cpu().double().numpy() for each in source.standardise.buffers())
        moments.mean, moments.var = mean, deviation**2 - self.env.epsilon
        moments.count = _ENDLESS_COUNT

    def start(self) -> None:
        self.model.set_logger(Logger(None, []))  # Its own would make a folder at each call.

    def step(self) -> Metrics:
        steps = min(self.steps_at_once, self.total - self.position)
        self.model.learn(steps, log_interval=None, reset_num_timesteps=False)
        self.position = self.env_steps = int(self.model.num_timesteps)
        metrics = logged_metrics(self.model)
        if returns := self.task_env.returns:
            metrics["episode_return"], self.task_env.returns = fmean(returns), []
        return metrics

    @torch.no_grad()
    def current_policy(self) -> FeedForwardPolicy:
        with torch.random.fork_rng([]):  # Its first weights must not use up training's draws.
            networks = FeedForward(self._interface, self._architecture)
        moments: Any = self.env.obs_rms
        networks.standardise.mean.copy_(torch.from_numpy(moments.mean))
        networks.standardise.deviation.copy_(
            torch.from_numpy(np.sqrt(moments.var + self.env.epsilon))
        )
        networks.to(self.device)
        theirs = [weight for layer in self.acting_layers() for weight in layer.parameters()]
        for ours, weight in zip(networks.layers.parameters(), theirs, strict=True):
            ours.copy_(weight)
        return FeedForwardPolicy(self._algorithm, networks)

    def state(self) -> State:
        in_play: dict[str, np.ndarray] = {}
        if self.model._last_obs is not None:  # Otherwise the library has yet to start episodes.
            seen, discounted = np.asarray(self.env.get_original_obs()), self.env.returns
            in_play = self.task_env.episodes_in_play() | {"seen": seen, "discounted": discounted}
        tensors = {_IN_PLAY + name: torch.tensor(each) for name, each in in_play.items()}
        kind, keys, *rest = np.random.get_state()
        notes = {
            "steps": self.position,
            "episodes": self.task_env.episodes,
            "updates": self.model._n_updates,
            "numpy": [kind, np.asarray(keys).tolist(), *rest],
            "random_actions": self.model.action_space.np_random.bit_generator.state,
        }
        return State(notes, tensors | moments_as_tensors(self._normalisers))

    def restore(self, state: State, /) -> None:
        self.start()
        self.position = self.env_steps = self.model.num_timesteps = state.notes["steps"]
        self.task_env.episodes = state.notes["episodes"]
        restore_moments(self._normalisers, state.tensors)
        if not self._return_to_episodes(state):
            logger.warning("The episodes in play can't be repeated, so new ones start.")
            self.model.set_random_seed(stream_seed(self._seed, "model", self.position))

    def _return_to_episodes(self, state: State) -> bool:
        """Replay a checkpoint's episodes, and return whether they led to its observations."""
        names = [name for name in state.tensors if name.startswith(_IN_PLAY)]
        in_play = {name.removeprefix(_IN_PLAY): state.tensors[name].numpy() for name in names}
        if not in_play:  # An earlier release stored none.
            return False
        with torch.random.fork_rng([]):  # The environment must not use up training's draws.
            seen = self.task_env.replay(in_play)
        if not np.array_equal(seen, in_play["seen"]):
            return False
        model, self.env.old_obs, self.env.returns = self.model, seen, in_play["discounted"].copy()
        # The library resets its environments unless it finds these.
        model._last_obs, model._last_original_obs = self.env.normalize_obs(seen), seen.copy()
        model._last_episode_starts = in_play["ages"].ravel() == 0
        model._n_updates = state.notes["updates"]
        model.action_space.np_random.bit_generator.state = state.notes["random_actions"]
        np.random.set_state(tuple(state.notes["numpy"]))
        return True


def intervals_for(config: OnlineConfig) -> Intervals:
    between = math.ceil(config.steps / config.validations)
    return Intervals(min(config.log_every, between), between)


def logged_metrics(model: Any) -> Metrics:
    """Return the finite metrics that an algorithm of the library has logged."""
    logged = model.logger.name_to_value.items()
    return {key.removeprefix("train/"): float(each) for key, each in logged if math.isfinite(each)}


def moments_as_tensors(normalisers: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    """Return the state of the library's `RunningMeanStd`s, for a checkpoint."""
    return {
        f"{name}/{part}": torch.tensor(getattr(moments, part), dtype=torch.float64)
        for name, moments in normalisers.items()
        for part in _MOMENTS
    }


def restore_moments(normalisers: Mapping[str, Any], tensors: Mapping[str, torch.Tensor]) -> None:
    for name, moments in normalisers.items():
        for part in _MOMENTS:
            setattr(moments, part, tensors[f"{name}/{part}"].numpy()[()])
