"""The game and the user's own ParallelEnvs as the pipeline sees them: checked, and described."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import Any

from rlyard.system.files import atomic_folder, read_versioned, write_json
from rlyard.system.plugins import import_factory
from rlyard.system.seeding import stream
from rlyard.tasks.netdefence.config import NetDefenceConfig
from rlyard.tasks.netdefence.edge_lists import read_edges
from rlyard.tasks.netdefence.network import Network
from rlyard.tasks.parallel import ParallelTeam
from rlyard.tasks.teams import random_actions

FORMAT_VERSION = 1


def write_task(folder: Path, name: str, **description: Any) -> None:
    with atomic_folder(folder, marker="task.json") as draft:
        stamp = {"format_version": FORMAT_VERSION, "task": name}
        write_json(draft / "task.json", stamp | description)


def read_task(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / "task.json", FORMAT_VERSION)


def describe_game(game: NetDefenceConfig) -> dict[str, Any]:
    """With the links in place of their file, so that a change to them makes later stages stale."""
    Network.of(game)
    links = {"edges": read_edges(Path(game.edges))} if isinstance(game.edges, str) else {}
    return game.model_dump(mode="json") | links


def try_environment(environment: str) -> list[str]:
    """Open a `module:factory` and take one step. Returns its agents."""
    with closing(ParallelTeam(import_factory(environment)())) as team:
        rng, pairs = stream(0, "random actions"), zip(team.roles, team.reset(0), strict=True)
        team.step(
            [random_actions(role, rng)(seen.observations, seen.masks) for role, seen in pairs]
        )
        return [agent for role in team.roles for agent in role.agents]
