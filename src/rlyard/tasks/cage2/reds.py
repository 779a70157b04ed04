"""The challenge's two attackers, compiled. Each uses only what its own moves have told it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import njit

from rlyard.tasks.cage2.scenario import HOSTS, NAMES
from rlyard.tasks.cage2.state import (
    B_LINE,
    ENTERPRISE_HOSTS,
    ESCALATE,
    EXPLOIT,
    FOOTHOLD,
    GUARDED_HOSTS,
    HOST_COUNT,
    HOST_DIE,
    IMPACT,
    MEANDER,
    MOVE,
    SCAN,
    SUBNET_HOSTS,
    SUCCEEDED,
    SWEEP,
    TARGET,
)

# The host whose root reveals the target.
_LAST_HOP = [host.reveals for host in HOSTS.values()].index(NAMES[TARGET])
# B_line's stage after a failure in each stage.
_FALLBACKS = (0, 1, 2, 2, 2, 2, 5, 5, 5, 5, 9, 9, 9, 12, 13)
STAGES = len(_FALLBACKS)


@njit(cache=True)
def _draw_host(hosts: int, first_move: int, die: float, given_move: int) -> int:
    """Return one of these hosts at random, or the target of the given move if that is one."""
    if 0 <= given_move - first_move < HOST_COUNT and hosts >> given_move - first_move & 1:
        return given_move - first_move
    count = 0
    for host in range(HOST_COUNT):
        count += hosts >> host & 1
    skipped = int(die * count)
    for host in range(HOST_COUNT):
        skipped -= hosts >> host & 1
        if skipped < 0:
            break
    return host


@njit(cache=True)
def _b_line(game: Any, hosts: np.ndarray, die: float, given_move: int) -> int:
    """Return the next move on the shortest way: a user's host, two Enterprise hosts, the target."""
    stage = min(game.stage + 1, STAGES - 1) if game.turn[SUCCEEDED] else _FALLBACKS[game.stage]
    if stage == 12 and not game.scanned_ports[TARGET]:  # Its first scan of the target was blocked.
        stage = 1
    game.stage, home = stage, hosts[FOOTHOLD].subnet
    if stage == 0:
        return SWEEP + home
    if game.step == 1:
        game.first_host = _draw_host(SUBNET_HOSTS[home] ^ 1 << FOOTHOLD, SCAN, die, given_move)
    if stage == 7:
        return SWEEP + hosts[_LAST_HOP].subnet
    if stage == STAGES - 1:
        return IMPACT + TARGET
    hop, part = divmod(stage - 1 if stage < 7 else stage - 2, 3)
    way = np.int64(game.first_host), np.int64(hosts[game.first_host].reveals), _LAST_HOP, TARGET
    return int((SCAN, EXPLOIT, ESCALATE)[part] + way[hop])


@njit(cache=True)
def _forget_after_failure(game: Any) -> None:
    """Make Meander give up what its failed move suggests that it has lost."""
    move = game.turn[MOVE]
    lost = 1 << (move - SCAN) % HOST_COUNT
    if move < ESCALATE:  # It takes a failed exploit for a sign that it was thrown out further in.
        deepest = game.escalated & GUARDED_HOSTS
        lost |= deepest if deepest else game.escalated & ENTERPRISE_HOSTS
    game.exploited &= ~lost
    game.escalated &= ~lost


@njit(cache=True)
def _meander(game: Any, die: float, given_move: int) -> int:
    """Return the first kind of move that is due: impact, sweep, scan, escalate or exploit."""
    if game.turn[MOVE] >= EXPLOIT and not game.turn[SUCCEEDED]:
        _forget_after_failure(game)
    if game.escalated >> TARGET & 1:
        return IMPACT + TARGET
    for subnet in range(len(SUBNET_HOSTS)):
        if (game.subnets & ~game.swept) >> subnet & 1:
            game.swept |= 1 << subnet
            return SWEEP + subnet
    unscanned = game.addresses & ~game.scanned
    if unscanned:
        host = _draw_host(unscanned, SCAN, die, given_move)
        game.scanned |= 1 << host
        return SCAN + host
    entered = (game.exploited | 1 << FOOTHOLD) & ~game.escalated
    if entered:
        host = _draw_host(entered, ESCALATE, die, given_move)
        game.escalated |= 1 << host
        return ESCALATE + host
    host = _draw_host(game.addresses & ~game.exploited, EXPLOIT, die, given_move)
    game.exploited |= 1 << host
    return EXPLOIT + host


@njit(cache=True)
def choose_moves(
    games: np.ndarray, hosts: np.ndarray, dice: np.ndarray, given: np.ndarray, moves: np.ndarray
) -> None:
    """Write each scripted attacker's next move to `moves`, and leave the other rows alone."""
    for row in range(len(games)):
        game = games[row]
        if game.step < game.length and game.red == B_LINE:
            moves[row] = _b_line(game, hosts, dice[row, HOST_DIE], given[row, MOVE])
        elif game.step < game.length and game.red == MEANDER:
            moves[row] = _meander(game, dice[row, HOST_DIE], given[row, MOVE])
