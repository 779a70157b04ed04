"""The options of RLlib's MB-MPO. Their defaults are rlyard's, which suit a CPU."""

from __future__ import annotations

import math
import warnings
from typing import Any

from rlyard.agents.mbmpo import config as native
from rlyard.compat.notices import UnusedOptionWarning
from rlyard.compat.rllib_options import ONE_PROCESS, ChainedConfig
from rlyard.system.errors import UserError

# RLlib's names for our settings.
_SETTINGS = {
    "train_batch_size": "steps",
    "num_maml_steps": "meta_steps",
    "maml_optimizer_steps": "meta_epochs",
    "num_envs_per_worker": "starts",
    "horizon": "horizon",
    "gamma": "discount",
    "lambda_": "gae_lambda",
    "inner_lr": "inner_learning_rate",
    "lr": "meta_learning_rate",
    "clip_param": "clip",
}
_ENSEMBLE = {
    "ensemble_size": "members",
    "lr": "learning_rate",
    "batch_size": "batch_size",
    "valid_split_ratio": "validation_share",
}
_OURS = native.MBMPOConfig()
_OPTIONS: dict[str, Any] = {
    **{theirs: getattr(_OURS, ours) for theirs, ours in _SETTINGS.items()},
    **dict.fromkeys(("env", "num_gpus", "seed", "evaluation_interval")),
    "env_config": {},
    "evaluation_duration": 10,
    "model": {"fcnet_hiddens": [_OURS.width] * _OURS.layers},
    "dynamics_model": {
        **{theirs: getattr(_OURS.ensemble, ours) for theirs, ours in _ENSEMBLE.items()},
        "fcnet_hiddens": [_OURS.ensemble.width] * _OURS.ensemble.layers,
    },
}
_FIXED: dict[str, Any] = {
    "framework": "torch",
    "inner_adaptation_steps": 1,
    "use_gae": True,
    "entropy_coeff": 0.0,
    "evaluation_duration_unit": "episodes",
}
_CLIPPED, _BASELINE = "only the clipped objective limits a step", "the baseline is fitted apart"
_WORKERS = ("num_rollout_workers", "num_env_runners", "evaluation_num_workers")
_NO_EFFECT: dict[str, tuple[Any, str]] = {
    **dict.fromkeys((*_WORKERS, "num_cpus_per_worker", "num_gpus_per_worker"), (0, ONE_PROCESS)),
    **dict.fromkeys(("kl_coeff", "kl_target"), (0, _CLIPPED)),
    **dict.fromkeys(("vf_loss_coeff", "vf_clip_param"), (None, _BASELINE)),
    "grad_clip": (1, "the gradient's norm is always kept to 1"),
    "create_env_on_local_worker": (True, ONE_PROCESS),
    "rollout_fragment_length": (None, "train_batch_size counts an iteration's real steps"),
    "batch_mode": ("truncate_episodes", "an episode may span iterations"),
    "normalize_actions": (True, "actions are always scaled to their bounds"),
    "clip_actions": (True, "actions are always kept within their bounds"),
    "disable_env_checking": (True, "environments are not checked"),
    "log_level": (None, "nothing is logged"),
}
# Keys of the networks' options that have one behaviour here.
_ALWAYS = {"fcnet_activation": "relu", "free_log_std": True, "vf_share_layers": False}
_ALWAYS |= {"normalize_data": True, "custom_model": None}
_NESTED_KEYS = {
    "model": {"fcnet_hiddens", *_ALWAYS},
    "dynamics_model": {"fcnet_hiddens", "train_epochs", *_ENSEMBLE, *_ALWAYS},
}


class MBMPOOptions(ChainedConfig):
    """This holds and checks the options of RLlib's MB-MPO. `MBMPOConfig` adds `build`."""

    NAME = "MBMPOConfig"
    OPTIONS, FIXED, NO_EFFECT, NESTED_KEYS = _OPTIONS, _FIXED, _NO_EFFECT, _NESTED_KEYS

    def _sizes(self, network: str) -> dict[str, int]:
        options = self[network]
        if options.get("custom_model") is not None:
            raise UserError(f"MBMPOConfig can't honour {network}['custom_model'].")
        for key in sorted(options.keys() & _ALWAYS.keys()):
            if options[key] != _ALWAYS[key]:
                message = f"{network}[{key!r}] has no effect: it is always {_ALWAYS[key]!r}."
                warnings.warn(message, UnusedOptionWarning, stacklevel=4)
        if len(set(widths := options["fcnet_hiddens"])) != 1:
            raise UserError(f"{network}['fcnet_hiddens'] must have one width here, not {widths}.")
        return {"width": widths[0], "layers": len(widths)}

    def native(self) -> native.MBMPOConfig:
        """Return these options as the settings of rlyard's MB-MPO."""
        dynamics = self.dynamics_model
        ensemble = {ours: dynamics[theirs] for theirs, ours in _ENSEMBLE.items()}
        if "train_epochs" in dynamics:
            batches = math.ceil(self.train_batch_size / max(dynamics["batch_size"], 1))
            ensemble["max_updates"] = dynamics["train_epochs"] * batches
        values = {ours: self[theirs] for theirs, ours in _SETTINGS.items()} | self._sizes("model")
        values["ensemble"] = ensemble | self._sizes("dynamics_model")
        return native.MBMPOConfig.parse(values, "MBMPOConfig")

    @property
    def device(self) -> str:
        return "auto" if self.num_gpus is None else "cuda" if self.num_gpus else "cpu"
