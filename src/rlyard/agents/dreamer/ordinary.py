"""Version 3's defaults for an ordinary task, on top of the setting `small`.

On such a task the model predicts every observation. docs/algorithms/dreamer.md gives the reasons.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

_STEPS, _UPDATES, _VALIDATIONS = 100_000, 5000, 8
_PRETRAINING_UPDATES = 100
_FEWEST_STEPS_AN_UPDATE, _MOST_STEPS_AN_UPDATE = 3, 20

_SETTINGS: dict[str, Any] = {
    "setting": "small",
    "steps": _STEPS,
    "pretrain": _PRETRAINING_UPDATES,
    "environments": 4,
    "rssm": {"discrete": 0, "stoch": 24, "hidden": 128, "min_std": 0.01, "absolute": True},
    "precision": 32,
    "dataset": {"batch": 48, "length": 10},
    "reward_head": {"reads": "deterministic"},
    "replay": {"recent_share": 0.3},
    "bins": 63,
    "loss_scales": {"vector": 20.0},
    "eval_state_mean": True,
    "value_norm": True,
    "slow_target": False,
    "actor_opt": {"lr": 5e-4},
    "actor_warmup": 300,
    "actor_ent": 7e-4,
    "actor_ent_start": 5.0,
    "expl_behavior": "Plan2Explore",
    "expl_until_found": 10,
    "expl_reward_norm": {"momentum": 0.95},
}


def for_ordinary_tasks(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the defaults, with a pace of updates and validations that suits the given `steps`."""
    steps = values["steps"] if isinstance(values.get("steps"), int) else _STEPS
    train_every = min(max(steps // _UPDATES, _FEWEST_STEPS_AN_UPDATE), _MOST_STEPS_AN_UPDATE)
    work = steps + _PRETRAINING_UPDATES * train_every  # `eval_every` counts pretraining too.
    return _SETTINGS | {
        "train_every": train_every,
        "imag_stretch": 1 if "imag_horizon" in values else 2,
        "prefill": min(max(steps // 25, 1000), 4000),
        "eval_every": max(math.ceil(work / _VALIDATIONS), 1000),
    }
