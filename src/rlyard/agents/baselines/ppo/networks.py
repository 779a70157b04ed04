"""The actor and the critic of batched PPO, in the form that Stable-Baselines3's update takes."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.distributions import Normal

from rlyard.agents.baselines.feedforward import Architecture, FeedForward
from rlyard.agents.baselines.ppo.config import PPOConfig
from rlyard.agents.baselines.ppo.recurrent import Recurrent
from rlyard.learning.networks import mlp
from rlyard.learning.scaling import Interface

_FORBIDDEN = 1e9  # This is taken from the logit of an action that the mask forbids.


class Sequences(NamedTuple):
    """What the memory needs to go through a minibatch's steps again, in order."""

    first_state: Tensor  # (sequence, memory)
    starts: Tensor  # (time, sequence): whether the step is an episode's first.
    real: Tensor  # The places of the real steps, once time and sequence are flattened.


class Situations(NamedTuple):
    """A minibatch's inputs to the networks."""

    seen: Tensor  # (step, input), or (time, sequence, input). The actor's features come first.
    masks: Tensor | None  # (step, choice)
    sequences: Sequences | None


class ActorCritic(nn.Module):
    """Two MLPs, which share only the memory, if there is one. The actor is the stored policy."""

    optimizer: torch.optim.Optimizer

    def __init__(
        self, interface: Interface, architecture: Architecture, config: PPOConfig, inputs: int
    ) -> None:
        super().__init__()
        self.actor = (Recurrent if config.recurrent else FeedForward)(interface, architecture)
        self.memory_size = self.actor.memory.size if isinstance(self.actor, Recurrent) else 0
        activation = nn.ReLU if config.activation == "relu" else nn.Tanh
        self.critic = mlp(inputs + self.memory_size, config.widths, 1, activation=activation)
        _initialise(self.actor.layers, last_gain=0.01)
        _initialise(self.critic, last_gain=1.0)
        if not self.actor.discrete:
            deviations = torch.full([self.actor.scale.size], math.log(config.initial_deviation))
            self.log_std = nn.Parameter(deviations)
        self.entropy_bonus, self.log_barrier = config.entropy_bonus, config.log_barrier
        self.entropies: list[Tensor] = []  # Each minibatch's mean. The trainer empties this.

    def remember(self, seen: Tensor, state: Tensor) -> Tensor:
        """Return the memory's state after this step. Without a memory it has no columns."""
        if not isinstance(self.actor, Recurrent):
            return state
        return self.actor.memory(seen[:, : self.actor.features.size], state)

    def values(self, seen: Tensor, state: Tensor) -> Tensor:
        return self.critic(_joined(seen, state))[..., 0]

    def _outputs(self, seen: Tensor, state: Tensor, masks: Tensor | None) -> Tensor:
        """Return the log probabilities of all choices, or the means of continuous actions."""
        outputs = self.actor.layers(_joined(seen[:, : self.actor.features.size], state))
        if self.actor.discrete:
            if masks is not None:  # Adding is several times as quick as filling.
                outputs = outputs + (masks.float() - 1) * _FORBIDDEN
            return outputs.log_softmax(-1)
        is_squashed = self.actor.architecture.squash and self.actor.scale.bounded
        return outputs.tanh() if is_squashed else outputs

    def _gaussian(self, means: Tensor) -> Normal:
        return Normal(means, self.log_std.exp(), validate_args=False)

    def sample(self, seen: Tensor, state: Tensor, masks: Tensor | None) -> tuple[Tensor, Tensor]:
        """Draw an action for each stream. Return the actions and their log probabilities."""
        outputs = self._outputs(seen, state, masks)
        if not self.actor.discrete:
            actions = outputs + self.log_std.exp() * torch.randn_like(outputs)
            return actions, self._gaussian(outputs).log_prob(actions).sum(-1)
        passed = outputs.softmax(-1).cumsum(-1)  # `exp` is slow on forbidden choices.
        # The draw is above 0 and at most the total, so it can't land on a forbidden choice.
        draws = (1 - torch.rand_like(passed[:, :1])) * passed[:, -1:]
        actions = (passed < draws).sum(-1, keepdim=True)
        return actions[:, 0], outputs.gather(-1, actions)[:, 0]

    def evaluate_actions(self, given: Situations, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each step's value, the log probability of its action, and its weighted bonuses.

        The library takes the last for the entropy, so its own weight for that must be 1.
        """
        seen, state = given.seen, given.seen[:, :0]
        if given.sequences and isinstance(self.actor, Recurrent):
            first_state, starts, real = given.sequences
            features = seen[..., : self.actor.features.size]
            states = self.actor.memory.unroll(features, first_state, starts)
            seen, state = (each.flatten(0, 1).index_select(0, real) for each in (seen, states))
        outputs = self._outputs(seen, state, given.masks)
        if self.actor.discrete:
            chosen = outputs.gather(-1, actions[:, None])[:, 0]
            entropy = -(outputs.softmax(-1) * outputs).sum(-1)
        else:
            gaussian = self._gaussian(outputs)
            chosen, entropy = gaussian.log_prob(actions).sum(-1), gaussian.entropy().sum(-1)
        self.entropies.append(entropy.detach().mean())
        bonus = self.entropy_bonus * entropy
        if self.log_barrier:
            bonus = bonus + self.log_barrier * mean_over_allowed(outputs, given.masks)
        return self.values(seen, state), chosen, bonus

    def set_training_mode(self, mode: bool) -> None:
        """Do nothing, since no layer acts differently in training. The library calls this."""


def mean_over_allowed(log_probabilities: Tensor, masks: Tensor | None) -> Tensor:
    """Return each row's mean over its allowed choices: the log barrier of Agarwal et al. 2021."""
    if masks is None:
        return log_probabilities.mean(-1)
    weights = masks.float()
    return (log_probabilities * weights).sum(-1) / weights.sum(-1)


def _joined(seen: Tensor, state: Tensor) -> Tensor:
    return torch.cat([seen, state], -1) if state.shape[-1] else seen


def _initialise(layers: nn.Sequential, last_gain: float) -> None:
    """Give the layers orthogonal weights, with the same gains as the library does."""
    for layer in layers:
        if isinstance(layer, nn.Linear):
            nn.init.orthogonal_(layer.weight, last_gain if layer is layers[-1] else math.sqrt(2))
            nn.init.zeros_(layer.bias)
