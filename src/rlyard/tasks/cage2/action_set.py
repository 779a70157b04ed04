"""The smaller set of actions that the task offers to every controller: 42 of blue's 145 moves."""

from __future__ import annotations

from rlyard.tasks.cage2.scenario import DECOYS, HOSTS

# The hosts on red's way to the target.
DEFENDED = (
    *("Enterprise0", "Enterprise1", "Enterprise2", "Op_Server0"),
    *("User1", "User2", "User3", "User4"),
)
# Each decoy that opens a new port on one of those hosts. Vsftpd would only repeat Apache.
USEFUL_DECOYS = tuple(
    (kind, host)
    for host in DEFENDED
    for kind, decoy in DECOYS.items()
    if decoy.fits(HOSTS[host]) and decoy.needs_free_port
)
FEWER_MOVES = (
    ("Sleep", ""),
    *USEFUL_DECOYS,
    *((kind, host) for kind in ("Analyse", "Remove", "Restore") for host in DEFENDED),
)
