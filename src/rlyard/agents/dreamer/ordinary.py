"""Version 3's defaults for an ordinary task, on top of the setting `small`.

On such a task the model predicts every observation. These are the reasons for the departures:

- Gaussian latents, as in the first Dreamer, and the weight on vectors: control needs exact states.
- `absolute`: it is as accurate, and only the GRU must then go step by step.
- With continuous actions, the reward and the end are predicted before the next latent is drawn.
  The actor's gradient then sees how an action changes the chance of a rare outcome. With discrete
  actions they are predicted as published, since LunarLander otherwise does worse on validation.
- `value_norm`, with no slow copy: bins and a slow copy need thousands of updates to reach a large
  return.
- `actor_warmup` and `actor_ent_start`: the actor must not commit while the critic is still wrong.
- `actor_ent_discrete`: on LunarLander, the actor otherwise stays too random to come to rest.
- `actor_ent_floor`: among many similar actions, the model must keep seeing several in each state.
- `imag_stretch`: Hopper needs to see further, but walker-walk, which changes faster, does worse.
- `discount_start`: where surviving pays, a far-sighted beginner does best by keeping still, and
  then never learns to move. Schwarzer et al. (2023) raise the discount during training too.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from gymnasium import Space, spaces

from rlyard.agents.dreamer.config import DreamerConfig
from rlyard.system.settings import merged
from rlyard.tasks.interface import Context

_STEPS, _UPDATES = 100_000, 5000
_FEWEST_VALIDATIONS, _MOST_VALIDATIONS = 8, 16  # A short run would spend too much on the most.
_PRETRAINING_UPDATES = 100
_FEWEST_STEPS_AN_UPDATE, _MOST_STEPS_AN_UPDATE = 3, 20
_MOST_TABULAR_OBSERVATIONS = 128
_STRETCHED = {"imag_horizon", "discount", "discount_lambda"}  # A user's own value of these stays.

_SETTINGS: dict[str, Any] = {
    "setting": "small",
    "steps": _STEPS,
    "pretrain": _PRETRAINING_UPDATES,
    "environments": 4,
    "rssm": {"discrete": 0, "stoch": 24, "hidden": 128, "min_std": 0.01, "absolute": True},
    "precision": 32,
    "dataset": {"batch": 48, "length": 10},
    "reward_head": {"reads": "auto"},
    "discount_head": {"reads": "auto"},
    "replay": {"recent_share": 0.3},
    "bins": 63,
    "loss_scales": {"vector": 20.0, "replay_critic": 0.3},
    "eval_state_mean": True,
    "value_norm": True,
    "slow_target": False,
    "actor_opt": {"lr": 5e-4},
    "actor_warmup": 300,
    "actor_ent": 7e-4,
    "actor_ent_start": 5.0,
    "actor_ent_discrete": 0.1,
    "actor_ent_floor": 0.3,
    "expl_behavior": "Plan2Explore",
    "expl_reward_norm": {"momentum": 0.95},
}


def for_ordinary_tasks(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the defaults, with a pace of updates and validations that suits the given `steps`."""
    steps = values["steps"] if isinstance(values.get("steps"), int) else _STEPS
    train_every = min(max(steps // _UPDATES, _FEWEST_STEPS_AN_UPDATE), _MOST_STEPS_AN_UPDATE)
    work = steps + _PRETRAINING_UPDATES * train_every  # `eval_every` counts pretraining too.
    validations = _MOST_VALIDATIONS if steps >= _STEPS else _FEWEST_VALIDATIONS
    return _SETTINGS | {
        "train_every": train_every,
        # A behaviour that the user chose explores until their own `expl_until`.
        "expl_until_found": 0 if "expl_behavior" in values else 10,
        "tabular_latent": not values.keys() & _for_classes(1).keys(),
        "imag_stretch": 1 if values.keys() & _STRETCHED else 2,
        "discount_start": None if "discount" in values else 0.98,
        "prefill": min(max(steps // 25, 1000), 4000),
        "eval_every": max(math.ceil(work / validations), 1000),
    }


def for_few_observations(config: DreamerConfig, context: Context) -> DreamerConfig:
    """Return the settings with `tabular_latent` applied.

    A Gaussian prior would blend the few states that may come next into one that doesn't exist.
    """
    count = _distinct_values((context.own_spaces or [context.observation_space])[0])
    if not config.tabular_latent or count > _MOST_TABULAR_OBSERVATIONS:
        return config
    changes = _for_classes(int(min(max(4 * count, 32), 256)))  # With fewer, states share a class.
    return DreamerConfig.parse(merged(config.model_dump(), changes), "Dreamer's settings")


def _for_classes(classes: int) -> dict[str, Any]:
    return {
        "rssm": {"stoch": 1, "discrete": classes, "unimix": 1e-4},
        "kl": {"free": 0.0},  # The prior must learn from likely steps too, to get the odds right.
        "eval_state_mean": False,
    }


def _distinct_values(space: Space) -> float:
    if isinstance(space, spaces.Discrete):
        return int(space.n)
    if isinstance(space, spaces.MultiDiscrete):
        return math.prod(space.nvec.ravel().tolist())
    if isinstance(space, spaces.Tuple | spaces.Dict):
        parts = space.values() if isinstance(space, spaces.Dict) else space
        return math.prod(map(_distinct_values, parts))
    return math.inf
