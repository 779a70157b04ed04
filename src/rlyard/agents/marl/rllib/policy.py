"""The trained actors, one for each role, and how they are matched with an environment's agents."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from gymnasium.spaces import Discrete, flatdim
from torch import Tensor, nn

from rlyard.agents.marl.config import RLlibConfig
from rlyard.agents.marl.progress import FEATURE_LIMIT
from rlyard.agents.marl.rllib.memory import AgentMemory
from rlyard.agents.marl.sampling import FORBIDDEN
from rlyard.learning.networks import mlp
from rlyard.learning.scaling import Columns, ObservationFeatures
from rlyard.learning.stored_policy import NetworkPolicy
from rlyard.system.errors import UserError
from rlyard.tasks.interface import Context
from rlyard.tasks.teams import Act, Play, Remembering, Role, Seen, check_roles


def _orthogonal(gain: float, inputs: int, outputs: int) -> nn.Linear:
    linear = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(linear.weight, gain)
    nn.init.zeros_(linear.bias)
    return linear


def perceptron(inputs: int, outputs: int, config: RLlibConfig, last_gain: float) -> nn.Sequential:
    """Build an MLP with PPO's usual initial weights."""
    hidden, last = partial(_orthogonal, math.sqrt(2)), partial(_orthogonal, last_gain)
    return mlp(inputs, [config.width] * config.layers, outputs, hidden=hidden, last=last)


def memory_for(inputs: int, config: RLlibConfig) -> AgentMemory | None:
    if not config.recurrent:
        return None
    return AgentMemory(inputs, config.memory_size, config.sequence_length)


class Actor(nn.Module):
    """An actor is a Gaussian or a categorical policy on one agent's own observations.

    The `body` of a recurrent one gets the features, and then the memory that includes them.
    """

    def __init__(self, role: Role, config: RLlibConfig) -> None:
        super().__init__()
        self.role, names = role, role.observation_names
        use = [name for name in config.observations or () if name in names]
        if config.observations and not use:
            raise UserError(f"{role.name} has none of the names in observations. Set it to null.")
        columns = Columns.choose((role.observation_size,), names, role.periods, use)
        self.encode = ObservationFeatures(columns)
        size = len(role.action_bounds)
        inputs = self.encode.size + config.remembered
        self.body = perceptron(inputs, role.choices or size, config, last_gain=0.01)
        self.memory = memory_for(self.encode.size, config)
        if not role.choices:
            start = math.log(config.initial_deviation)
            self.log_deviation = nn.Parameter(torch.full((size,), start))

    def features(self, observations: Tensor) -> Tensor:
        return self.encode(observations).clamp(-FEATURE_LIMIT, FEATURE_LIMIT)

    def forward(self, features: Tensor, masks: Tensor) -> Tensor:
        """Return the logits, or the means and then the log deviations."""
        centre = self.body(features)
        if self.role.choices:
            return centre.masked_fill(~masks, FORBIDDEN)
        return torch.cat([centre, self.log_deviation.expand_as(centre)], dim=-1)

    def centre(self, observations: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits or the means, and the next memory. A plain actor's has no columns."""
        features = self.features(observations)
        if self.memory is None:
            return self.body(features), memory
        memory = self.memory(features, memory)
        return self.body(torch.cat([features, memory], dim=-1)), memory

    @torch.inference_mode()
    def step(
        self, observations: np.ndarray, masks: np.ndarray | None, memory: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the most likely action, and the next memory. None starts an episode."""
        if memory is None:
            memory = np.zeros((*observations.shape[:-1], self.memory.size if self.memory else 0))
        given = (torch.from_numpy(each.astype(np.float32)) for each in (observations, memory))
        found = self.centre(*(each.to(self.encode.plain.device) for each in given))
        centre, following = (each.cpu().numpy() for each in found)
        if not self.role.choices:
            return self.role.to_action(centre), following
        return (centre if masks is None else np.where(masks, centre, -np.inf)).argmax(-1), following

    def act(self, observations: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        """Return the most likely action, with nothing remembered."""
        return self.step(observations, masks, None)[0]

    def start(self) -> Play:
        """Return a player for one episode, in which an agent remembers the steps that it moved."""
        kept: np.ndarray | None = None

        def play(seen: Seen) -> np.ndarray:
            nonlocal kept
            actions, following = self.step(seen.observations, seen.masks, kept)
            kept = np.where(seen.moves[..., None], following, 0 if kept is None else kept)
            return actions

        return play


class TeamPolicy(NetworkPolicy):
    """This plays a team's actors. Each building gets the actor that was trained for it.

    Any other building gets the mean action of all actors with its observations and actions. So a
    shared policy runs on a district of any size, and independent learners run on new buildings.
    """

    ignores_rewards = True
    remembers: tuple[str, ...] = ()

    def __init__(self, roles: Sequence[Role], config: RLlibConfig) -> None:
        super().__init__()
        self.algorithm, self.config, self.roles = config.algorithm, config, list(roles)
        self.actors = [Actor(role, config) for role in roles]
        self.networks = nn.ModuleList(self.actors)
        if config.recurrent:
            self.remembers = ("_memory",)

    def acts(self, roles: Sequence[Role]) -> list[Act | Remembering]:
        """Return each role's `act` function, for a `Team` of the training environment."""
        check_roles(self.roles, roles)
        return [Remembering(actor.start) if actor.memory else actor.act for actor in self.actors]

    def reset(self, context: Context) -> None:
        streams: dict[int, list[int]] = {}  # By actor.
        self._shares = np.ones((context.batch_size, 1))
        for stream in range(context.batch_size):
            suited = self._suited(context, stream)
            self._shares[stream] = max(len(suited), 1)
            for actor in suited:
                streams.setdefault(actor, []).append(stream)
        space = context.action_space
        self._first = int(space.start) if isinstance(space, Discrete) else 0
        self._width, self._places = math.prod(space.shape or ()), []
        for actor, rows in streams.items():
            role = self.roles[actor]
            seen, done = [*range(role.observation_size)], [*range(self._width)]
            if context.buildings:
                seen = [*map(context.observation_names.index, role.observation_names)]
                done = [*map(context.action_names.index, role.action_names)]
            self._places.append((actor, rows, np.ix_(rows, seen), np.ix_(rows, done)))
        sizes = context.batch_size, len(self.actors), self.config.remembered
        self._memory = np.zeros(sizes, np.float32)
        self._shape = (context.batch_size, *(space.shape or ()))

    def _suited(self, context: Context, stream: int) -> list[int]:
        if not context.buildings:
            space, role = context.action_space, self.roles[0]
            sizes = flatdim(context.observation_space), flatdim(space)
            own = role.observation_size, role.choices or len(role.action_bounds)
            if len(self.roles) > 1 or sizes != own:
                raise UserError("The policy was trained on other agents, observations or actions.")
            return [0]
        building = context.buildings[stream]
        if building.observation_names and not building.action_names:
            return []
        seen = set(building.observation_names or context.observation_names)
        done = set(building.action_names or context.action_names)
        suited = [
            r
            for r, role in enumerate(self.roles)
            if (set(role.observation_names), set(role.action_names)) == (seen, done)
        ]
        if not suited:
            raise UserError(
                f"The policy was trained on no building with the observations and actions of "
                f"{building.name}."
            )
        return [r for r in suited if building.name in self.roles[r].agents] or suited

    def act(self, observations: np.ndarray, rewards: np.ndarray | None = None) -> np.ndarray:
        flat, actions = observations.reshape(len(observations), -1), np.zeros(self._shape)
        total = actions.reshape(len(actions), self._width)
        for r, rows, seen, done in self._places:
            own, self._memory[rows, r] = self.actors[r].step(
                flat[seen], None, self._memory[rows, r]
            )
            total[done] += own.reshape(len(rows), -1)
        total /= self._shares
        return actions + self._first

    def to_stored(self) -> dict[str, Any]:
        return {
            "model": self.config.model_dump(include=set(RLlibConfig.model_fields)),
            "roles": [role.model_dump() for role in self.roles],
        }

    @classmethod
    def from_stored(cls, stored: dict[str, Any], source: str) -> Self:
        roles = [Role.parse(each, source) for each in stored["roles"]]
        return cls(roles, RLlibConfig.parse(stored["model"], source))
