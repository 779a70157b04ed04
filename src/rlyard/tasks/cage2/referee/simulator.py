"""CybORG as a `Simulator`, and the check that two simulators agree step for step."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from rlyard.system.side_envs import SideProcess
from rlyard.tasks.cage2.engine import Outcome, Simulator
from rlyard.tasks.cage2.referee.scenario_input import scenario_input
from rlyard.tasks.cage2.scenario import BLUE_MOVES, RED_MOVES
from rlyard.tasks.cage2.state import HOST_COUNT, MOVE

SIDE_ENVIRONMENT = "cyborg"
_WORKER = Path(__file__).with_name("real_worker.py")


class Disagreement(RuntimeError):
    """The referee does not confirm a step of the engine."""


class Referee:
    """The `Simulator` that runs CybORG, in a process of its own.

    CybORG draws its process ids. Very rarely a new process gets the id of an old suspect, and
    Remove then stops it too. With `counts_ids`, the ids are counted up, so that never happens.
    With `is_untouched`, the caches that only save time are left out.
    """

    def __init__(
        self,
        counts_ids: bool = True,
        is_untouched: bool = False,
        scenario: dict[str, Any] | None = None,
    ) -> None:
        self._process = SideProcess(SIDE_ENVIRONMENT, _WORKER)
        scenario = scenario or scenario_input()
        self._process.call(
            "open", scenario=scenario, counts_ids=counts_ids, is_untouched=is_untouched
        )

    def start(self, keys: np.ndarray, reds: np.ndarray, lengths: np.ndarray) -> None:
        self._process.call(
            "start", keys=keys.tolist(), reds=reds.tolist(), lengths=lengths.tolist()
        )

    def step(
        self, blue: np.ndarray, red: np.ndarray | None = None, given: np.ndarray | None = None
    ) -> Outcome:
        moves: list[Any] = [None] * len(blue)
        dice = moves.copy()
        if red is not None:
            moves = [RED_MOVES[move] for move in red]
        if given is not None:
            dice = [(RED_MOVES[move], port, noticed) for move, port, noticed, _ in given.tolist()]
        answers = self._process.call("step", blue=blue.tolist(), red=moves, given=dice)
        bits, rewards, turns = zip(*answers, strict=True)
        return Outcome(
            np.array(bits, np.uint8).reshape(len(blue), HOST_COUNT, -1),
            np.array(rewards, float),
            np.array([(RED_MOVES.index(tuple(move)), *rest) for move, *rest in turns], np.int32),
        )

    def close(self) -> None:
        self._process.close()


class Checked:
    """This `Simulator` plays on the leader, and has the follower repeat each step.

    The follower gets blue's moves and, with `shares_dice`, how red's dice fell. It must give the
    same observation, reward, move of red's and success, or a `Disagreement` is raised.
    """

    def __init__(self, leader: Simulator, follower: Simulator, shares_dice: bool = True) -> None:
        self._leader, self._follower, self._shares_dice = leader, follower, shares_dice

    def start(self, keys: np.ndarray, reds: np.ndarray, lengths: np.ndarray) -> None:
        self._keys, self._steps = keys, 0
        self._leader.start(keys, reds, lengths)
        self._follower.start(keys, reds, lengths)

    def step(
        self, blue: np.ndarray, red: np.ndarray | None = None, given: np.ndarray | None = None
    ) -> Outcome:
        led = self._leader.step(blue, red, given)
        followed = self._follower.step(blue, red, led.turns if self._shares_dice else given)
        self._steps += 1
        for part, ours, theirs in zip(Outcome._fields, led, followed, strict=True):
            if not np.array_equal(ours, theirs):
                row = np.argwhere(ours != theirs)[0, 0]
                moves = BLUE_MOVES[blue[row]], RED_MOVES[led.turns[row, MOVE]]
                raise Disagreement(
                    f"The simulators' {part} differ at step {self._steps} of the episode with key "
                    f"{self._keys[row]}, after {' and '.join(map(' '.join, moves))}: "
                    f"{ours[row].tolist()} against {theirs[row].tolist()}. Please report this."
                )
        return led

    def close(self) -> None:
        self._leader.close()
        self._follower.close()
