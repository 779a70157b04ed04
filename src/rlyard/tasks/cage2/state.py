"""The arrays that the engine works on: the state of each game, and the scenario's table.

A set of hosts, subnets or ports is an integer, with a bit for each. A port's bit is its place in
`ATTACKED_PORTS`, so the lowest bit is the port that red likes best.

Numba's cache notices an edit only to a compiled function's own file. After changing a constant
here or in scenario.py, delete this folder's __pycache__.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from rlyard.tasks.cage2 import scenario
from rlyard.tasks.cage2.scenario import ATTACKED_PORTS, DECOYS, NAMES, SUBNETS, Host

HOST_COUNT = len(NAMES)
FOOTHOLD, TARGET = NAMES.index(scenario.FOOTHOLD), NAMES.index(scenario.TARGET)
# Red's access to a host. Remove clears only `SEEN_USER`, whose process blue has noticed.
NO_ACCESS, SEEN_USER, HIDDEN_USER, ROOT = range(4)
# The number of red's first move of each kind. The target's number is added to it.
SLEEP, SWEEP = 0, 1
SCAN, EXPLOIT, ESCALATE, IMPACT = (SWEEP + len(SUBNETS) + kind * HOST_COUNT for kind in range(4))
# Who plays red: one of `scenario.REDS`, or the caller.
B_LINE, MEANDER, SLEEPER, OUTSIDER = range(4)
# The columns of a step's dice, which are uniform numbers.
HOST_DIE, FAVOURITE_DIE, PORT_DIE, NOTICE_DIE = range(DICE := 4)
# The columns of red's turn: its move, the bit of the port that it attacked (or else 0), whether
# blue noticed the new process, and whether the move succeeded. The first three say how dice fell.
MOVE, PORT, NOTICED, SUCCEEDED = range(TURN := 4)


def set_of(members: Iterable[object], among: Sequence[object]) -> int:
    """Return the integer that has a bit for each of `among` that is one of the members."""
    return sum(1 << among.index(each) for each in set(members) if each in among)


def hosts_in(subnet: str) -> int:
    return set_of((name for name, host in scenario.HOSTS.items() if host.subnet == subnet), NAMES)


def as_bits(sets: np.ndarray, size: int) -> np.ndarray:
    """Return sets as booleans, with a new last axis of this size."""
    return (sets[..., None] >> np.arange(size) & 1).astype(bool)


ENTERPRISE_HOSTS = set_of((name for name in NAMES if name.startswith("Enterprise")), NAMES)
GUARDED_HOSTS = hosts_in(scenario.GUARDED_SUBNET)
SUBNET_HOSTS = tuple(map(hosts_in, SUBNETS))

_FOR_EACH_HOST = (np.int32, (HOST_COUNT,))
GAME = np.dtype(
    [
        ("key", np.uint64),  # It decides all of the episode's dice.
        ("red", np.int32),
        ("step", np.int32),
        ("length", np.int32),
        # The truth.
        ("access", *_FOR_EACH_HOST),
        ("decoys", *_FOR_EACH_HOST),  # Their ports.
        ("infected", np.int32),  # The hosts on which Analyse would find red's files.
        ("is_stopped", np.bool_),
        ("was_restored", np.bool_),  # Whether blue has ever restored the target.
        # What red has learned.
        ("addresses", np.int32),  # The hosts that it may scan and exploit.
        ("named", np.int32),  # The hosts on which it may escalate, or try an impact.
        ("subnets", np.int32),  # The subnets that it may sweep.
        ("scanned_ports", *_FOR_EACH_HOST),  # The open ports of each host at its last scan.
        ("knows_service", np.bool_),
        ("turn", np.int32, (TURN,)),  # Its latest turn.
        # B_line's memory.
        ("stage", np.int32),
        ("first_host", np.int32),
        # Meander's memory, in sets.
        ("swept", np.int32),
        ("scanned", np.int32),
        ("exploited", np.int32),
        ("escalated", np.int32),
        # What blue sees of each host: two bits of activity, and two of its flag.
        ("bits", np.uint8, (HOST_COUNT, 4)),
    ],
    align=True,
)


def new_game() -> np.ndarray:
    game = np.zeros((), GAME)
    game["access"][FOOTHOLD] = ROOT
    game["addresses"] = game["named"] = 1 << FOOTHOLD
    game["subnets"] = 1 << SUBNETS.index(scenario.HOSTS[scenario.FOOTHOLD].subnet)
    return game


def _row_of(host: Host) -> tuple[object, ...]:
    def giving(*prizes: str) -> int:
        return set_of(
            (port for port, prize in host.ports.items() if prize in prizes), ATTACKED_PORTS
        )

    return (
        SUBNETS.index(host.subnet),
        round(10 * host.value),
        set_of(host.ports, ATTACKED_PORTS),
        len(host.ports.keys() - ATTACKED_PORTS),
        giving(scenario.USER, scenario.ROOT),
        giving(scenario.ROOT),
        NAMES.index(host.reveals) if host.reveals else -1,
        [set_of([decoy.port], ATTACKED_PORTS) * decoy.fits(host) for decoy in DECOYS.values()],
        [decoy.needs_free_port for decoy in DECOYS.values()],
    )


_HOST = np.dtype(
    [
        ("subnet", np.int32),
        ("tenths", np.int32),  # Its value. Whole tenths add up exactly.
        ("open_ports", np.int32),
        ("other_ports", np.int32),  # The count of the open ports that red never attacks.
        ("weak_ports", np.int32),
        ("root_ports", np.int32),
        ("reveals", np.int32),  # A host, or -1.
        ("decoy_ports", np.int32, (len(DECOYS),)),  # 0 for a decoy that does not fit.
        ("needs_free_port", np.uint8, (len(DECOYS),)),
    ],
    align=True,
)
HOST_TABLE = np.array([_row_of(host) for host in scenario.HOSTS.values()], _HOST)
