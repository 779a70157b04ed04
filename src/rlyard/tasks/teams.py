"""What multi-agent environments have in common: agents in roles, stepped as arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from pydantic import Field

from rlyard.system.errors import UserError
from rlyard.system.settings import Settings


class Role(Settings):
    """A role groups agents with the same observation and action spaces, to share a policy."""

    agents: tuple[str, ...] = ()
    observation_size: int = Field(ge=1)
    observation_names: tuple[str, ...] = ()
    # The period of each cyclic observation, by name.
    periods: Mapping[str, int] = Field(default_factory=dict)
    action_names: tuple[str, ...] = ()
    # For a Box space. None means no bound.
    action_bounds: tuple[tuple[float | None, float | None], ...] = ()
    choices: int = Field(default=0, ge=0)  # The number of actions, for a Discrete space.

    @property
    def name(self) -> str:
        others = len(self.agents) - 1
        return f"{self.agents[0]} and {others} more" if others else self.agents[0]

    @cached_property
    def scale(self) -> tuple[np.ndarray, ...]:
        """Return each action's centre, radius, lower bound and upper bound."""
        low, high = np.array(self.action_bounds, dtype=float).reshape(-1, 2).T  # NaN for None.
        centre = np.nan_to_num((high + low) / 2, nan=0)
        return centre, np.nan_to_num((high - low) / 2, nan=1), low, high

    def to_action(self, vectors: np.ndarray) -> np.ndarray:
        """Scale network outputs from [-1, 1] to the Box's bounds. Discrete ones are unchanged."""
        if self.choices:
            return vectors
        centre, radius, low, high = self.scale
        return np.fmin(np.fmax(centre + radius * vectors, low), high)


def check_roles(trained: Sequence[Role], given: Sequence[Role]) -> None:
    if [each.model_dump() for each in trained] != [each.model_dump() for each in given]:
        raise UserError("The policy was trained on other agents, observations or actions.")


def assign_roles(each: Sequence[Role], share: bool) -> tuple[list[Role], list[list[int]]]:
    """Group the agents' roles, and return the groups with the indices of each one's agents.

    With `share`, agents with the same spaces are merged into one role.
    """
    groups: dict[str, list[int]] = {}
    for place, role in enumerate(each):
        kind = role.model_dump_json(exclude={"agents"} if share else None)
        groups.setdefault(kind, []).append(place)
    roles = [
        each[places[0]].model_copy(update={"agents": tuple(each[p].agents[0] for p in places)})
        for places in groups.values()
    ]
    return roles, list(groups.values())


class Seen(NamedTuple):
    """This is what one role sees after a reset or a step. The leading axes are (copies, agents)."""

    observations: np.ndarray  # (..., observation_size). An agent that has left keeps its last.
    masks: np.ndarray  # (..., choices): true for each action that is allowed
    active: np.ndarray  # True for agents that act next. If no role has one, the episode is over.
    rewards: np.ndarray
    terminated: np.ndarray  # True for a termination, and not for a time limit.
    moves: np.ndarray  # True for active agents, but for those that wait for their turn.


class Team(Protocol):
    """A team steps `copies` of a multi-agent environment together, with the same outside events.

    Each list has one entry for each role.
    """

    roles: list[Role]
    copies: int

    def reset(self, seed: int | None = None) -> list[Seen]: ...

    def reset_within(self, share: float) -> list[Seen] | None:
        """Reset to this fraction of the way through an episode, or return None if unsupported."""

    def step(self, actions: Sequence[np.ndarray]) -> list[Seen]:
        """Take one step, given each role's actions, and return what each role sees.

        Actions are (copies, agents) choices from 0, or (copies, agents, size) for a Box.
        """

    def close(self) -> None: ...


# Maps one role's observations and masks to its actions.
Act = Callable[[np.ndarray, np.ndarray], np.ndarray]
Play = Callable[[Seen], np.ndarray]  # Gives one role's actions at each step of one episode.


class Remembering(NamedTuple):
    """This takes the place of an `Act` for a role whose agents have a memory."""

    start: Callable[[], Play]  # Begins an episode, with nothing remembered.


def start_playing(act: Act | Remembering) -> Play:
    if isinstance(act, Remembering):
        return act.start()
    return lambda seen: act(seen.observations, seen.masks)


def is_over(seen: Sequence[Seen]) -> bool:
    return not any(each.active.any() for each in seen)


def random_actions(role: Role, rng: np.random.Generator) -> Act:
    """Return a uniform random policy over the allowed choices or the Box ([-1, 1] if unbounded)."""

    def act(observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        if role.choices:
            return np.where(masks, rng.random(masks.shape), -1).argmax(axis=-1)
        shape = (*observations.shape[:-1], len(role.action_bounds))
        return role.to_action(rng.uniform(-1, 1, shape))

    return act


def team_steps(team: Team, acts: Sequence[Act | Remembering], seed: int) -> Iterator[list[Seen]]:
    """Play one episode, and yield what each role sees after each step."""
    seen, players = team.reset(seed), [*map(start_playing, acts)]
    while not is_over(seen):
        yield (seen := team.step([play(own) for play, own in zip(players, seen, strict=True)]))


def episode_returns(team: Team, acts: Sequence[Act | Remembering], seed: int) -> dict[str, float]:
    """Play one episode, and return each agent's return, averaged over the copies."""
    totals = [np.zeros((team.copies, len(role.agents))) for role in team.roles]
    for seen in team_steps(team, acts, seed):
        totals = [total + each.rewards for total, each in zip(totals, seen, strict=True)]
    return {
        agent: float(value)
        for role, total in zip(team.roles, totals, strict=True)
        for agent, value in zip(role.agents, total.mean(axis=0), strict=True)
    }
