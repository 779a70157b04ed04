"""What a learned red knows: only what its own moves have told it, as the scripted reds do."""

from __future__ import annotations

import numpy as np

from rlyard.tasks.cage2.scenario import ATTACKED_PORTS, LENGTHS, RED_MOVES, SUBNETS
from rlyard.tasks.cage2.state import (
    ESCALATE,
    EXPLOIT,
    HOST_COUNT,
    IMPACT,
    SCAN,
    SLEEP,
    SWEEP,
    TARGET,
    as_bits,
)

# The fields of a game that hold what red has learned. It sees no others.
KNOWN = ["addresses", "named", "subnets", "scanned_ports", "knows_service"]
_FADING = 0.8  # The share of a move's trace that is left after each step.
SIZE = HOST_COUNT * (3 + len(ATTACKED_PORTS)) + len(RED_MOVES) + len(SUBNETS) + 2


class RedView:
    """This keeps red's notes on a batch of games. It is not told of a Restore, or of a decoy.

    Red sees the addresses that it has, the ports of each host's last scan, where it believes that
    it has access and root, and the subnets that it has swept. It also sees a fading trace of each
    move, which is negative after a failure, its last result, and its own count of steps.
    """

    def __init__(self, games: int) -> None:
        self._entered, self._escalated = np.zeros((2, games, HOST_COUNT), bool)
        self._swept = np.zeros((games, len(SUBNETS)), bool)
        self._traces = np.zeros((games, len(RED_MOVES)), np.float32)
        self._succeeded, self._steps = np.zeros(games, bool), 0

    def update(self, moves: np.ndarray, succeeded: np.ndarray) -> None:
        made = moves[:, None] == np.arange(len(RED_MOVES))
        won, lost = made & succeeded[:, None], made & ~succeeded[:, None]
        entered, escalated = won[:, EXPLOIT:ESCALATE], won[:, ESCALATE:IMPACT]
        thrown_out = lost[:, ESCALATE:IMPACT] | lost[:, IMPACT:]
        self._entered = (self._entered | entered | escalated) & ~thrown_out
        self._escalated = (self._escalated | escalated) & ~(thrown_out | entered)
        self._swept |= won[:, SWEEP:SCAN]
        self._traces = np.where(made, 2 * won - 1, _FADING * self._traces).astype(np.float32)
        self._succeeded, self._steps = succeeded, self._steps + 1

    def observations(self, known: np.ndarray) -> np.ndarray:
        """Return (games, SIZE) numbers from -1 to 1, given the games' `KNOWN` fields."""
        ports = as_bits(known["scanned_ports"], len(ATTACKED_PORTS)).reshape(len(known), -1)
        hosts = as_bits(known["addresses"], HOST_COUNT), ports, self._entered, self._escalated
        clock = np.full(len(known), self._steps / max(LENGTHS))
        others = self._swept, self._traces, self._succeeded[:, None], clock[:, None]
        return np.concatenate([*hosts, *others], axis=1, dtype=np.float32)

    def masks(self, known: np.ndarray) -> np.ndarray:
        """Return the moves that red can name, without those that it knows to do nothing."""
        masks = np.zeros((len(known), len(RED_MOVES)), bool)
        masks[:, SLEEP] = True
        masks[:, SWEEP:SCAN] = as_bits(known["subnets"], len(SUBNETS)) & ~self._swept
        masks[:, SCAN:EXPLOIT] = as_bits(known["addresses"], HOST_COUNT)
        masks[:, EXPLOIT:ESCALATE] = known["scanned_ports"] != 0
        masks[:, ESCALATE:IMPACT] = as_bits(known["named"], HOST_COUNT)
        masks[:, IMPACT + TARGET] = known["knows_service"]
        return masks
