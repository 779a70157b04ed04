"""The options of RLlib's Decision Transformer."""

from __future__ import annotations

from typing import Any

from rlyard.agents.dt.config import DecisionTransformerConfig
from rlyard.compat.rllib_options import ONE_PROCESS, ChainedConfig
from rlyard.system.errors import UserError

# The supported options, with RLlib's defaults.
_OPTIONS: dict[str, Any] = {
    "env": None,
    "env_config": {},
    "observation_space": None,
    "action_space": None,
    "normalize_actions": True,
    "clip_actions": False,
    "input_": "sampler",
    "input_config": {},
    "actions_in_input_normalized": False,
    "train_batch_size": 32,
    "lr": 1e-4,
    "grad_clip": None,
    "optimizer": {"weight_decay": 1e-4, "betas": (0.9, 0.95)},
    "model": {"max_seq_len": 5},
    "embed_dim": 128,
    "num_layers": 2,
    "num_heads": 1,
    "embed_pdrop": 0.1,
    "resid_pdrop": 0.1,
    "attn_pdrop": 0.1,
    "horizon": None,
    "target_return": None,
    "evaluation_interval": None,
    "evaluation_duration": 10,
    "evaluation_duration_unit": "episodes",
    "evaluation_config": {},
    "min_train_timesteps_per_iteration": 0,
    "min_time_s_per_iteration": None,
    "num_gpus": None,
    "seed": None,
}
# Options with only one supported value. Any other would change the result, so it is rejected.
_FIXED: dict[str, Any] = {
    "framework": "torch",
    "gamma": 1.0,
    "lr_schedule": None,
    "use_obs_output": False,
    "use_return_output": False,
    "loss_coef_actions": 1,
    "loss_coef_obs": 0,
    "loss_coef_returns_to_go": 0,
    "clip_rewards": None,
    "explore": False,
}
# Options about how RLlib distributes or stores its work, which have no effect here. Each has the
# value that matches our behaviour, and the reason.
_IN_MEMORY = "all episodes stay in memory, and batches are drawn from all of them"
_NO_EFFECT: dict[str, tuple[Any, str]] = {
    "evaluation_num_workers": (0, ONE_PROCESS),
    "evaluation_num_env_runners": (0, ONE_PROCESS),
    "evaluation_parallel_to_training": (False, ONE_PROCESS),
    "num_rollout_workers": (0, ONE_PROCESS),
    "num_env_runners": (0, ONE_PROCESS),
    "num_envs_per_worker": (1, "evaluation episodes are always played as one batch"),
    "num_cpus_per_worker": (None, ONE_PROCESS),
    "create_env_on_local_worker": (True, ONE_PROCESS),
    "rollout_fragment_length": (None, "nothing is sampled for training"),
    "batch_mode": ("complete_episodes", "nothing is sampled for training"),
    "replay_buffer_config": (None, _IN_MEMORY),
    "shuffle_buffer_size": (None, _IN_MEMORY),
    "postprocess_inputs": (True, "returns-to-go are always computed"),
    "always_attach_evaluation_results": (False, "only evaluating iterations have results"),
    "metrics_num_episodes_for_smoothing": (None, "each evaluation reports its own episodes"),
    "disable_env_checking": (True, "environments are not checked"),
    "log_level": (None, "nothing is logged"),
    "_disable_preprocessor_api": (True, "there are no preprocessors"),
}
_NESTED_KEYS = {
    "model": {"max_seq_len"},
    "optimizer": {"weight_decay", "betas"},
    "input_config": {"format", "paths"},
}


class DTOptions(ChainedConfig):
    """This holds and checks the options of RLlib's DT. `DTConfig` adds `build`."""

    NAME = "DTConfig"
    OPTIONS, FIXED, NO_EFFECT, NESTED_KEYS = _OPTIONS, _FIXED, _NO_EFFECT, _NESTED_KEYS

    @classmethod
    def overrides(cls, **options: Any) -> dict[str, Any]:
        """Check and return options for `evaluation_config`. Evaluation always plays greedily."""
        fixed = {"input_": "sampler", "input": "sampler", "explore": False}
        for name, value in options.items():
            if name not in ("env", "env_config") and (name, value) not in list(fixed.items()):
                raise UserError(f"DTConfig can't honour {name}={value!r} in evaluation_config.")
        return options

    def validate(self) -> None:
        self.overrides(**(self.evaluation_config or {}))
        if not self.embed_pdrop == self.resid_pdrop == self.attn_pdrop:
            raise UserError("embed_pdrop, resid_pdrop and attn_pdrop must be equal here.")
        if self.input_config.get("format", "json") != "json":
            raise UserError(
                f"DTConfig can't honour format={self.input_config['format']!r}, only json."
            )
        if self.evaluation_duration_unit not in ("episodes", "timesteps"):
            raise UserError("evaluation_duration_unit must be 'episodes' or 'timesteps'.")
        if not isinstance(self.evaluation_duration, int) or self.evaluation_duration < 1:
            raise UserError(f"evaluation_duration is {self.evaluation_duration!r}: give a count.")
        if self.evaluation_interval and self.target_return is None:
            raise UserError("Evaluation needs a target: .evaluation(target_return=...).")

    def native(self, horizon: int) -> DecisionTransformerConfig:
        """Return these options as the settings of rlyard's Decision Transformer."""
        values = {
            "context": self.model["max_seq_len"],
            "horizon": horizon,
            "width": self.embed_dim,
            "layers": self.num_layers,
            "heads": self.num_heads,
            "dropout": self.resid_pdrop,
            "batch_size": self.train_batch_size,
            "learning_rate": self.lr,
            "warmup_updates": 0,
            "gradient_clip": self.grad_clip,
        }
        return DecisionTransformerConfig.parse(values | self.optimizer, "DTConfig")
