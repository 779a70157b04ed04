"""The game's learned, scripted and random players against each other."""

from __future__ import annotations

import pkgutil
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from rlyard.learning.policy_folders import read_policy_config
from rlyard.tasks.interface import FIRST_SEEDS
from rlyard.tasks.netdefence.config import NetDefenceConfig
from rlyard.tasks.netdefence.game import MOVES, Games
from rlyard.tasks.netdefence.network import Network
from rlyard.tasks.netdefence.players import SCRIPTED, Player, random_player, red_returns

Match = dict[str, Any]  # Who played, where and with which training seed; and `returns`, one a game.
KINDS = ("learned", "scripted", "random")
_MOST_LINKS = 20_000_000  # In the views of the games that are played at once.


def unseen_network(game: NetDefenceConfig) -> NetDefenceConfig | None:
    """Return a ring of small subnets with as many hosts, or None if that is the same network."""
    network = Network.of(game)
    hosts = len(network.names)
    for count in (max(hosts // 3, 2), min(hosts // 3 + 2, hosts)):
        subnets = tuple(len(part) for part in np.array_split(range(hosts), count))
        ring = NetDefenceConfig(subnets=subnets, topology="ring", bridges=1)
        if not np.array_equal(Network.of(ring).links, network.links):
            return ring.model_copy(update={"time_limit": game.time_limit})
    return None


def returns_of(
    game: NetDefenceConfig, red: Player, blue: Player, episodes: int, split: str
) -> list[float]:
    """Return red's return in each episode. All pairs of players get the same random events."""
    most = max(_MOST_LINKS // len(Network.of(game).names) ** 2, 1)
    return [
        float(value)
        for first in range(0, episodes, most)
        for value in red_returns(
            Games(game, min(most, episodes - first)), red, blue, FIRST_SEEDS[split] + first
        )
    ]


def cross_play(
    game: NetDefenceConfig,
    learned: Mapping[int, Mapping[str, Player]],
    episodes: int,
    scripted: Mapping[str, Player] = SCRIPTED,
) -> list[Match]:
    """Play every pair on test, on both networks, and pairs with a scripted side on other splits."""
    places = [("trained", split, game) for split in FIRST_SEEDS]
    places += [("unseen", "test", ring) for ring in filter(None, [unseen_network(game)])]
    matches = []
    for (network, split, config), red, blue in product(places, KINDS, KINDS):
        if split == "test" or "scripted" in (red, blue):
            for seed, own in learned.items() if "learned" in (red, blue) else [(None, {})]:
                kinds = {"learned": own, "scripted": scripted}
                attacker, defender = [
                    random_player if kind == "random" else kinds[kind][side]
                    for side, kind in (("red", red), ("blue", blue))
                ]
                who = {"network": network, "split": split, "red": red, "blue": blue, "seed": seed}
                returns = returns_of(config, attacker, defender, episodes, split)
                matches.append(who | {"returns": returns})
    return matches


def cross_play_saved(
    game: dict[str, Any],
    folders: Sequence[tuple[int, str]],
    scripted_players: str,
    episodes: int,
    animation: str,
) -> list[Match]:
    """Cross-play the saved players, and draw a game of the first seed's. This needs TF-Agents."""
    from rlyard.agents.marl.tf.players import load_player
    from rlyard.tasks.netdefence.drawing import animate

    config = NetDefenceConfig(**game)
    learned = {
        seed: {side: load_player(Path(folder, side), "cpu") for side in MOVES}
        for seed, folder in folders
    }
    first = learned[folders[0][0]]
    title = f"The learned players (seed {folders[0][0]}), in episode 0 of the test split"
    animate(animation, first["red"], first["blue"], config, FIRST_SEEDS["test"], title)
    return cross_play(config, learned, episodes, pkgutil.resolve_name(scripted_players))


def against_saved(
    target: str, opponents: Mapping[str, str], scripted_players: str, episodes: int
) -> dict[str, list[float]]:
    """Return what each opponent, and the script, earns against `target`. This needs TF-Agents."""
    from rlyard.agents.marl.tf.players import load_player

    stored, fixed = read_policy_config(target), load_player(target, "cpu")
    game, side = NetDefenceConfig(**stored["game"]), "blue" if stored["side"] == "red" else "red"
    players = {name: load_player(folder, "cpu") for name, folder in opponents.items()}
    players["scripted"] = pkgutil.resolve_name(scripted_players)[side]
    return {
        name: returns_of(game, player, fixed, episodes, "test")
        if side == "red"
        else [-value for value in returns_of(game, fixed, player, episodes, "test")]
        for name, player in players.items()
    }
