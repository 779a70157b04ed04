"""The rules of one step, compiled: blue's move, red's move, what blue sees, and the reward."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import njit

from rlyard.tasks.cage2 import scenario
from rlyard.tasks.cage2.state import (
    ENTERPRISE_HOSTS,
    ESCALATE,
    EXPLOIT,
    FAVOURITE_DIE,
    FOOTHOLD,
    GUARDED_HOSTS,
    HIDDEN_USER,
    HOST_COUNT,
    IMPACT,
    MOVE,
    NO_ACCESS,
    NOTICE_DIE,
    NOTICED,
    PORT,
    PORT_DIE,
    ROOT,
    SCAN,
    SEEN_USER,
    SLEEP,
    SUBNET_HOSTS,
    SUCCEEDED,
    SWEEP,
    TARGET,
    set_of,
)

FAVOURITE_CHANCE, NOTICE_CHANCE = 0.75, 0.95
_ANALYSE, _REMOVE, _FIRST_DECOY, _RESTORE = 0, 1, 2, len(scenario.KINDS_ON_HOSTS) - 1
_FIRST_ON_HOST = 2  # Blue's moves before this one are Sleep and Monitor, which do nothing.
_SSH = set_of([scenario.SSH_PORT], scenario.ATTACKED_PORTS)
_STOPPED_TENTHS, _RESTORE_TENTHS = (
    round(10 * scenario.STOPPED_COST),
    round(10 * scenario.RESTORE_COST),
)
# The traces that red's move leaves on its target. A new decoy there changes how blue reads some.
_NO_TRACE, _FAINT_TRACE, _DECOY_HIT, _WIDE_SCAN, _ATTACK = range(5)


@njit(cache=True)
def _count(members: int) -> int:
    count = 0
    while members:
        members, count = members & members - 1, count + 1
    return count


@njit(cache=True)
def _move_blue(game: Any, hosts: np.ndarray, kind: int, host: int) -> bool:
    """Make any of blue's moves but Analyse. Return whether it placed a decoy."""
    if kind == _REMOVE:
        if game.access[host] == SEEN_USER:
            game.access[host] = NO_ACCESS
        if game.bits[host, 2] or game.bits[host, 3]:
            game.bits[host, 2], game.bits[host, 3] = 1, 0
    elif kind == _RESTORE:
        game.access[host] = ROOT if host == FOOTHOLD else NO_ACCESS
        game.decoys[host] = game.bits[host, 2] = game.bits[host, 3] = 0
        game.infected &= ~(1 << host)
        if host == TARGET:
            game.is_stopped, game.was_restored = False, True
    elif kind != _ANALYSE:
        port = hosts[host].decoy_ports[kind - _FIRST_DECOY]
        is_taken = hosts[host].needs_free_port[kind - _FIRST_DECOY] and game.decoys[host] & port
        if port and not is_taken:
            game.decoys[host] |= port & ~hosts[host].open_ports  # A real service answers first.
            return True
    return False


@njit(cache=True)
def _reaches(game: Any, targets: int) -> bool:
    if not targets & GUARDED_HOSTS:
        return True
    for host in range(HOST_COUNT):
        if ENTERPRISE_HOSTS >> host & 1 and game.access[host] != NO_ACCESS:
            return True
    return False


@njit(cache=True)
def _choose_port(ports: int, dice: np.ndarray, given: int) -> int:
    """Return red's favourite of these ports, or by chance any other."""
    if ports & given:
        return given
    others = ports & ports - 1
    if not others or dice[FAVOURITE_DIE] < FAVOURITE_CHANCE:
        return ports ^ others
    for _ in range(int(dice[PORT_DIE] * _count(others))):
        others &= others - 1
    return others & -others


@njit(cache=True)
def _exploit(game: Any, hosts: np.ndarray, host: int, dice: np.ndarray, given: np.ndarray) -> int:
    """Attack one port of the last scan, which may be out of date. Return the trace."""
    if not game.scanned_ports[host]:
        return _NO_TRACE
    port = game.turn[PORT] = _choose_port(game.scanned_ports[host], dice, max(given[PORT], 0))
    if not _reaches(game, 1 << host):
        return _NO_TRACE
    is_weak = hosts[host].weak_ports & port
    if port == _SSH:  # Guessing passwords is always noticed, but the process is not.
        trace = _ATTACK if (hosts[host].open_ports | game.decoys[host]) & port else _NO_TRACE
    elif is_weak:
        game.turn[NOTICED] = (
            given[NOTICED] if given[MOVE] >= 0 else dice[NOTICE_DIE] < NOTICE_CHANCE
        )
        game.infected |= 1 << host
        trace = _ATTACK if game.turn[NOTICED] else _FAINT_TRACE
    else:
        trace = _DECOY_HIT if game.decoys[host] & port else _NO_TRACE
    if is_weak:
        gained = SEEN_USER if game.turn[NOTICED] else HIDDEN_USER
        game.access[host] = max(
            game.access[host], ROOT if hosts[host].root_ports & port else gained
        )
        game.named |= 1 << host
        game.turn[SUCCEEDED] = True
    return trace


@njit(cache=True)
def _escalate(game: Any, hosts: np.ndarray, host: int) -> None:
    if game.access[host] != ROOT:
        game.access[host] = ROOT
        game.infected |= 1 << host
    game.subnets |= 1 << hosts[host].subnet
    if hosts[host].reveals >= 0:
        game.addresses |= 1 << hosts[host].reveals
    game.knows_service |= host == TARGET
    game.turn[SUCCEEDED] = True


@njit(cache=True)
def _move_red(
    game: Any, hosts: np.ndarray, move: int, dice: np.ndarray, given: np.ndarray
) -> tuple[int, int]:
    """Make red's move. Return the host on which it left a trace, and that trace.

    A move fails if red has not learned the subnet, address or name that it needs.
    """
    game.turn[:] = 0
    game.turn[MOVE] = move
    if move == SLEEP:
        return 0, _NO_TRACE
    if move < SCAN:
        found = SUBNET_HOSTS[move - SWEEP]
        if game.subnets >> move - SWEEP & 1 and _reaches(game, found):
            game.addresses |= found
            game.turn[SUCCEEDED] = True
        return 0, _NO_TRACE
    host = (move - SCAN) % HOST_COUNT
    if not (game.addresses if move < ESCALATE else game.named) >> host & 1:
        return host, _NO_TRACE
    if move < EXPLOIT:
        game.turn[SUCCEEDED] = True  # The referee says so even of a scan that was blocked.
        if not _reaches(game, 1 << host):
            return host, _NO_TRACE
        ports = game.scanned_ports[host] = hosts[host].open_ports | game.decoys[host]
        return host, _WIDE_SCAN if _count(ports) + hosts[host].other_ports >= 3 else _FAINT_TRACE
    if move < ESCALATE:
        return host, _exploit(game, hosts, host, dice, given)
    if game.access[host] != NO_ACCESS:
        if move < IMPACT:
            _escalate(game, hosts, host)
        elif host == TARGET and game.knows_service:
            # The referee's known bug: a restored host forgets which process is the service.
            game.is_stopped = not game.was_restored
            game.turn[SUCCEEDED] = True
    return host, _NO_TRACE


@njit(cache=True)
def _show_trace(game: Any, host: int, trace: int, has_new_decoy: bool) -> None:
    """Set the host's bits. Blue takes the process of its own new decoy for one more connection."""
    if trace == _ATTACK or (trace == _DECOY_HIT and has_new_decoy):
        game.bits[host, 0] = game.bits[host, 1] = game.bits[host, 3] = 1
        game.bits[host, 2] = 0
    elif trace != _NO_TRACE and not (trace == _FAINT_TRACE and has_new_decoy):
        game.bits[host, 0] = 1


@njit(cache=True)
def advance(
    games: np.ndarray,
    hosts: np.ndarray,
    blue_moves: np.ndarray,
    red_moves: np.ndarray,
    dice: np.ndarray,
    given: np.ndarray,
) -> np.ndarray:
    """Play one step of each game that has not ended, and return blue's rewards.

    `given` holds turns of red's that say how the dice fell, or -1 where the dice decide.
    """
    rewards = np.zeros(len(games))
    for row in range(len(games)):
        game = games[row]
        if game.step >= game.length:
            continue
        game.step += 1
        game.bits[:, :2] = 0
        kind, defended = divmod(blue_moves[row] - _FIRST_ON_HOST, HOST_COUNT)  # -1: no move.
        finds_files = kind == _ANALYSE and game.infected >> defended & 1
        has_new_decoy = kind >= 0 and _move_blue(game, hosts, kind, defended)
        attacked, trace = _move_red(game, hosts, red_moves[row], dice[row], given[row])
        _show_trace(game, attacked, trace, has_new_decoy and attacked == defended)
        if finds_files:
            game.bits[defended, 2] = game.bits[defended, 3] = 1
        tenths = _STOPPED_TENTHS * game.is_stopped + _RESTORE_TENTHS * (kind == _RESTORE)
        for host in range(HOST_COUNT):
            tenths += hosts[host].tenths * (game.access[host] == ROOT)
        rewards[row] = -tenths / 10
    return rewards
