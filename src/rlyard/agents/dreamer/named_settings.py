"""Named sets of changes to `DreamerConfig`'s defaults.

In version 3, the small settings use Muon, with which a small model learns in far fewer updates than
with Adam. Their rates are high, and decay so that the last weights are not noisy. They were tuned
with the first DreamerV3 paper's gradient and losses: `actor_grad` and `loss_scales` give the
present ones.
"""

from __future__ import annotations

from typing import Any

from rlyard.system.settings import merged

# The Atari agent, with the hyperparameters of the paper's Table D.1.
_PAPER = {
    "rssm": {"hidden": 600, "deter": 600},
    "dataset": {"batch": 50, "length": 50},
    "train_every": 4,
    "loss_scales": {"kl": 0.1},
    "discount": 0.995,
    "actor_ent": 1e-3,
    "model_opt": {"lr": 2e-4},
    "actor_opt": {"lr": 4e-5},
    "critic_opt": {"lr": 1e-4},
}

_SMALL_HEAD = {"layers": 2, "units": 64, "act": "silu"}
# For vector observations on one core. With few updates to spend, the rates are far higher.
_SMALL: dict[str, Any] = {
    "rssm": {"hidden": 64, "deter": 64, "stoch": 16, "discrete": 4, "act": "silu", "norm": "layer"},
    "encoder": {"mlp_layers": (64,), "cnn_depth": 8, "act": "silu"},
    "decoder": {"mlp_layers": (64, 64), "cnn_depth": 8, "act": "silu"},
    **dict.fromkeys(("reward_head", "discount_head", "actor", "critic", "expl_head"), _SMALL_HEAD),
    "disag_models": 5,
    "dataset": {"batch": 32, "length": 16},
    "replay": {"minlen": 16, "maxlen": 16, "piece": 240, "prioritize_ends": False},
    "imag_horizon": 12,
    "imag_starts": 128,
    "standardise": True,
    "clip_rewards": "identity",
    "loss_scales": {"kl": 0.1, "discount": 5.0},
    "eval_state_mean": True,
    "model_opt": {"lr": 3e-3},
    "actor_opt": {"lr": 3e-4},
    "critic_opt": {"lr": 2e-3},
    "expl_opt": {"lr": 1e-3},
    "slow_target_update": 10,
    "prefill": 1000,
    "pretrain": 100,
    "log_every": 1000,
    "eval_every": 5000,
}

# The same, with convolutions that cover every pixel of a 16 by 16 image.
_SMALL_PIXELS = _SMALL | {
    "render_size": (16, 16),
    "rssm": _SMALL["rssm"] | {"norm": "none"},
    "loss_scales": {"kl": 0.03},  # A higher weight would make the model ignore small objects.
    "encoder": _SMALL["encoder"] | {"cnn_kernels": (4, 3)},
    "decoder": _SMALL["decoder"] | {"cnn_kernels": (6, 6)},
}

NAMED_SETTINGS: dict[str, dict[str, Any]] = {
    "paper": _PAPER,
    "small": _SMALL,
    "small_pixels": _SMALL_PIXELS,
}

_NETWORKS = ("rssm", "encoder", "decoder", "reward_head", "discount_head", "actor", "critic")
# DreamerV3's Table W.1. The KL terms weigh 0.5 for the prior and 0.1 for the posterior.
_VERSION_3: dict[str, Any] = {
    **{network: {"act": "silu", "norm": "layer"} for network in _NETWORKS},
    "replay": {"prioritize_ends": False, "ongoing": True, "by_length": True},
    "clip_rewards": "identity",
    "loss_scales": {"kl": 0.6, "reward": 1.0, "discount": 1.0},
    "kl": {"free": 1.0, "balance": 5 / 6, "free_avg": False},
    "model_opt": {"eps": 1e-8, "clip": 1000, "wd": 0},
    "actor_opt": {"wd": 0},
    "critic_opt": {"wd": 0},
    "discount": 0.997,
    "imag_horizon": 15,
    "actor_ent": 3e-4,
    "slow_target_update": 1,
    "slow_target_fraction": 0.02,
    "slow_baseline": False,
}
# What the authors have changed since, in their package dreamer 3.3.1. The prior's KL term weighs 1.
_LARGE_3 = {
    **{f"{network}_opt": {"lr": 4e-5} for network in ("model", "actor", "critic")},
    "loss_scales": {"kl": 1.1, "replay_critic": 0.3},
    "kl": {"balance": 10 / 11},
    "actor_grad": "reinforce",
}
_SMALL_3 = {
    "bins": 127,
    "discount": 0.99,
    "final_lr_share": 0.02,
    # A small model's errors add up within a few steps, so the critic takes over sooner.
    **{"imag_horizon": 8, "imag_starts": 192, "discount_lambda": 0.9, "actor_ent": 2e-3},
    "eval_state_mean": False,  # The networks have only ever seen drawn latents.
    "loss_scales": {"discount": 5.0},
    "rssm": {"hidden": 96, "deter": 96, "stoch": 12, "discrete": 8},
    "model_opt": {"opt": "muon", "lr": 4e-3},
    "actor_opt": {"opt": "muon", "lr": 1.2e-3},
    "critic_opt": {"opt": "muon", "lr": 3e-3},
}


def starting_values(setting: str, is_version_3: bool) -> dict[str, Any]:
    named = NAMED_SETTINGS.get(setting, {})
    if not is_version_3:
        return named
    return merged(merged(named, _VERSION_3), _SMALL_3 if "small" in setting else _LARGE_3)
