"""One game behind PettingZoo's interface."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from pettingzoo import ParallelEnv

from rlyard.system.errors import UserError
from rlyard.tasks.netdefence.config import NetDefenceConfig
from rlyard.tasks.netdefence.game import MOVES, Games, View


class NetDefenceEnv(ParallelEnv):
    """This plays one game as a `ParallelEnv`. It takes a config, or its keys as `settings`."""

    metadata: ClassVar = {"name": "netdefence_v0", "render_modes": ["rgb_array"], "render_fps": 2}

    def __init__(
        self,
        config: NetDefenceConfig | None = None,
        *,
        render_mode: str | None = None,
        **settings: Any,
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise UserError(f"render_mode is {render_mode}, but should be rgb_array or None.")
        settings = dict(config or {}) | settings
        self.games = Games(NetDefenceConfig.parse(settings, "netdefence"))
        self.render_mode, hosts = render_mode, self.games.hosts
        self.possible_agents = list(MOVES)
        self.agents: list[str] = []
        shapes = {"node_features": (hosts, 2), "adjacency_matrix": (hosts, hosts)}
        self.observation_spaces = {
            side: Dict({key: Box(0, 1, shape, np.float32) for key, shape in shapes.items()})
            for side in MOVES
        }
        self.action_spaces: dict[str, Discrete] = {
            side: Discrete(len(moves) * hosts) for side, moves in MOVES.items()
        }

    def observation_space(self, agent: str) -> Dict:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Discrete:
        return self.action_spaces[agent]

    def _observe(self) -> tuple[dict[str, Any], dict[str, Any]]:
        observations, infos = {}, {}
        for side in MOVES:
            features, matrix, mask = (part[0] for part in self.games.view(side))
            observations[side] = {"node_features": features, "adjacency_matrix": matrix}
            infos[side] = {"action_mask": mask.astype(np.int8), "hosts_held": self.games.held[0]}
        return observations, infos

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        self.games.reset(seed)
        self.agents = list(self.possible_agents)
        return self._observe()

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        if not self.agents:
            raise RuntimeError("No game is under way. Call reset() first.")
        if missing := [side for side in MOVES if side not in actions]:
            raise UserError(f"There is no action for {' and '.join(missing)}.")
        damage = float(self.games.step(np.ravel(actions["red"]), np.ravel(actions["blue"]))[0])
        if self.games.over:
            self.agents = []
        observations, infos = self._observe()
        ends = dict.fromkeys(MOVES, False), dict.fromkeys(MOVES, self.games.over)
        return observations, {"red": damage, "blue": -damage}, *ends, infos

    def render(self) -> np.ndarray | None:
        if self.render_mode is None:
            return None
        from rlyard.tasks.netdefence.drawing import draw

        return draw(self.games)


def as_view(observation: dict[str, np.ndarray], info: dict[str, Any]) -> View:
    """Return one agent's observation and info, as the batch of one game that a `Player` takes."""
    parts = observation | {"action_mask": info["action_mask"].astype(bool)}
    return View(*(parts[name][None] for name in View._fields))
