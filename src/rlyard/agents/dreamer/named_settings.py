"""Named sets of changes to `DreamerConfig`'s defaults."""

from __future__ import annotations

from typing import Any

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
    "loss_scales": {"kl": 0.03},  # A small object has little error to pay for its nats with.
    "encoder": _SMALL["encoder"] | {"cnn_kernels": (4, 3)},
    "decoder": _SMALL["decoder"] | {"cnn_kernels": (6, 6)},
}

NAMED_SETTINGS: dict[str, dict[str, Any]] = {
    "paper": _PAPER,
    "small": _SMALL,
    "small_pixels": _SMALL_PIXELS,
}
