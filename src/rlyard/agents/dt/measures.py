"""What the Decision Transformer's checks need to know: how its return follows its target."""

from __future__ import annotations

from contextlib import closing

import numpy as np

from rlyard.agents.dt.model import DecisionTransformer
from rlyard.agents.dt.policy import DecisionTransformerPolicy
from rlyard.learning.real_play import MOST_STEPS
from rlyard.tasks.contract import Task
from rlyard.tasks.rollout import transitions

_LOW_AND_HIGH = (0.05, 0.95)  # Quantiles of the data's returns.


def response_to_targets(
    model: DecisionTransformer, data_returns: np.ndarray, chosen: float, task: Task
) -> dict[str, float]:
    """Play a low target, a high one and the chosen one, and return what each earns in a horizon."""
    low, high = np.quantile(data_returns, _LOW_AND_HIGH).tolist()
    targets, found = {"low": low, "high": high, "chosen": chosen}, {}
    with closing(task.make_env("validation", len(targets))) as env:
        per_stream = np.repeat([*targets.values()], env.context.batch_size // len(targets))
        rewards, running = [], []
        for each in transitions(env, DecisionTransformerPolicy(model, per_stream)):
            rewards.append(each.step.rewards * each.running)
            running.append(each.running)
            if len(rewards) >= MOST_STEPS and not len(rewards) % model.horizon:
                break
    starts = np.arange(0, len(rewards), model.horizon)
    returns = np.split(np.add.reduceat(np.array(rewards), starts), len(targets), axis=1)
    was_played = np.split(np.array(running)[starts], len(targets), axis=1)
    for (name, target), own, played in zip(targets.items(), returns, was_played, strict=True):
        found[f"{name}/target"] = target
        found[f"{name}/return"] = float(own[played].mean())
        found[f"{name}/deviation"] = float(own[played].std())
    return found | {"data/mean_return": float(data_returns.mean())}
