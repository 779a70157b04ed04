"""PPO on arrays: Stable-Baselines3's update, with roll-outs and networks of our own.

This trains on tasks whose streams restart in bulk, with any of the `Extensions`, and from a start.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import FloatSchedule

from rlyard.agents.baselines.feedforward import Architecture, FeedForwardPolicy, architecture_of
from rlyard.agents.baselines.joined import training_envs
from rlyard.agents.baselines.ppo.config import PPOConfig
from rlyard.agents.baselines.ppo.networks import ActorCritic
from rlyard.agents.baselines.ppo.recurrent import RecurrentPolicy
from rlyard.agents.baselines.ppo.sampling import Sampler
from rlyard.agents.baselines.ppo.streams import Streams
from rlyard.agents.baselines.sb3 import (
    intervals_for,
    logged_metrics,
    moments_as_tensors,
    restore_moments,
)
from rlyard.learning.job import TrainingJob
from rlyard.learning.scaling import Interface
from rlyard.learning.starting import CRITIC_SHARE, hold_still, take_weights
from rlyard.learning.trainer import Metrics, State, Trainer
from rlyard.system.devices import choose_device
from rlyard.system.errors import UserError
from rlyard.system.seeding import stream_seed


class Update(PPO):
    """The library's PPO with no environment, so that only its `train` can be used."""

    def __init__(self, networks: ActorCritic, config: PPOConfig, actions: Any) -> None:
        super().__init__(
            "MlpPolicy",
            env=None,  # type: ignore[arg-type]
            batch_size=config.batch_size,
            n_epochs=config.epochs,
            ent_coef=1.0,  # The networks weigh their own bonuses.
            device="cpu",  # It is given every tensor, and moves none.
            _init_setup_model=False,
        )
        self.policy, self.action_space = networks, actions  # type: ignore[assignment]
        self.clip_range = FloatSchedule(config.clip)
        self.set_logger(Logger(None, []))

    def learn_from(self, rollout: Any, learning_rate: float) -> Metrics:
        """Make all of the passes over a roll-out, and return the library's metrics."""
        self.rollout_buffer, self.lr_schedule = rollout, FloatSchedule(learning_rate)
        self.train()
        metrics = logged_metrics(self)
        del metrics["n_updates"]  # It would start again from 0 in a resumed run.
        return metrics


class BatchedPPOTrainer(Trainer):
    """Trains PPO on arrays. A step is one roll-out and the updates on it."""

    unit = "step"
    networks: ActorCritic

    def __init__(self, config: PPOConfig, job: TrainingJob) -> None:
        super().__init__()
        task = job.simulator
        if task.has_bulk_env:
            wanted = config.for_bulk(task.is_batched, config.environments).environments
            envs: Sequence[Any] = [job.keep_open(task.make_bulk_env(wanted))]
            config = config.for_bulk(task.is_batched, envs[0].context.batch_size)
        else:
            envs = training_envs(job, config.environments)
        context, device = envs[0].context, choose_device(job.device)
        interface = Interface.in_context(context, config.observations)
        if config.log_barrier and not interface.action_choices:
            raise UserError(f"log_barrier is for discrete actions, not {context.action_space}.")
        self.config, self.total, self.intervals = config, config.steps, intervals_for(config)
        self.streams = Streams(
            envs, task.has_bulk_env, interface, job.seed, config.critic_sees_state
        )
        torch.manual_seed(stream_seed(job.seed, "model"))
        shape = Architecture(widths=config.widths, activation=config.activation, squash=False)
        shape = architecture_of(job.start) or shape
        self.networks = ActorCritic(interface, shape, config, self.streams.seen.shape[1]).to(device)
        self.networks.optimizer = torch.optim.Adam(
            self.networks.parameters(), eps=1e-5, fused=device.type == "cpu"
        )
        self.optimizers = {"policy": self.networks.optimizer}
        self.sampler = Sampler(self.streams, self.networks, config, device)
        self._update = Update(self.networks, config, context.action_space)
        self._normalisers = {
            "observations": self.sampler.observations,
            "returns": self.sampler.returns,
        }

    def start_from(self, policy: FeedForwardPolicy) -> None:
        networks, scale = self.networks, policy.networks.standardise
        take_weights(networks.actor, policy.networks)
        self.sampler.fixed_scale = scale.mean.numpy(), scale.deviation.numpy()
        rollout = self.config.rollout_steps * self.streams.count
        first = max(CRITIC_SHARE * self.total, rollout) if self.total > rollout else 0
        held = (each for name, each in networks.named_parameters() if not name.startswith("critic"))
        hold_still([networks.optimizer], held, lambda: self.position <= first)

    def start(self) -> None:
        config = self.config
        print(
            f"PPO takes {config.steps:,} steps in {self.streams.count:,} environments, with "
            f"rollout_steps {config.rollout_steps}, batch_size {config.batch_size}, "
            f"epochs {config.epochs} and learning_rate {config.learning_rate:g}"
        )

    def step(self) -> Metrics:
        config, networks, before = self.config, self.networks, self.position
        rollout, result = self.sampler.play()
        self.progress.note_rewards(
            result.rewards[result.is_real], result.terminated[result.is_real]
        )
        self.position = self.env_steps = before + int(result.is_real.sum())
        done = min(self.position / self.total, 1)
        share = 1 - done * (1 - config.final_bonus_share)
        networks.entropy_bonus = share * config.entropy_bonus
        networks.log_barrier = share * config.log_barrier
        rate = config.learning_rate * (1 - done * (1 - config.final_learning_rate_share))
        metrics = self._update.learn_from(rollout, rate)
        metrics["entropy_loss"] = -torch.stack(networks.entropies).mean().item()
        networks.entropies.clear()
        if returns := self.streams.returns:
            metrics["episode_return"], self.streams.returns = fmean(returns), []
        every = self.intervals.validate  # Checkpoints come with validations.
        if self.streams.history is None and self.position // every > before // every:
            self.streams.begin(self.streams.era + 1)
            self.sampler.discounted[:] = 0
        return metrics

    @torch.no_grad()
    def current_policy(self) -> FeedForwardPolicy:
        actor = copy.deepcopy(self.networks.actor)
        own = slice(actor.features.size)  # Any further inputs are the critic's.
        actor.standardise.mean.copy_(torch.from_numpy(self.sampler.mean[own]))
        actor.standardise.deviation.copy_(torch.from_numpy(self.sampler.deviation[own]))
        return (RecurrentPolicy if self.config.recurrent else FeedForwardPolicy)("ppo", actor)

    def state(self) -> State:
        history = self.streams.history
        tensors = moments_as_tensors(self._normalisers)
        tensors["history"] = torch.from_numpy(np.array(history or ()))
        tensors["memory"] = self.sampler.state
        tensors["discounted"] = torch.from_numpy(self.sampler.discounted)
        era = self.streams.era + (history is None)
        return State({"steps": self.position, "era": era}, tensors)

    def restore(self, state: State, /) -> None:
        self.position = self.env_steps = state.notes["steps"]
        restore_moments(self._normalisers, state.tensors)
        with torch.random.fork_rng([]):  # An environment might draw from torch's generator.
            self.streams.begin(state.notes["era"], list(state.tensors["history"].numpy()))
        self.sampler.state = state.tensors["memory"].to(self.sampler.state.device)
        self.sampler.discounted = state.tensors["discounted"].numpy().copy()
