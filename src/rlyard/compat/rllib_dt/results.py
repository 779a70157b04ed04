"""What `DT` returns, in the shapes that RLlib's users read."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, Self


class Checkpoint(str):
    """This is a path that also has `.checkpoint.path`, since RLlib's `save` has returned both."""

    @property
    def checkpoint(self) -> Self:
        return self

    @property
    def path(self) -> str:
        return str(self)


def episodes(returns: Sequence[float], lengths: Sequence[int]) -> dict[str, Any]:
    """Return episode statistics under RLlib's keys. With no episodes they are NaN, as in RLlib."""
    known = list(returns) or [math.nan]
    statistics = {"mean": fmean(known), "min": min(known), "max": max(known)}
    return {
        **{f"episode_{w}_{k}": v for k, v in statistics.items() for w in ("reward", "return")},
        **{f"policy_reward_{name}": {} for name in statistics},
        "episode_len_mean": fmean(lengths or [math.nan]),
        "episodes_this_iter": len(returns),
        "hist_stats": {"episode_reward": list(returns), "episode_lengths": list(lengths)},
        "sampler_perf": {},
    }


def training(updates: Sequence[dict[str, float]], timesteps: int) -> dict[str, Any]:
    """Return a training result under RLlib's keys. Offline training has no episodes or workers."""
    statistics = {
        "total_loss": fmean(update["loss"] for update in updates),
        "grad_gnorm": fmean(update["gradient_norm"] for update in updates),
        "cur_lr": updates[-1]["learning_rate"],
    }
    trained = {"num_env_steps_trained": timesteps, "num_agent_steps_trained": timesteps}
    none = episodes([], [])
    return {
        **none,
        **trained,
        "env_runners": none,
        "sampler_results": none,
        "info": {"learner": {"default_policy": {"learner_stats": statistics}}} | trained,
        "timesteps_total": timesteps,
        "custom_metrics": {},
        "num_healthy_workers": 0,
        "perf": {},
    }
