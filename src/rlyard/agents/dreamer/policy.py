"""Acting with a world model and an actor."""

from __future__ import annotations

from itertools import islice
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from rlyard.agents.dreamer.behaviour import Actor
from rlyard.agents.dreamer.config import DreamerConfig
from rlyard.agents.dreamer.distributions import Categoricals
from rlyard.agents.dreamer.rssm import State
from rlyard.agents.dreamer.spaces import Observations
from rlyard.agents.dreamer.world_model import WorldModel
from rlyard.learning.scaling import Actions, masked
from rlyard.learning.stored_policy import NetworkPolicy
from rlyard.system.errors import UserError
from rlyard.tasks.interface import BatchEnv, Context
from rlyard.tasks.rollout import transitions


def perceive(
    model: WorldModel,
    memory: tuple[State, Tensor] | None,
    prepared: dict[str, np.ndarray],
    use_mean: bool = False,
    generator: torch.Generator | None = None,
) -> State:
    """Return the latent state at these observations. `memory` is the last state and action."""
    observations = {key: torch.tensor(each, device=model.device) for key, each in prepared.items()}
    embedding = model.encode(model.scaled(observations))
    if memory is None:
        state = model.rssm.initial(len(embedding), model.device)
        action = embedding.new_zeros(len(embedding), model.action_scale.size)
    else:
        state, action = memory[0], model.standardise_action(memory[1])
    deterministic = model.rssm.recur(state, action, model.replayed(observations))
    posterior = model.rssm.posterior(deterministic, embedding)
    return State(deterministic, posterior.mean() if use_mean else posterior.sample(generator))


def with_noise(
    actions: Tensor,
    amount: float,
    discrete: bool,
    generator: torch.Generator | None = None,
    mask: np.ndarray | None = None,
) -> Tensor:
    """Add exploration noise to the actions.

    `amount` is the deviation of Gaussian noise, or the probability of a random discrete action.
    """
    if not amount:
        return actions
    if discrete:
        chances = torch.lerp(
            actions, torch.full_like(actions, 1 / actions.shape[-1]), min(amount, 1)
        )
        return Categoricals(masked(chances.log(), mask)[..., None]).sample(generator)
    noise = torch.randn(actions.shape, generator=generator, device=actions.device)
    return (actions + amount * noise).clamp(-1, 1)


def for_environment(model: WorldModel, actions: Tensor) -> np.ndarray:
    values = model.action_scale.to_action(actions).cpu().numpy()
    return values.reshape(len(values), *model.actions.action_shape)


class DreamerPolicy(NetworkPolicy):
    """Takes the actor's most likely action, and holds it for `action_repeat` steps."""

    algorithm = "dreamer"
    ignores_rewards = True
    remembers = ("_generator", "_memory", "_step")

    def __init__(
        self, model: WorldModel, actor: Actor, conditions: dict[str, Any] | None = None
    ) -> None:
        super().__init__(conditions)
        self.model, self.actor = model, actor
        self.networks = nn.ModuleDict({"model": model, "actor": actor})

    def reset(self, context: Context) -> None:
        model = self.model
        model.actions.check_actions(context)
        if not model.observations.fits(context):
            raise UserError(
                f"The policy was trained on other observations than {context.observation_space}."
            )
        self._generator = torch.Generator(model.device).manual_seed(context.seed)
        size = context.batch_size
        no_action = torch.zeros(size, model.action_scale.size, device=model.device)
        self._memory = model.rssm.initial(size, model.device), no_action
        self._step, self._action_mask = 0, context.action_mask

    @torch.inference_mode()
    def act(self, observations: Any, rewards: np.ndarray | None = None) -> np.ndarray:
        model, config = self.model, self.model.config
        if self._step % config.action_repeat == 0:
            memory = self._memory if self._step else None
            prepared = model.observations.prepare(observations)
            state = perceive(model, memory, prepared, config.eval_state_mean, self._generator)
            best = self.actor(state.features, mask := self._action_mask()).mode()
            action = with_noise(best, config.eval_noise, self.actor.discrete, self._generator, mask)
            self._memory = state, action
        self._step += 1
        return for_environment(model, self._memory[1])

    def to_stored(self) -> dict[str, Any]:
        return {
            "model": self.model.config.model_dump(include=set(DreamerConfig.model_fields)),
            "observations": self.model.observations.model_dump(),
            "actions": self.model.actions.model_dump(),
        }

    @classmethod
    def from_stored(cls, stored: dict[str, Any], source: str) -> Self:
        model = WorldModel(
            DreamerConfig.parse(stored["model"], source),
            Observations.parse(stored["observations"], source),
            Actions.parse(stored["actions"], source),
        )
        return cls(model, Actor(model))


def play_at_most(
    env: BatchEnv, policy: DreamerPolicy, limit: int, seed: int
) -> tuple[float, float]:
    """Play an episode in each stream for at most `limit` decisions.

    Return the mean return and the mean length.
    """
    repeat, total, frames = policy.model.config.action_repeat, 0.0, 0.0
    for each in islice(transitions(env, policy, seed), limit * repeat):
        total, frames = total + each.step.rewards.mean(), frames + each.running.mean()
    return total, frames / repeat
