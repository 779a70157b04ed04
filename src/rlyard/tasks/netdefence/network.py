"""The network: hosts, their links, red's entry points and the candidates for valuable host."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations, pairwise
from pathlib import Path

import numpy as np

from rlyard.system.errors import UserError, suggestion
from rlyard.tasks.netdefence.config import MOST_HOSTS, Host, NetDefenceConfig
from rlyard.tasks.netdefence.edge_lists import read_edges


@dataclass(frozen=True, eq=False)
class Network:
    names: tuple[str, ...]
    links: np.ndarray  # (hosts, hosts): true or false, symmetric, and false on the diagonal
    depths: np.ndarray  # (hosts,): links from the nearest entry
    valuable: np.ndarray  # The hosts among which each game draws its valuable one.

    @classmethod
    def of(cls, config: NetDefenceConfig) -> Network:
        source = config.edges if isinstance(config.edges, str) else "edges"
        given = read_edges(Path(config.edges)) if isinstance(config.edges, str) else config.edges
        edges = [(str(a), str(b)) for a, b in (_subnet_edges(config) if given is None else given)]
        names = tuple(sorted({name for edge in edges for name in edge}, key=_natural))
        if not 2 <= len(names) <= MOST_HOSTS:
            raise UserError(f"{source} should link from 2 to {MOST_HOSTS} hosts, not {len(names)}.")
        places = {name: index for index, name in enumerate(names)}

        def find(hosts: Sequence[Host], key: str) -> list[int]:
            for host in map(str, hosts):
                if host not in places:
                    raise UserError(f"{key}: there is no host {host}. {suggestion(host, names)}")
            return sorted({places[str(host)] for host in hosts})

        links = np.zeros((len(names), len(names)), dtype=bool)
        for a, b in edges:
            links[places[a], places[b]] = links[places[b], places[a]] = a != b
        depths = _depths(links, find(config.entries or range(config.subnets[0]), "entries"))
        if (depths < 0).any():
            host = int((depths < 0).argmax())
            raise UserError(
                f"{source}: no path leads from an entry to {names[host]}. "
                "Check its spelling, link it, or name it in entries."
            )
        deepest = np.flatnonzero(depths == depths.max())
        if given is None and len(config.subnets) > 1:
            deepest = np.arange(len(names))[-config.subnets[-1] :]
        valuable = np.array(find(config.valuable, "valuable")) if config.valuable else deepest
        return cls(names, links, depths, valuable)

    def fingerprint(self) -> str:
        """Return a hash that is equal for two networks that give the same games."""
        parts = [each.tolist() for each in (self.links, self.depths, self.valuable)]
        return hashlib.sha256(str(parts).encode()).hexdigest()


def _natural(name: str) -> list[object]:
    """Return a key that sorts host2 before host10, whatever the order of a file's lines."""
    parts = re.split(r"([0-9]{1,18})", name.casefold())
    return [[int(part) if index % 2 else part for index, part in enumerate(parts)], name]


def _subnet_edges(config: NetDefenceConfig) -> Iterator[tuple[int, int]]:
    """Link all hosts of each subnet, and bridge one's last hosts to the next one's first."""
    subnets = [range(a, b) for a, b in pairwise(accumulate(config.subnets, initial=0))]
    chain = list(pairwise(subnets))
    joined = {
        "chain": chain,
        "ring": [*chain, (subnets[-1], subnets[0])] if len(subnets) > 2 else chain,
        "star": [(subnets[0], other) for other in subnets[1:]],
        "mesh": list(combinations(subnets, 2)),
    }
    for subnet in subnets:
        yield from combinations(subnet, 2)
    for one, other in joined[config.topology]:
        for bridge in range(min(config.bridges, max(len(one), len(other)))):
            yield one[-1 - bridge % len(one)], other[bridge % len(other)]


def _depths(links: np.ndarray, entries: list[int]) -> np.ndarray:
    """Return each host's distance from the nearest entry, or -1 if it can't be reached."""
    depths = np.full(len(links), -1)
    frontier, depth = np.isin(np.arange(len(links)), entries), 0
    while frontier.any():
        depths[frontier] = depth
        frontier, depth = links[frontier].any(axis=0) & (depths < 0), depth + 1
    return depths
