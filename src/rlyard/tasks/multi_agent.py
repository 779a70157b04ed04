"""Checking a user's own ParallelEnv before training. It runs in a side environment too."""

from __future__ import annotations

from contextlib import closing

from rlyard.system.plugins import import_factory
from rlyard.system.seeding import stream
from rlyard.tasks.parallel import ParallelTeam
from rlyard.tasks.teams import random_actions


def try_environment(environment: str) -> list[str]:
    """Open a `module:factory` and take one step. Returns its agents."""
    with closing(ParallelTeam(import_factory(environment)())) as team:
        rng, pairs = stream(0, "random actions"), zip(team.roles, team.reset(0), strict=True)
        team.step(
            [random_actions(role, rng)(seen.observations, seen.masks) for role, seen in pairs]
        )
        return [agent for role in team.roles for agent in role.agents]
