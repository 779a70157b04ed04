"""A team's actors as one graph for ONNX. Each row is an agent."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from rlyard.agents.marl.rllib.policy import TeamPolicy
from rlyard.agents.marl.sampling import FORBIDDEN
from rlyard.learning.policy_step import PolicyStep
from rlyard.tasks.teams import Role


def _columns(names: list[tuple[str, ...]], sizes: list[int]) -> tuple[list[str], list[list[int]]]:
    """Return the names of all roles' columns, and the places of each role's among them.

    A role whose columns have no names takes the first places.
    """
    every = list(
        dict.fromkeys(name for own in sorted(names, key=len, reverse=True) for name in own)
    )
    return every, [
        [*map(every.index, own)] or [*range(n)] for own, n in zip(names, sizes, strict=True)
    ]


class TeamStep(PolicyStep):
    """This computes one step of a team's actors, for export to ONNX.

    With several roles, the input `role` picks each row's actor. The code -1 - r picks the mean of
    all actors with the observations and actions of actor r. The `state` of recurrent actors holds
    the memory of each, in their order.
    """

    def __init__(self, policy: TeamPolicy) -> None:
        super().__init__()
        self.module, self.actors, self.roles = policy.networks, policy.actors, policy.roles
        self.observation_names, self.seen = _columns(
            [role.observation_names for role in self.roles],
            [role.observation_size for role in self.roles],
        )
        self.action_names, self.done = _columns(
            [role.action_names for role in self.roles],
            [len(role.action_bounds) or 1 for role in self.roles],
        )
        pairs = zip(self.seen, self.done, strict=True)
        kinds = [(set(seen), set(done)) for seen, done in pairs]
        alike = torch.tensor([[own == other for other in kinds] for own in kinds]).float()
        # A row of shares for each code, from the lowest.
        self.shares = torch.cat(
            [(alike / alike.sum(1, keepdim=True)).flip(0), torch.eye(len(kinds))]
        )
        self.remembered = policy.config.remembered
        self.choices = max(role.choices for role in self.roles)
        self._names = list(self.inputs(1))

    def inputs(self, rows: int) -> dict[str, Tensor]:
        inputs = {"observations": torch.zeros(rows, 1 + max(map(max, self.seen)))}
        if len(self.roles) > 1:
            inputs["role"] = torch.zeros(rows, dtype=torch.long)
        if self.choices:
            inputs["masks"] = torch.ones(rows, self.choices, dtype=torch.bool)
        if self.remembered:
            inputs["state"] = torch.zeros(rows, len(self.actors) * self.remembered)
        return inputs

    def facts(self) -> dict[str, Any]:
        roles = {agent: number for number, role in enumerate(self.roles) for agent in role.agents}
        names = {"observation_names": self.observation_names, "action_names": self.action_names}
        return names | ({"roles": roles} if len(self.roles) > 1 else {})

    def forward(self, observations: Tensor, *others: Tensor) -> tuple[Tensor, ...]:
        given = dict(zip(self._names, (observations, *others), strict=True))
        width, each, memories = 1 + max(map(max, self.done)), [], []
        state, size = given.get("state", observations), self.remembered
        for r, (actor, seen, done) in enumerate(
            zip(self.actors, self.seen, self.done, strict=True)
        ):
            centre, memory = actor.centre(
                observations[:, seen], state[:, r * size : (r + 1) * size]
            )
            own = _act(actor.role, centre, given.get("masks"))
            memories.append(memory)
            places = [
                done.index(column) if column in done else len(done) for column in range(width)
            ]
            each.append(pad(own, (0, 1))[:, places])
        actions = each[0]
        if len(each) > 1:
            shares = self.shares[given["role"] + len(each)]
            actions = (torch.stack(each, 1) * shares[..., None]).sum(1)
        if all(role.choices for role in self.roles):
            actions = actions[:, 0].long()
        return (actions, torch.cat(memories, 1)) if size else (actions,)


def _act(role: Role, centre: Tensor, masks: Tensor | None) -> Tensor:
    """Return the most likely actions as `Actor.step` does, but in torch throughout."""
    if role.choices and masks is not None:
        logits = centre.masked_fill(~masks[:, : role.choices], FORBIDDEN)
        return logits.argmax(-1, keepdim=True).float()
    middle, radius, low, high = (torch.tensor(each, dtype=torch.float32) for each in role.scale)
    most = torch.finfo().max
    return (middle + radius * centre).clamp(low.nan_to_num(-most), high.nan_to_num(most))
