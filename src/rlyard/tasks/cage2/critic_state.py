"""The true state of the games as numbers, which only a critic may see, and only in training."""

from __future__ import annotations

import numpy as np
from numba import njit

from rlyard.tasks.cage2.reds import STAGES
from rlyard.tasks.cage2.state import B_LINE, HOST_COUNT, OUTSIDER

_FOR_EACH_HOST = 7
_FIRST_OF_HOSTS = 2 + (OUTSIDER + 1) + STAGES
STATE_SIZE = _FIRST_OF_HOSTS + _FOR_EACH_HOST * HOST_COUNT


@njit(cache=True)
def true_state(games: np.ndarray, hosts: np.ndarray) -> np.ndarray:
    """Return (games, size) numbers from 0 to 1: who red is, and its plan, access and chances."""
    states = np.zeros((len(games), STATE_SIZE), np.float32)
    for row in range(len(games)):
        game, state = games[row], states[row]
        state[0], state[1], state[2 + game.red] = game.is_stopped, game.was_restored, 1
        state[2 + OUTSIDER + 1 + game.stage] = game.red == B_LINE
        for host in range(HOST_COUNT):
            own = state[_FIRST_OF_HOSTS + _FOR_EACH_HOST * host :]
            if game.access[host]:
                own[game.access[host] - 1] = 1
            own[3], own[4] = game.exploited >> host & 1, game.escalated >> host & 1
            ports = game.scanned_ports[host]
            own[5] = ports != 0
            own[6] = ports & -ports & hosts[host].weak_ports != 0  # Its favourite attack works.
    return states
