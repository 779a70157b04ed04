"""What a defender sees and may do: the challenge's bits, a memory, and a smaller set of actions.

All of it follows from the challenge's observations and the defender's own moves. So the same code
serves on the engine and on the referee, and tells a policy nothing that it could not work out.

The observation has these blocks, in this order:
- bits: each host's activity (none 00, scan 10, exploit 11) and flag (clean 00, unknown 10, user 01,
  privileged 11).
- ever_active: whether the host has shown activity.
- recent_scan, recent_exploit: 1 at a sighting, and then 0.6 times as much at each step.
- unchecked: whether it has shown activity since its last Analyse or Restore.
- ever_restored: whether blue has restored it.
- placed, shown: whether a decoy is in place, and whether it was when its host first showed
  activity. The action mask forbids only a decoy that is in place.
- clock: 1 - 0.9 to the power of the steps so far.
"""

from __future__ import annotations

import numpy as np
from gymnasium.spaces import Box, Discrete
from numba import njit

from rlyard.tasks.cage2.action_set import FEWER_MOVES, USEFUL_DECOYS
from rlyard.tasks.cage2.config import Cage2Config
from rlyard.tasks.cage2.engine import checked_moves
from rlyard.tasks.cage2.scenario import BLUE_MOVES, NAMES
from rlyard.tasks.cage2.state import HOST_COUNT

_BITS = ("activity", "exploit", "unknown_or_privileged", "user_or_privileged")
_BLOCKS = {
    "bits": [f"{host}.{bit}" for host in NAMES for bit in _BITS],
    **{
        name: [f"{host}.{name}" for host in NAMES]
        for name in ("ever_active", "recent_scan", "recent_exploit", "unchecked", "ever_restored")
    },
    **{
        name: [f"{host}.{kind}.{name}" for kind, host in USEFUL_DECOYS]
        for name in ("placed", "shown")
    },
    "clock": ["clock"],
}
_STARTS = np.cumsum([0, *map(len, _BLOCKS.values())]).tolist()
_, _ACTIVE, _SCAN, _EXPLOIT, _UNCHECKED, _RESTORED, _PLACED, _SHOWN, _CLOCK, _SIZE = _STARTS
_FADING, _CLOCK_FADING = 0.6, 0.9  # What is left after each step.

_DECOY_HOSTS = np.array([NAMES.index(host) for _, host in USEFUL_DECOYS])
# For each of the challenge's moves: the host that it analyses, the one that it restores, and the
# useful decoy that it places. Each is -1 if there is none.
_EFFECTS = np.array(
    [
        [NAMES.index(host) if kind == wanted else -1 for wanted in ("Analyse", "Restore")]
        + [USEFUL_DECOYS.index((kind, host)) if (kind, host) in USEFUL_DECOYS else -1]
        for kind, host in BLUE_MOVES
    ]
)


@njit(cache=True)
def _remember(
    views: np.ndarray,
    running: np.ndarray,
    effects: np.ndarray,
    decoy_hosts: np.ndarray,
    bits: np.ndarray,
) -> None:
    """Update the running streams' views, first with their own moves, and then with the new bits."""
    for row in np.flatnonzero(running):
        view, (analysed, restored, placed) = views[row], effects[row]
        if analysed >= 0:
            view[_UNCHECKED + analysed] = 0
        if restored >= 0:
            view[_UNCHECKED + restored], view[_RESTORED + restored] = 0, 1
        if placed >= 0:
            view[_PLACED + placed] = 1
        for decoy, host in enumerate(decoy_hosts):
            if host == restored:
                view[_PLACED + decoy] = 0
            if bits[row, host, 0] and not view[_ACTIVE + host]:
                view[_SHOWN + decoy] = view[_PLACED + decoy]
        for host in range(HOST_COUNT):
            for bit in range(len(_BITS)):
                view[len(_BITS) * host + bit] = bits[row, host, bit]
            view[_SCAN + host] *= _FADING
            view[_EXPLOIT + host] *= _FADING
            if bits[row, host, 0]:
                view[(_EXPLOIT if bits[row, host, 1] else _SCAN) + host] = 1
                view[_ACTIVE + host] = view[_UNCHECKED + host] = 1
        view[_CLOCK] = 1 - (1 - view[_CLOCK]) * _CLOCK_FADING


class DefenderView:
    """The observations, actions and action mask of a batch of defenders."""

    def __init__(self, config: Cage2Config, streams: int) -> None:
        self.moves = BLUE_MOVES if config.all_actions else FEWER_MOVES
        self._numbers = np.array([BLUE_MOVES.index(move) for move in self.moves])
        self._has_mask = not config.all_actions
        names = [name for block in _BLOCKS.values() for name in block]
        self.observation_names = tuple(names if config.memory else _BLOCKS["bits"])
        self.observation_space = Box(0, 1, (len(self.observation_names),), np.float32)
        self.action_space: Discrete = Discrete(len(self.moves))
        self._views = np.zeros((streams, _SIZE), np.float32)

    def forget(self, rows: np.ndarray | slice = np.s_[:]) -> None:
        self._views[rows] = 0

    def moves_of(self, actions: np.ndarray) -> np.ndarray:
        """Return the challenge's number for each of these actions."""
        return self._numbers[checked_moves(actions, len(self._views), len(self.moves))]

    def update(self, running: np.ndarray, moves: np.ndarray, bits: np.ndarray) -> None:
        _remember(self._views, running, _EFFECTS[moves], _DECOY_HOSTS, bits)

    def observations(self, rows: int | slice = np.s_[:]) -> np.ndarray:
        return self._views[rows, : len(self.observation_names)].copy()

    def action_mask(self) -> np.ndarray | None:
        """Return the allowed actions: all of the smaller set, but for decoys that are in place."""
        if not self._has_mask:
            return None
        mask = np.ones((len(self._views), len(self.moves)), bool)
        mask[:, 1 : 1 + len(USEFUL_DECOYS)] = self._views[:, _PLACED:_SHOWN] == 0
        return mask
