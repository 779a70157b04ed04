"""What Dreamer's checks need to know: the rewards it has met, and its hopes beside real play."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rlyard.agents.dreamer.agent import Agent
from rlyard.agents.dreamer.policy import DreamerPolicy
from rlyard.agents.dreamer.replay import Arrays
from rlyard.agents.dreamer.rssm import State, stack
from rlyard.learning.real_play import MOST_STREAMS, Play, Stretches, has_mask, play_briefly
from rlyard.learning.rewards_seen import with_rewards
from rlyard.system.devices import upload
from rlyard.tasks.interface import BatchEnv


class _OpenPolicy(DreamerPolicy):
    """A policy that shows the latent state in which it has just acted."""

    @property
    def state(self) -> State:
        return State(*(part[:MOST_STREAMS] for part in self._memory[0]))


def measure(agent: Agent, episodes: Sequence[Arrays], env: BatchEnv | None) -> dict[str, float]:
    """Return the measures of a trained agent whose replay holds `episodes`. It plays in `env`."""
    found: dict[str, float] = {}
    for each in episodes:  # An episode's first row holds only its first observation.
        found = with_rewards(found, each["reward"][1:], each["is_terminal"][1:])
    found["has_discrete_actions"] = agent.behaviour.actor.discrete
    found["has_explorer"] = agent.explorer is not None
    if env is None or has_mask(env):  # Imagination knows no masks, so it plays another policy.
        return found
    return found | _beside_real_play(agent, episodes, env)


@torch.inference_mode()
def _beside_real_play(agent: Agent, episodes: Sequence[Arrays], env: BatchEnv) -> dict[str, float]:
    """Play the actor, and compare its real rewards with the model's and the critic's forecasts."""
    model, behaviour, unit = agent.model, agent.behaviour, float(agent.reward_unit)
    policy, states, vectors = _OpenPolicy(model, behaviour.actor), [], []

    def note(observations: np.ndarray) -> None:
        states.append(policy.state)
        if model.replayed_features is not None:
            vectors.append(model.observations.prepare(observations)["vector"])

    def as_learned(rewards: np.ndarray) -> np.ndarray:
        return unit * model.clipped(torch.from_numpy(rewards / unit)).numpy()

    play = play_briefly(env, policy, note)
    play = play._replace(rewards=as_learned(play.rewards))
    visited, real, replayed = stack(states), Stretches.of(play, agent.config.imag_horizon), None
    if vectors:
        following = upload(real.following(np.array(vectors))[1:], model.device)
        replayed = model.replayed({"vector": following})
    places = upload(real.times, model.device), upload(real.streams, model.device)
    imagined = _imagine(agent, State(*(part[places] for part in visited)), replayed)
    learned_from = (as_learned(each["reward"][1:]) for each in episodes)
    found = real.compared_with(unit * imagined.cpu().numpy(), learned_from)

    scale = float(behaviour.reward_scale.scaled(imagined.new_ones(())))
    values = unit / scale * behaviour.value(visited.features).cpu().numpy()
    returns = real_returns(play, values, agent.config.discount)
    found["critic/value"] = float(values[play.running].mean())
    return found | {"critic/real": float(returns[play.running].mean())}


def _imagine(agent: Agent, state: State, replayed: Tensor | None) -> Tensor:
    """Return the (horizon, start) rewards that the model expects of the likeliest actions."""
    model, generator = agent.model, torch.Generator(agent.model.device).manual_seed(0)
    rewards, alive = [], torch.ones_like(state.deterministic[:, 0])
    for t in range(agent.config.imag_horizon):
        action = agent.behaviour.actor(state.features).mode()
        state = model.imagine(state, action, generator, None if replayed is None else replayed[t])
        rewards.append(alive * model.reward(state.features))
        alive = alive * model.goes_on(state.features)
    return torch.stack(rewards)


def real_returns(play: Play, values: np.ndarray, discount: float) -> np.ndarray:
    """Return the discounted return from each (time, stream) state.

    Where play was cut off, the critic's value of the last state stands in for the rest.
    """
    rewards, running, terminated = play
    goes_on = np.pad(running[1:], ((0, 1), (0, 0)))
    returns, later = np.zeros_like(values), np.zeros_like(values[0])
    for t in reversed(range(len(rewards))):
        at_the_end = np.where(terminated[t], rewards[t], values[t])
        returns[t] = later = np.where(goes_on[t], rewards[t] + discount * later, at_the_end)
    return returns
