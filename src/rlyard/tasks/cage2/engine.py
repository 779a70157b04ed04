"""Our own simulator of CAGE Challenge 2, which plays many games at once."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np
from numba import njit

from rlyard.tasks.cage2.reds import choose_moves
from rlyard.tasks.cage2.rules import advance
from rlyard.tasks.cage2.scenario import BLUE_MOVES, RED_MOVES
from rlyard.tasks.cage2.state import DICE, GAME, HOST_TABLE, OUTSIDER, SLEEP, TURN, new_game

_NEW_GAME = new_game()


class Outcome(NamedTuple):
    """The outcome of one step of each game."""

    bits: np.ndarray  # (games, hosts, 4): the challenge's observation.
    rewards: np.ndarray  # (games,)
    turns: np.ndarray  # (games, TURN): what red did, and how its dice fell.


class Simulator(Protocol):
    """The engine and the referee are both simulators. A game starts with all bits at 0."""

    def start(self, keys: np.ndarray, reds: np.ndarray, lengths: np.ndarray) -> None:
        """Start a game for each key, which seeds its dice. `reds` are numbers such as `B_LINE`."""

    def step(
        self, blue: np.ndarray, red: np.ndarray | None = None, given: np.ndarray | None = None
    ) -> Outcome:
        """Play a step of each game that has not reached its length. The others earn nothing.

        `blue` indexes `BLUE_MOVES`. `red` indexes `RED_MOVES`, and counts where red is `OUTSIDER`.
        With `given`, the turns of another simulator's outcome, the dice fall as they did there.
        """

    def close(self) -> None: ...


@njit(cache=True)
def roll(keys: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return (games, DICE) uniform numbers, each of which depends only on its key and its step.

    So an episode's dice are the same in any batch, and against any defender. The hash is that of
    SplitMix64 (Steele et al. 2014), applied to the key and then to a counter that starts there.
    """
    dice = np.empty((len(keys), DICE))
    for row in range(len(keys)):
        start = _mix(keys[row])
        for die in range(DICE):
            count = np.uint64((steps[row] + 1) * DICE + die)
            mixed = _mix(start + count * np.uint64(0x9E3779B97F4A7C15))
            dice[row, die] = (mixed >> np.uint64(11)) / 2.0**53
    return dice


@njit(cache=True)
def _mix(number: np.uint64) -> np.uint64:
    number = (number ^ number >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    number = (number ^ number >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return number ^ number >> np.uint64(31)


def roll_before_start(keys: np.ndarray) -> np.ndarray:
    """Return (games, DICE) uniform numbers that no step of these games uses."""
    return roll(keys.astype(np.uint64), np.full(len(keys), -1, np.int32))


def checked_moves(moves: np.ndarray, games: int, choices: int) -> np.ndarray:
    """Return one move for each game as integers. Compiled code would not notice a wrong one."""
    moves = np.array(moves, np.int64)
    if moves.shape != (games,) or moves.min() < 0 or moves.max() >= choices:
        raise ValueError(f"There must be {games} moves, each from 0 to {choices - 1}.")
    return moves


class Engine:
    """The fast `Simulator`. `games` is the true state, with a record of `GAME` for each game."""

    def start(self, keys: np.ndarray, reds: np.ndarray, lengths: np.ndarray) -> None:
        self.games = np.empty(len(keys), GAME)
        self._nothing_given = np.full((len(keys), TURN), -1, np.int32)
        self.restart(np.arange(len(keys)), keys, reds, lengths)

    def restart(
        self, rows: np.ndarray, keys: np.ndarray, reds: np.ndarray, lengths: np.ndarray
    ) -> None:
        """Start new games in these rows alone."""
        games = self.games
        games[rows] = _NEW_GAME
        games["key"][rows], games["red"][rows], games["length"][rows] = keys, reds, lengths

    def step(
        self, blue: np.ndarray, red: np.ndarray | None = None, given: np.ndarray | None = None
    ) -> Outcome:
        games, moves = self.games, np.full(len(self.games), SLEEP)
        blue = checked_moves(blue, len(games), len(BLUE_MOVES))
        if red is not None:
            red = checked_moves(red, len(games), len(RED_MOVES))
            moves = np.where(games["red"] == OUTSIDER, red, SLEEP)
        given = self._nothing_given if given is None else np.array(given, np.int32)
        dice = roll(games["key"].copy(), games["step"].copy())
        choose_moves(games, HOST_TABLE, dice, given, moves)
        rewards = advance(games, HOST_TABLE, blue, moves, dice, given)
        return Outcome(games["bits"].copy(), rewards, games["turn"].copy())

    def close(self) -> None:
        pass
