"""Playing a roll-out of batched PPO, with no Python loop over its streams."""

from __future__ import annotations

import numpy as np
import torch
from stable_baselines3.common.running_mean_std import RunningMeanStd
from torch import Tensor

from rlyard.agents.baselines.feedforward import CLIP
from rlyard.agents.baselines.ppo.config import PPOConfig
from rlyard.agents.baselines.ppo.networks import ActorCritic
from rlyard.agents.baselines.ppo.rollout import Rollout, generalised_advantages
from rlyard.agents.baselines.ppo.streams import Result, Streams
from rlyard.system.devices import upload

_LEAST_VARIANCE = 1e-8  # As in `VecNormalize`.


class Sampler:
    """This plays roll-outs, and scales observations and rewards as `VecNormalize` does."""

    def __init__(
        self, streams: Streams, networks: ActorCritic, config: PPOConfig, device: torch.device
    ) -> None:
        self._streams, self._networks = streams, networks
        self._config, self._device = config, device
        self.observations = RunningMeanStd(shape=streams.seen.shape[1:])
        self.returns = RunningMeanStd()
        self.state = torch.zeros(streams.count, networks.memory_size, device=device)
        self.discounted = np.zeros(streams.count)  # Each episode's rewards so far.
        # The mean and deviation of the first inputs, where a policy to start from has fixed them.
        self.fixed_scale = np.zeros(0), np.zeros(0)

    @property
    def mean(self) -> np.ndarray:
        """Return what is taken off each input."""
        fixed = self.fixed_scale[0]
        return np.concatenate([fixed, self.observations.mean[len(fixed) :]])

    @property
    def deviation(self) -> np.ndarray:
        """Return what each input is divided by."""
        fixed = self.fixed_scale[1]
        own = np.sqrt(self.observations.var[len(fixed) :] + _LEAST_VARIANCE)
        return np.concatenate([fixed, np.maximum(own, self._config.least_observation_scale)])

    def _scaled(self, seen: np.ndarray) -> Tensor:
        scaled = seen - self.mean.astype(np.float32)
        scaled /= self.deviation.astype(np.float32)
        return upload(scaled, self._device).clamp_(-CLIP, CLIP)

    @torch.no_grad()
    def play(self) -> tuple[Rollout, Result]:
        """Play a roll-out. Return it, and the environment's own results as (time, stream)."""
        streams, networks, device = self._streams, self._networks, self._device
        rows, masks, results, cuts, reached = [], [], [], [], []
        for time in range(steps := self._config.rollout_steps):
            if not (waiting := streams.waiting).all():
                self.observations.update(streams.seen[~waiting] if waiting.any() else streams.seen)
            seen, starts = self._scaled(streams.seen), upload(streams.starts, device)
            before = self.state * ~starts[:, None]
            self.state = networks.remember(seen, before)
            mask = streams.action_mask()
            masks.append(None if mask is None else upload(mask, device))
            actions, log_probabilities = networks.sample(seen, self.state, masks[-1])
            results.append(result := streams.step(actions.cpu().numpy()))
            # At a cut, what the step led to has a value, but is not the next step's input.
            cuts.append((result.ended | (time == steps - 1)) & ~result.terminated)
            reached.append(streams.reached[cuts[-1]])
            rows.append((seen, before, self.state, starts, actions, log_probabilities))
        seen, before, after, starts, actions, log_probabilities = map(
            torch.stack, zip(*rows, strict=True)
        )
        result = Result(*map(np.stack, zip(*results, strict=True)))
        values, is_cut = networks.values(seen, after), np.stack(cuts)
        last = self._scaled(np.concatenate(reached))
        last_values = networks.values(last, networks.remember(last, after[upload(is_cut, device)]))
        advantages = self._advantages(
            result, values.cpu().numpy(), is_cut, last_values.cpu().numpy()
        )
        rollout = Rollout(
            seen=seen,
            masks=_stacked_masks(masks),
            states=before,
            starts=starts,
            is_real=upload(result.is_real, device),
            actions=actions,
            log_probabilities=log_probabilities,
            all_values=values,
            advantages=upload(advantages.astype(np.float32), device),
            sequence_length=self._config.sequence_length if self._config.recurrent else None,
        )
        return rollout, result

    def _advantages(
        self, result: Result, values: np.ndarray, is_cut: np.ndarray, last_values: np.ndarray
    ) -> np.ndarray:
        next_values = np.roll(values, -1, axis=0) * ~result.terminated
        next_values[is_cut] = last_values
        rewards, config = self._scaled_rewards(result), self._config
        return generalised_advantages(
            rewards, values, next_values, result.ended, config.discount, config.gae_lambda
        )

    def _scaled_rewards(self, result: Result) -> np.ndarray:
        sums = np.empty(result.rewards.shape)
        for time, (rewards, ended) in enumerate(zip(result.rewards, result.ended, strict=True)):
            sums[time] = self._config.discount * self.discounted + rewards
            self.discounted = sums[time] * ~ended
        self.returns.update(sums[result.is_real])
        return np.clip(result.rewards / np.sqrt(self.returns.var + _LEAST_VARIANCE), -CLIP, CLIP)


def _stacked_masks(masks: list[Tensor | None]) -> Tensor | None:
    if (some := next((mask for mask in masks if mask is not None), None)) is None:
        return None
    return torch.stack([torch.ones_like(some) if mask is None else mask for mask in masks])
