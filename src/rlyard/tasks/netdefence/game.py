"""The rules, for many games at once. docs/tasks/netdefence.md gives them in words."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rlyard.system.errors import UserError
from rlyard.tasks.netdefence.config import NetDefenceConfig
from rlyard.tasks.netdefence.network import Network

# An action is move_index * number_of_hosts + host.
MOVES = {"red": ("scan", "exploit", "escalate", "impact"), "blue": ("patch", "restore")}
SCAN, EXPLOIT, ESCALATE, IMPACT = range(4)
PATCH, RESTORE = range(2)
NO_ACCESS, USER, ROOT = range(3)

FLAW_RANGE, NEW_FLAW_CHANCE, PATCHED = (0.6, 0.9), 0.04, 0.3  # An exploit's chance of success.
ESCALATION_CHANCE = 0.7
ALERT_CHANCES = np.array([0.1, 0.4, 0.4, 0.6])  # By red's move.
FALSE_ALERT_CHANCE, ALERT_SIZE, ALERT_FADING = 0.03, 0.5, 0.85
ORDINARY_VALUE = 0.1  # The valuable host's is 1.
IMPACT_DAMAGE, HOLDING_DAMAGE = 3.0, 0.2  # Times the host's value.
RESTORE_COST = 0.2  # Plus the host's value.


class View(NamedTuple):
    """A view is what one side sees of each game. Both arrays are float32, from 0 to 1.

    Red's features are its access (0.5 for user, 1 for root) and the vulnerability at its last scan
    (0 if there was none). Blue's are the alert level and the vulnerability.
    """

    node_features: np.ndarray  # (games, hosts, 2)
    adjacency_matrix: np.ndarray  # (games, hosts, hosts), with the hosts' values on its diagonal
    action_mask: np.ndarray  # (games, actions)


class Games:
    """This steps `count` games together. Its state arrays have shape (games, hosts).

    A step's random draws don't depend on the moves, so with the same seed any two players face the
    same random events.
    """

    def __init__(self, config: NetDefenceConfig | None = None, count: int = 1) -> None:
        if count < 1:
            raise UserError(f"count is {count}, but should be at least 1.")
        self.config = config or NetDefenceConfig()
        self.network, self.count = Network.of(self.config), count
        self.hosts = len(self.network.names)
        self._links, self._games = self.network.links.astype(np.float32), np.arange(count)
        self._rng = np.random.default_rng()
        self.reset()

    def reset(self, seed: int | None = None) -> None:
        """Start new games. Without a seed, the random generator keeps its current state."""
        rng = self._rng = self._rng if seed is None else np.random.default_rng(seed)
        shape, self.time = (self.count, self.hosts), 0
        self.values = np.full(shape, ORDINARY_VALUE, dtype=np.float32)
        self.values[self._games, rng.choice(self.network.valuable, self.count)] = 1
        self.vulnerabilities = rng.uniform(*FLAW_RANGE, shape).astype(np.float32)
        self.access = np.zeros(shape, dtype=np.int8)
        self.alerts = np.zeros(shape, dtype=np.float32)
        self.scans = np.zeros(shape, dtype=np.float32)  # The vulnerability at the last scan, or 0.
        self._booting = np.zeros(shape, dtype=bool)
        self._update_masks()

    @property
    def over(self) -> bool:
        return self.time >= self.config.time_limit

    @property
    def held(self) -> np.ndarray:
        return self.access > NO_ACCESS

    def _update_masks(self) -> None:
        held = self.held
        reachable = (self.network.depths == 0) | held | (held @ self._links > 0)
        exploitable = reachable & (self.scans > 0) & ~held
        self.masks = {
            "red": np.hstack([reachable, exploitable, self.access == USER, self.access == ROOT]),
            "blue": np.hstack([np.ones_like(held), ~self._booting]),
        }

    def view(self, side: str) -> View:
        features: list[np.ndarray]
        if side == "red":  # Red knows the links and the value of each host that it has scanned.
            known = self.scans > 0
            features = [self.access.astype(np.float32) / ROOT, self.scans]
            matrix = self._links * (known[:, :, None] | known[:, None, :])
        else:
            known, features = np.ones(self.hosts, bool), [self.alerts, self.vulnerabilities]
            matrix = np.tile(self._links, (self.count, 1, 1))
        matrix.reshape(self.count, -1)[:, :: self.hosts + 1] = self.values * known
        return View(np.stack(features, axis=-1), matrix, self.masks[side].copy())

    def _decode(self, side: str, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each action's move and host.

        An action that the mask forbids is move -1, a pass.
        """
        actions, size = np.asarray(actions), self.masks[side].shape[1]
        whole = actions.shape == (self.count,) and actions.dtype.kind in "iu"
        if not whole or actions.min() < 0 or actions.max() >= size:
            raise UserError(
                f"{side} must give each game a whole number from 0 to {size - 1}, "
                f"but gave {actions.tolist()!r:.60}."
            )
        moves, hosts = np.divmod(actions.astype(np.int64), self.hosts)
        return np.where(self.masks[side][self._games, actions], moves, -1), hosts

    def step(self, red: np.ndarray, blue: np.ndarray) -> np.ndarray:
        """Play each side's action in each game. Return red's rewards, which are blue's losses."""
        if self.over:
            raise RuntimeError("The games are over. Call reset() first.")
        (attack, target), (defence, tended) = self._decode("red", red), self._decode("blue", blue)
        games = self._games
        luck, noticed = self._rng.random((2, self.count), dtype=np.float32)
        false_alerts, flaws = self._rng.random((2, self.count, self.hosts), dtype=np.float32)

        # Blue's move lands first, and a host that is being restored is out of red's reach.
        patching, restoring = defence == PATCH, defence == RESTORE
        self.vulnerabilities[games[patching], tended[patching]] = PATCHED
        self._booting = restoring[:, None] & (np.arange(self.hosts) == tended[:, None])
        self.access[self._booting] = NO_ACCESS
        attack = np.where(restoring & (tended == target), -1, attack)

        vulnerability = self.vulnerabilities[games, target]
        scanning = attack == SCAN
        self.scans[games[scanning], target[scanning]] = vulnerability[scanning]
        self.access[games, target] += ((attack == EXPLOIT) & (luck < vulnerability)) | (
            (attack == ESCALATE) & (luck < ESCALATION_CHANCE)
        )

        alerted = false_alerts < FALSE_ALERT_CHANCE
        alerted[games, target] |= (attack >= 0) & (noticed < ALERT_CHANCES[attack])
        self.alerts = np.minimum(ALERT_FADING * self.alerts + np.float32(ALERT_SIZE) * alerted, 1)
        self.alerts[self._booting] = 0
        # A draw below the chance is uniform on [0, chance), so it also gives the flaw's size.
        low, high = FLAW_RANGE
        sizes = low + (high - low) / NEW_FLAW_CHANCE * flaws
        self.vulnerabilities = np.where(flaws < NEW_FLAW_CHANCE, sizes, self.vulnerabilities)

        self.time += 1
        self._update_masks()
        impact = IMPACT_DAMAGE * (attack == IMPACT) * self.values[games, target]
        downtime = restoring * (RESTORE_COST + self.values[games, tended])
        return impact + HOLDING_DAMAGE * (self.held * self.values).sum(1) + downtime
