"""Dreamer's settings when it starts from a trained world model and actor."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rlyard.agents.dreamer.config import DreamerConfig
from rlyard.learning.starting import GENTLER
from rlyard.system.errors import UserError

# These decide what the stored networks are, what they are given, and how they act.
_FIXED = (
    *("rssm", "encoder", "decoder", "reward_head", "discount_head", "actor", "bins"),
    *("pred_discount", "tabular_latent", "render_size", "shrink_images", "observations"),
    *("predicted", "standardise", "clip_rewards", "action_repeat", "eval_state_mean", "eval_noise"),
)
_MOST_CRITIC_UPDATES, _MOST_CRITIC_SHARE = 200, 0.25


def settings_of_start(stored: Mapping[str, Any], config: DreamerConfig) -> dict[str, Any]:
    source = DreamerConfig.parse(stored["model"], "The policy's settings")
    if source.version != config.version:  # Every other default follows from the version.
        raise UserError(f"the policy is of Dreamer's version {source.version}. Set that version.")
    return source.model_dump(mode="json", include=set(_FIXED))


def settings_for_fine_tuning(config: DreamerConfig) -> dict[str, Any]:
    """Return lower rates for the trained networks, and no search: the actor knows where to go."""
    return {
        "model_opt": {"lr": GENTLER * config.model_opt.lr},
        "actor_opt": {"lr": GENTLER * config.actor_opt.lr},
        "expl_behavior": "greedy",
        "expl_until_found": 0,
        "actor_ent_start": 1.0,
        "discount_start": None,
    }


def critic_updates(config: DreamerConfig) -> float:
    """Return how many updates the new critic gets before the actor follows it."""
    online = max(config.steps - config.prefill, 0) * config.train_steps / (config.train_every or 1)
    return min(_MOST_CRITIC_UPDATES, _MOST_CRITIC_SHARE * (config.pretrain + online))
