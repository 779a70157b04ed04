"""Keeping SAC's actor near the policy that it starts from, while its critics are still wrong.

The actor climbs the critics' slope, so it loses a good policy far faster than PPO's would.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from rlyard.agents.baselines.feedforward import FeedForward
from rlyard.agents.baselines.sac.config import SACConfig
from rlyard.learning.starting import GENTLER, hold_still

_START_DEVIATION = 0.3  # A policy is stored without its noise.
_MOST_CRITIC_UPDATES, _MOST_CRITIC_SHARE = 2000, 0.25
_PULLED_UPDATES = 10_000
_VALUE_WEIGHT = 2.5  # The alpha of TD3+BC (Fujimoto and Gu 2021), whose scaling the pull has.


@torch.no_grad()
def ease_in(model: Any, source: FeedForward, config: SACConfig, steps: Callable[[], int]) -> None:
    """Hold the actor still at first, and then pull its means to the source's, less and less."""
    actor, source = model.actor, copy.deepcopy(source).to(model.device)
    actor.log_std.weight.zero_()
    actor.log_std.bias.fill_(math.log(_START_DEVIATION))
    all_updates = (config.steps - config.random_steps) / model.n_envs
    held_updates = min(_MOST_CRITIC_UPDATES, _MOST_CRITIC_SHARE * all_updates)

    def free_updates() -> float:
        return (steps() - config.random_steps) / model.n_envs - held_updates

    def pull_and_slow_down(*_: object) -> None:
        actor.optimizer.param_groups[0]["lr"] = GENTLER * config.learning_rate
        if not 0 <= (done := free_updates() / _PULLED_UPDATES) < 1:
            return
        batch = model.replay_buffer.sample(config.batch_size, model.get_vec_normalize_env())
        with torch.no_grad():
            size = torch.cat(model.critic(batch.observations, batch.actions)).abs().mean()
            wanted = source(batch.observations.float())
        with torch.enable_grad():
            gap = functional.mse_loss(actor(batch.observations, deterministic=True), wanted)
            ((1 - done) * size / _VALUE_WEIGHT * gap).backward()

    actor.optimizer.register_step_pre_hook(pull_and_slow_down)
    optimizers = actor.optimizer, model.ent_coef_optimizer
    hold_still(optimizers, [*actor.parameters(), model.log_ent_coef], lambda: free_updates() < 0)
