"""Each algorithm's settings for its toy task in learning/test_contract.py."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

OWN = "own_learner:HillClimbing"


@dataclass(frozen=True)
class Toy:
    """An algorithm's settings for its toy task, which replace its defaults."""

    full: Mapping[str, Any]  # Enough to learn.
    short: Mapping[str, Any] = field(default_factory=dict)  # Changes, for a few checkpoints only.
    baseline: str = "random"  # The rule that it must beat,
    margin: float = 2.0  # by this much. On `Match`, random actions earn 3 and the best earn 6.
    discrete: bool = False  # True if `Match` should have discrete actions, and not a `Box`.
    uses_ray: bool = False
    skill: float | None = None  # How often the data's player is right. None: half the time.
    variant_of: str | None = None  # An algorithm, if these are further settings of it.
    # The trainer's method that makes one update. None: it has none, or it is another library's.
    update: str | None = "step"


PPO = Toy(
    {
        "observations": ["hour", "electrical_storage_soc"],
        **{"iterations": 16, "environments": 2, "copies": 8, "steps": 48, "width": 16},
        **{"learning_rate": 0.01, "epochs": 2, "minibatches": 2, "discount": 0.95},
        **{"initial_deviation": 0.1, "checkpoint_every": 4},
    },
    {"iterations": 3, "steps": 8, "epochs": 1, "checkpoint_every": 1},
    baseline="no_control",
    margin=0.05,
    uses_ray=True,
    update=None,
)
OFFLINE = {"updates": 6, "log_every": 2, "validations": 3}
TOYS = {
    "apg": Toy(
        {"updates": 80, "width": 16, "head_width": 16, "batch_size": 24, "days": 1},
        {"updates": 3, "log_every": 1, "evaluate_every": 2},
        baseline="no_control",
        margin=0.1,
    ),
    "bc": Toy({"updates": 100, "width": 16, "learning_rate": 0.02}, OFFLINE, skill=0.95),
    "dreamer": Toy(
        {
            "rssm": {"hidden": 32, "deter": 32, "stoch": 4},
            "dataset": {"batch": 32, "length": 4},
            "loss_scales": {"reward": 30, "kl": 0.03},
            "reward_norm": {"scale": 1},
            "model_opt": {"lr": 5e-3},
            "actor_opt": {"lr": 1e-3},
            **{"imag_horizon": 2, "prefill": 0, "pretrain": 150, "steps": 100, "train_every": 2},
        },
        {"pretrain": 2, "steps": 26, "train_every": 4, "log_every": 10, "eval_every": 10},
    ),
    "dreamer_3": Toy(
        {
            **{"version": 3, "bins": 41, "rssm": {"hidden": 32, "deter": 32, "stoch": 4}},
            **{"dataset": {"batch": 32, "length": 4}, "actor_opt": {"lr": 4e-3}},
            **{"imag_horizon": 2, "prefill": 0, "pretrain": 150, "steps": 100, "train_every": 2},
        },
        {"pretrain": 2, "steps": 26, "train_every": 4, "log_every": 10, "eval_every": 10},
        variant_of="dreamer",
    ),
    "dt": Toy(
        {"context": 3, "width": 32, "layers": 1, "heads": 4, "updates": 500, "warmup_updates": 10},
        {"updates": 12, "log_every": 4, "evaluate_every": 4, "dropout": 0.1},
    ),
    "heat_apg": Toy(
        {"updates": 24, "width": 16, "memory": 6, "batch_size": 6, "learning_rate": 0.03},
        {"updates": 3, "log_every": 1, "evaluate_every": 2},
        margin=0.1,
    ),
    "hourly_rule": Toy(
        {"generations": 30, "population": 30},
        {"generations": 3},
        "no_control",
        margin=0.1,
        update=None,
    ),
    "ippo": PPO,
    "iql": Toy({"updates": 300, "width": 32, "discount": 0.5, "learning_rate": 0.01}, OFFLINE),
    "mappo": PPO,
    "mbmpo": Toy(
        {
            "ensemble": {"members": 3, "width": 16, "max_updates": 100, "learning_rate": 0.01},
            **{"iterations": 2, "steps": 35, "width": 16, "meta_steps": 6, "meta_epochs": 3},
            **{"horizon": 3, "discount": 0.5, "meta_learning_rate": 0.01, "warm_up": 2},
        },
        {"iterations": 3, "meta_steps": 1, "ensemble": {"max_updates": 5}},
        update="meta_update",
    ),
    "probabilistic_mbmpo": Toy(
        {
            "ensemble": {"probabilistic": True, "members": 3, "width": 16, "max_updates": 30},
            **{"iterations": 2, "steps": 36, "round_steps": 18, "width": 16, "meta_steps": 3},
            **{"horizon": 3, "discount": 0.5, "meta_learning_rate": 0.01, "warm_up": 2},
            **{"rescale": True, "focused_starts": True, "novelty_share": 0.4, "first_order": True},
            **{"entropy_bonus": 0.015, "meta_epochs": 2, "minibatches": 2},
        },
        {"meta_steps": 1, "ensemble": {"max_updates": 3}},
        discrete=True,
        variant_of="mbmpo",
        update="meta_update",
    ),
    "mpc": Toy({}, baseline="no_control", margin=0.1, update=None),
    "ppo": Toy(
        {"steps": 2048, "environments": 4, "rollout_steps": 64, "batch_size": 64, "width": 16}
        | {"learning_rate": 0.01, "discount": 0.5, "validations": 2},
        {"steps": 96, "rollout_steps": 8, "epochs": 1, "validations": 3},
        update=None,
    ),
    "recurrent_ppo": Toy(
        {"steps": 2048, "environments": 4, "rollout_steps": 64, "batch_size": 128, "width": 16}
        | {"learning_rate": 0.01, "discount": 0.5, "validations": 2, "epochs": 4}
        | {"recurrent": True, "sequence_length": 4},
        {"steps": 112, "rollout_steps": 7, "epochs": 1, "validations": 4},
        variant_of="ppo",
        update=None,
    ),
    "sac": Toy(
        {"steps": 300, "random_steps": 50, "batch_size": 32, "width": 16, "validations": 2}
        | {"learning_rate": 0.01, "discount": 0.5, "initial_temperature": 0.05},
        {"steps": 18, "random_steps": 4, "validations": 3},
        update=None,
    ),
    "site_apg": Toy(
        {"updates": 60, "width": 16, "batch_size": 24, "learning_rate": 0.02},
        {"updates": 6, "learning_rate": 0.2, "log_every": 2, "evaluate_every": 4},
        baseline="self_consumption",
        margin=0.2,
    ),
    "site_mpc": Toy({}, baseline="self_consumption", margin=0.2, update=None),
    "site_rule": Toy({}, baseline="self_consumption", margin=0.2, update=None),
    "tuned_thermostat": Toy(
        {"generations": 12, "population": 20}, {"generations": 3}, "thermostat", 0.005, update=None
    ),
    OWN: Toy({"rounds": 30}, {"rounds": 6}, update=None),
}
