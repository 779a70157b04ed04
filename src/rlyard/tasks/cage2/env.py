"""The defender's environments: for scoring, for training, and against a red of the caller's."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from rlyard.tasks.cage2.config import Cage2Config
from rlyard.tasks.cage2.critic_state import true_state
from rlyard.tasks.cage2.engine import Engine, Simulator, roll_before_start
from rlyard.tasks.cage2.scenario import CASE_NAMES, CASES, LENGTHS, REDS
from rlyard.tasks.cage2.state import HOST_TABLE
from rlyard.tasks.cage2.view import DefenderView
from rlyard.tasks.interface import FIRST_SEEDS, Context, Step

Games = tuple[np.ndarray, np.ndarray, np.ndarray]  # The key, red and length of each game.
_CASE_REDS = np.array([REDS.index(red) for red, _ in CASES])
_CASE_LENGTHS = np.array([length for _, length in CASES])
# The share of each of `REDS` in training. The one that sleeps has little to teach.
_TRAINING_SHARES = (0.45, 0.45, 0.1)


def keys_of(split: str, episodes: np.ndarray, cases: np.ndarray | int = 0) -> np.ndarray:
    """Return the keys of these episodes' dice. No two splits or cases share one."""
    return (FIRST_SEEDS[split] + episodes) * len(CASES) + cases


class Defence(ABC):
    """A batch of games as the defender meets them, on the engine or on any other simulator."""

    def __init__(
        self, config: Cage2Config, streams: int, simulator: Simulator | None = None
    ) -> None:
        self.engine = Engine()
        self.simulator, self.view = simulator or self.engine, DefenderView(config, streams)
        self.context = Context(
            self.view.observation_space,
            self.view.action_space,
            streams,
            observation_names=self.view.observation_names,
            action_mask=self.view.action_mask,
            hides_rewards=True,  # The challenge tells a defender none.
        )

    @abstractmethod
    def games(self, seed: int) -> Games:
        """Return the games that a reset with this seed starts."""

    def reset(self, seed: int | None = None) -> np.ndarray:
        keys, reds, lengths = self.games(seed or 0)
        self.simulator.start(keys, reds, lengths)
        self.view.forget()
        self._steps_left, self.returns = lengths.copy(), np.zeros(len(keys))
        return self.view.observations()

    def step(self, actions: np.ndarray, red_moves: np.ndarray | None = None) -> Step:
        moves, running = self.view.moves_of(actions), self._steps_left > 0
        outcome = self.simulator.step(moves, red_moves)
        self.last_moves, self.outcome = moves, outcome
        self.view.update(running, moves, outcome.bits)
        self._steps_left -= running
        self.returns += outcome.rewards
        ended = self._steps_left == 0
        return Step(self.view.observations(), outcome.rewards, np.zeros_like(ended), ended)

    def results(self) -> list[dict[str, float | None]]:
        return [{"score": each} for each in self.returns.tolist()]

    def true_state(self) -> np.ndarray:
        return true_state(self.engine.games, HOST_TABLE)

    def close(self) -> None:
        self.simulator.close()


class ScoringEnv(Defence):
    """This plays rounds of the protocol. A round is nine streams, with one episode of each case.

    A round's score is the sum of its returns, so the mean over rounds is the challenge's score.
    The order within a round is drawn, so that a stream's place doesn't tell its case.
    """

    def __init__(
        self,
        config: Cage2Config,
        split: str,
        rounds: int,
        copies: int = 1,
        simulator: Simulator | None = None,
    ) -> None:
        super().__init__(config, copies * rounds * len(CASES), simulator)
        self._split, self._rounds = split, np.tile(np.arange(rounds), copies)

    def games(self, seed: int) -> Games:
        keys = keys_of(self._split, seed + self._rounds[:, None], np.arange(len(CASES)))
        order = roll_before_start(keys.ravel())[:, 0].reshape(keys.shape).argsort(axis=1)
        self.cases = order.ravel()  # (streams,): places in `CASES`.
        keys = np.take_along_axis(keys, order, axis=1).ravel()
        return keys, _CASE_REDS[self.cases], _CASE_LENGTHS[self.cases]

    def returns_by_case(self) -> np.ndarray:
        """Return the episodes' returns as (rounds, cases), in the order of `CASES`."""
        places = self.cases.reshape(-1, len(CASES)).argsort(axis=1)
        return np.take_along_axis(self.returns.reshape(places.shape), places, axis=1)

    def results(self) -> list[dict[str, float | None]]:
        rounds = self.returns_by_case().tolist()
        return [{"score": sum(each), **dict(zip(CASE_NAMES, each, strict=True))} for each in rounds]


class TrainingEnv(Defence):
    """This plays independent episodes, each of which draws its red and its length."""

    def games(self, seed: int) -> Games:
        return self._drawn(seed + np.arange(self.context.batch_size))

    def _drawn(self, seeds: np.ndarray) -> Games:
        keys = keys_of("train", seeds % FIRST_SEEDS["validation"])
        dice = roll_before_start(keys)
        reds = np.searchsorted(np.cumsum(_TRAINING_SHARES[:-1]), dice[:, 0])
        return keys, reds, np.array(LENGTHS)[(dice[:, 1] * len(LENGTHS)).astype(int)]

    def _restart(self, rows: np.ndarray, seeds: np.ndarray) -> None:
        keys, reds, lengths = self._drawn(seeds)
        self.engine.restart(rows, keys, reds, lengths)
        self.view.forget(rows)
        self._steps_left[rows], self.returns[rows] = lengths, 0

    def restart(self, stream: int, seed: int) -> np.ndarray:
        self._restart(np.array([stream]), np.array([seed]))
        return self.view.observations(stream)

    def restart_ended(self, seed: int) -> np.ndarray:
        rows = np.flatnonzero(self._steps_left == 0)
        self._restart(rows, seed + rows)
        return self.view.observations()


class Duel(Defence):
    """This plays episodes of one length against one red, which may be `OUTSIDER`."""

    def __init__(
        self,
        config: Cage2Config,
        split: str,
        streams: int,
        red: int,
        length: int,
        simulator: Simulator | None = None,
    ) -> None:
        super().__init__(config, streams, simulator)
        self._split, self._red, self._length = split, red, length

    def games(self, seed: int) -> Games:
        streams = self.context.batch_size
        keys = keys_of(self._split, seed + np.arange(streams))
        return keys, np.full(streams, self._red), np.full(streams, self._length)
