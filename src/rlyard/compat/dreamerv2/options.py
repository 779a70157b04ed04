"""dreamerv2's keys and named configs, and what they mean here."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any, Self

from rlyard.agents.dreamer.config import DreamerConfig
from rlyard.agents.dreamer.named_settings import NAMED_SETTINGS, starting_values
from rlyard.compat.dreamerv2.config import Config
from rlyard.compat.notices import UnusedOptionWarning
from rlyard.system.errors import suggestion

# `train` itself reads these. `task` is only a label, for the user's own script to read.
_RUN = {"logdir": "/dev/null", "seed": 0, "device": "auto", "task": "dmc_walker_walk"}
_ONE_ENVIRONMENT = "train plays the one environment that it is given"
_UNUSED: dict[str, tuple[Any, str]] = {
    "jit": (True, "it switched TensorFlow's compiler"),
    "envs": (1, _ONE_ENVIRONMENT),
    "envs_parallel": ("none", _ONE_ENVIRONMENT),
    "dmc_camera": (-1, _ONE_ENVIRONMENT),
    "atari_grayscale": (True, _ONE_ENVIRONMENT),
}


class _Options(Config):
    def update(self, *args: Any, **kwargs: Any) -> Self:  # type: ignore[override]
        updated = super().update(*args, **kwargs)
        for key, (default, reason) in _UNUSED.items():
            if updated[key] not in (self[key], default):
                message = f"{key}={updated[key]!r} has no effect: {reason}."
                warnings.warn(message, UnusedOptionWarning, stacklevel=2)
        return updated


defaults: Config = _Options(
    _RUN
    | DreamerConfig().model_dump(exclude={"setting", "observations", "predicted"})
    | {key: default for key, (default, _) in _UNUSED.items()}
)


def complete(config: Mapping[str, Any]) -> Config:
    """Return the config with defaults for any missing keys, and warn about unknown ones."""
    if isinstance(config, _Options):
        return config
    values, known = Config(config).flat, defaults.flat
    for key in sorted(values.keys() - known.keys()):  # The user's script may have its own.
        message = f"train doesn't use the key {key}. {suggestion(key, known)}"
        warnings.warn(message.partition(" Choose from")[0], UnusedOptionWarning, stacklevel=3)
    ours = defaults.update({key: value for key, value in values.items() if key in known})
    return Config(values | ours.flat)


def native(config: Config) -> DreamerConfig:
    values = {
        key: each for key, each in config.plain().items() if key in DreamerConfig.model_fields
    }
    return DreamerConfig.parse(values, "config")


def _reading(**keys: str) -> dict[str, Any]:
    return {network: dict(keys) for network in ("encoder", "decoder")}


def _rates(model: float, actor: float, critic: float) -> dict[str, float]:
    return {"model_opt.lr": model, "actor_opt.lr": actor, "critic_opt.lr": critic}


_PIXELS = _reading(mlp_keys="$^", cnn_keys="image")
_CONTROL_SUITE = _rates(3e-4, 8e-5, 8e-5) | {
    "task": "dmc_walker_walk",
    "rssm": {"hidden": 200, "deter": 200},
    "action_repeat": 2,
    "prefill": 1000,
    "pretrain": 100,
    "eval_every": 10_000,
    "replay.prioritize_ends": False,
    "clip_rewards": "identity",
    "pred_discount": False,
    "grad_heads": ["decoder", "reward"],
    "kl.free": 1.0,
    "actor_ent": 1e-4,
}

# Pass one to `defaults.update`.
configs: dict[str, dict[str, Any]] = {
    "atari": {
        **_PIXELS,
        **_rates(2e-4, 4e-5, 1e-4),
        "task": "atari_pong",
        "rssm": {"hidden": 600, "deter": 600},
        "action_repeat": 4,
        "time_limit": 27_000,
        "steps": 50_000_000,
        "prefill": 50_000,
        "train_every": 16,
        "eval_every": 250_000,
        "loss_scales": {"kl": 0.1, "discount": 5.0},
        "discount": 0.999,
        "actor_ent": 1e-3,
    },
    "crafter": {
        **_PIXELS,
        **_rates(1e-4, 1e-4, 1e-4),
        "task": "crafter_reward",
        r".*\.norm": "layer",
        "discount": 0.999,
        "actor_ent": 3e-3,
        "log_keys_sum": "^log_reward$",
        "log_keys_max": "^log_achievement_.*",
    },
    "dmc_vision": _CONTROL_SUITE | _PIXELS,
    "dmc_proprio": _CONTROL_SUITE | _reading(mlp_keys=".*", cnn_keys="$^"),
    "debug": {
        "time_limit": 100,
        "prefill": 100,
        "log_every": 300,
        "eval_every": 300,
        "dataset": {"batch": 10, "length": 10},
        "replay": {"minlen": 10, "maxlen": 30},
    },
    **NAMED_SETTINGS,
    "version_3": {"version": 3} | starting_values("defaults", is_version_3=True),
    "small_3": {"version": 3} | starting_values("small", is_version_3=True),
}
