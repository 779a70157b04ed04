"""Random and scripted players, and matches. The scripts are fixed baselines for learners."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from rlyard.tasks.netdefence.game import PATCHED, Games, View

# A player returns an action for each game, from its own side's view alone.
Player = Callable[[View, np.random.Generator], np.ndarray]


def _best_legal(priorities: np.ndarray, view: View, rng: np.random.Generator) -> np.ndarray:
    """Return the legal action of highest priority in each game, breaking ties at random."""
    jitter = 1e-4 * rng.random(view.action_mask.shape)
    return np.where(view.action_mask, priorities + jitter, -np.inf).argmax(axis=1)


def random_player(view: View, rng: np.random.Generator) -> np.ndarray:
    """Choose any action that the mask allows, for either side."""
    return _best_legal(np.zeros(()), view, rng)


def scripted_red(view: View, rng: np.random.Generator) -> np.ndarray:
    """Attack the valuable host if it is in reach. Otherwise advance, or scan, or do damage."""
    scans, values = view.node_features[..., 1], view.adjacency_matrix.diagonal(axis1=1, axis2=2)
    out_of_reach = ~view.action_mask[:, : scans.shape[1]]
    prize, found = values == 1, (values == 1).any(axis=1, keepdims=True)
    opens_a_way = (view.adjacency_matrix * out_of_reach[:, None, :]).any(axis=2)
    scan = np.where(scans == 0, np.where(found, 2, 4), 0)
    exploit = np.where(prize, 9, np.where(opens_a_way, 5 + scans, scans))
    priorities = [scan, exploit, np.where(prize, 9, 1), np.where(prize, 9, 1.5)]
    return _best_legal(np.hstack(priorities), view, rng)


def scripted_blue(view: View, rng: np.random.Generator) -> np.ndarray:
    """Restore an ordinary host after two recent alerts, and the valuable after one; else patch."""
    alerts, vulnerabilities = view.node_features[..., 0], view.node_features[..., 1]
    values = view.adjacency_matrix.diagonal(axis1=1, axis2=2)
    suspect = alerts > np.where(values == 1, 0.3, 0.6)
    patch = (vulnerabilities - PATCHED) * (0.5 + values / 2)
    return _best_legal(np.hstack([patch, np.where(suspect, 1 + values + alerts, -1)]), view, rng)


SCRIPTED: dict[str, Player] = {"red": scripted_red, "blue": scripted_blue}


class Turn(NamedTuple):
    red: np.ndarray  # (games,)
    blue: np.ndarray
    red_rewards: np.ndarray


def turns(games: Games, red: Player, blue: Player, seed: int = 0) -> Iterator[Turn]:
    """Play new games to their end. Each player has its own random generator."""
    games.reset(seed)
    red_rng, blue_rng = (np.random.default_rng([seed, side]) for side in (1, 2))
    while not games.over:
        actions = red(games.view("red"), red_rng), blue(games.view("blue"), blue_rng)
        yield Turn(*actions, games.step(*actions))


def red_returns(games: Games, red: Player, blue: Player, seed: int = 0) -> np.ndarray:
    """Return red's return in each game. With one seed, two players get the same events."""
    return np.sum([turn.red_rewards for turn in turns(games, red, blue, seed)], axis=0)
