"""The red-against-blue network game. `train_marl` trains it, and `cross_play` scores it."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rlyard.system.errors import UserError
from rlyard.tasks.contract import Sizes, TaskKind, write_task
from rlyard.tasks.netdefence.config import NetDefenceConfig


class NetDefence(TaskKind):
    name = "netdefence"
    Config = NetDefenceConfig
    report = "rlyard.tasks.netdefence.report:GameReport"
    provides = frozenset({"self-play"})
    sides = ("red", "blue")
    scripted_players = "rlyard.tasks.netdefence.players:SCRIPTED"
    match_film = "rlyard.tasks.netdefence.drawing:match_moments"
    side_environments = ("tf-agents",)

    def claims(self, task: str, config: Any, has_logs: bool) -> bool:
        return False  # The game is listed in train_marl.tasks instead.

    def check(self, task: str, config: NetDefenceConfig) -> None:
        try:
            describe_game(config)
        except UserError as error:
            raise UserError(f"netdefence: {error}") from None

    def input_files(self, task: str, config: NetDefenceConfig) -> Iterable[tuple[str, Path]]:
        return [("edges", Path(config.edges))] if isinstance(config.edges, str) else []

    def prepare(self, task: str, config: NetDefenceConfig, folder: Path) -> Sizes:
        write_task(folder, task, game=describe_game(config))
        return {}


def describe_game(game: NetDefenceConfig) -> dict[str, Any]:
    """Return the settings with the edge file's links in them, so that an edit to it is seen."""
    from rlyard.tasks.netdefence.edge_lists import read_edges
    from rlyard.tasks.netdefence.network import Network

    Network.of(game)
    links = {"edges": read_edges(Path(game.edges))} if isinstance(game.edges, str) else {}
    return game.model_dump(mode="json") | links


KIND = NetDefence()
