"""What MB-MPO's checks need to know: the rewards it has met, and its hopes beside real play."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from rlyard.agents.mbmpo.experience import Transitions
from rlyard.agents.mbmpo.masks import MaskModel
from rlyard.agents.mbmpo.model import SAMPLE_ROWS, Model
from rlyard.agents.mbmpo.policy import Actor, MBMPOPolicy, Weights
from rlyard.learning.real_play import Stretches, has_mask, play_briefly
from rlyard.learning.rewards_seen import with_rewards
from rlyard.system.devices import upload
from rlyard.tasks.interface import BatchEnv

_SHARPNESS = 1e4  # Logits that are this many times as large leave nothing to chance.


@torch.no_grad()
def choice_entropy(actor: Actor, states: Tensor, masks: MaskModel | None) -> float:
    """Return a discrete policy's mean entropy in the newest of these states."""
    features = actor.features(states[-SAMPLE_ROWS:])[None]
    logs = actor.centre(actor.weights(), features, masks(features) if masks else None)
    logs = logs.log_softmax(-1)
    return -(logs * logs.exp()).sum(-1).mean().item()


def measure(
    actor: Actor, model: Model, masks: MaskModel | None, data: Transitions, env: BatchEnv | None
) -> dict[str, float]:
    """Return the measures of an actor and a model that learned from `data`. It plays in `env`."""
    found = with_rewards({}, data.rewards.numpy(), data.terminals.numpy())
    if env is None or (not masks and has_mask(env)):  # It would imagine forbidden actions.
        return found
    states: list[Tensor] = []
    play = play_briefly(env, MBMPOPolicy(actor), lambda seen: states.append(actor.states(seen)))
    real, members = Stretches.of(play, actor.config.horizon), actor.config.ensemble.members
    paths = upload(real.following(torch.stack(states).numpy()), actor.device)
    paths = paths.repeat(members, 1, 1, 1)
    with torch.random.fork_rng([paths.device] if paths.is_cuda else []):
        torch.manual_seed(0)
        weights, ends = _without_noise(actor, members), bool(data.terminals.any())
        penalties = (lambda features: _SHARPNESS * masks(features)) if masks else None
        rollouts = model.imagine(actor, weights, paths, ends, penalties)
    imagined = (rollouts.alive * rollouts.rewards).mean(0).cpu().numpy()
    firsts = np.flatnonzero(np.diff(data.remaining.numpy()) != -1) + 1
    return found | real.compared_with(imagined, np.split(data.rewards.numpy(), firsts))


@torch.no_grad()
def _without_noise(actor: Actor, members: int) -> Weights:
    """Return weights that always draw the likeliest action, as the saved policy does."""
    *hidden, weights, bias, log_deviation = actor.weights(members)
    if actor.discrete:
        return [*hidden, _SHARPNESS * weights, _SHARPNESS * bias, log_deviation]
    return [*hidden, weights, bias, torch.full_like(log_deviation, -torch.inf)]
