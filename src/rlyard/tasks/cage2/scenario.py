"""The challenge's network as one table, from which both the engine and the referee are set up."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

# What an open port gives to red, if red attacks it.
NOTHING, USER, ROOT = "nothing", "user", "root"


class Host(NamedTuple):
    subnet: str
    is_windows: bool
    value: float  # What blue pays for each step in which red has root here.
    ports: Mapping[int, str]  # Its own open ports, and what each gives.
    # The host whose address red learns from root here. Root also reveals this host's own subnet.
    reveals: str = ""


_GATEWAY = {22: USER}
_SERVER = {22: USER, 80: USER, 443: USER, 3389: ROOT, 135: NOTHING, 139: NOTHING, 445: NOTHING}
_DESKTOP = {22: USER, 21: ROOT}
_WEB = {80: USER, 443: USER, 25: ROOT}

# The order is that of the challenge's observations and actions.
HOSTS = {
    "Defender": Host("Enterprise", False, 0.1, dict.fromkeys((22, 53, 68), NOTHING)),
    "Enterprise0": Host("Enterprise", False, 1.0, _GATEWAY),
    "Enterprise1": Host("Enterprise", True, 1.0, _SERVER),
    "Enterprise2": Host("Enterprise", True, 1.0, _SERVER, "Op_Server0"),
    "Op_Host0": Host("Operational", False, 0.1, _GATEWAY),
    "Op_Host1": Host("Operational", False, 0.1, _GATEWAY),
    "Op_Host2": Host("Operational", False, 0.1, _GATEWAY),
    "Op_Server0": Host("Operational", False, 1.0, _GATEWAY),
    "User0": Host("User", True, 0.0, _DESKTOP),
    "User1": Host("User", True, 0.1, _DESKTOP, "Enterprise1"),
    "User2": Host(
        "User", True, 0.1, {3389: USER, 139: ROOT, 135: NOTHING, 445: NOTHING}, "Enterprise1"
    ),
    "User3": Host("User", False, 0.1, _WEB | {3389: NOTHING}, "Enterprise0"),
    "User4": Host("User", False, 0.1, _WEB | {22: USER, 3390: ROOT}, "Enterprise0"),
}
NAMES = tuple(HOSTS)
SUBNETS = ("Enterprise", "Operational", "User")
FOOTHOLD = "User0"  # Red starts with root here, and never loses it.
TARGET = "Op_Server0"  # It runs the service that red wants to stop.
GUARDED_SUBNET = "Operational"  # Red reaches it only while it has access to an Enterprise host.
STOPPED_COST, RESTORE_COST = 10.0, 1.0

# The ports that red can attack, in its order of preference.
ATTACKED_PORTS = (21, 25, 3390, 443, 80, 139, 3389, 22)
SSH_PORT = 22


class Decoy(NamedTuple):
    port: int
    fits_windows: bool = True
    fits_linux: bool = True
    needs_free_port: bool = True

    def fits(self, host: Host) -> bool:
        """Return whether the decoy can be placed on this host when it has no other decoy."""
        is_blocked = self.needs_free_port and self.port in host.ports
        return (self.fits_windows if host.is_windows else self.fits_linux) and not is_blocked


DECOYS = {
    "DecoyApache": Decoy(80),
    "DecoyFemitter": Decoy(21, fits_linux=False),
    "DecoyHarakaSMPT": Decoy(25, fits_windows=False),
    "DecoySmss": Decoy(139, fits_linux=False),
    "DecoySSHD": Decoy(22),
    "DecoySvchost": Decoy(3389, fits_linux=False),
    "DecoyTomcat": Decoy(443),
    # The referee checks port 21, which no Linux host uses, and then opens port 80.
    "DecoyVsftpd": Decoy(80, fits_windows=False, needs_free_port=False),
}

# Blue's 145 moves, in the challenge's order, each as its kind and its host.
KINDS_ON_HOSTS = ("Analyse", "Remove", *DECOYS, "Restore")
BLUE_MOVES = (
    ("Sleep", ""),
    ("Monitor", ""),
    *((kind, host) for kind in KINDS_ON_HOSTS for host in NAMES),
)
# Red's 56 moves, each as its kind and its subnet or host.
RED_MOVES = (
    ("sleep", ""),
    *(("sweep", subnet) for subnet in SUBNETS),
    *((kind, host) for kind in ("scan", "exploit", "escalate", "impact") for host in NAMES),
)

# The protocol: the score is the sum of the mean returns of these nine cases.
REDS = ("b_line", "meander", "sleep")
LENGTHS = (30, 50, 100)
CASES = tuple((red, length) for red in REDS for length in LENGTHS)
CASE_NAMES = tuple(f"{red}_{length}" for red, length in CASES)
