"""Playing a learned or a scripted red against a defender, which meets them as in `evaluate`."""

from __future__ import annotations

from contextlib import closing
from types import MappingProxyType

import numpy as np

from rlyard.tasks.attacks import Attack, Games, Red
from rlyard.tasks.cage2 import red_view
from rlyard.tasks.cage2.config import Cage2Config
from rlyard.tasks.cage2.critic_state import STATE_SIZE
from rlyard.tasks.cage2.env import Duel
from rlyard.tasks.cage2.referee.simulator import Checked, Referee
from rlyard.tasks.cage2.scenario import LENGTHS, RED_MOVES, REDS
from rlyard.tasks.cage2.state import MOVE, OUTSIDER, SUCCEEDED
from rlyard.tasks.cage2.task import Cage2Task
from rlyard.tasks.interface import Step
from rlyard.tasks.rollout import transitions


class _LearnedDuel(Duel):
    """This asks a red for its move at each step, before it can know the defender's."""

    def __init__(self, config: Cage2Config, split: str, games: int, red: Red) -> None:
        super().__init__(config, split, games, OUTSIDER, max(LENGTHS))
        self._choose, self._red_view = red, red_view.RedView(games)

    def step(self, actions: np.ndarray, red_moves: np.ndarray | None = None) -> Step:
        view, known = self._red_view, self.engine.games[red_view.KNOWN]
        moves = self._choose(view.observations(known), view.masks(known))
        step = super().step(actions, moves)
        view.update(moves, self.outcome.turns[:, SUCCEEDED] != 0)
        return step


class Cage2Attack(Attack):
    task: Cage2Task
    scripts = MappingProxyType({"b_line": "B_line", "meander": "Meander"})
    lengths, moves = LENGTHS, tuple(" ".join(move).strip() for move in RED_MOVES)
    observation_size, state_size = red_view.SIZE, STATE_SIZE

    def play(
        self, red: Red | str, split: str, seed: int, games: int, is_refereed: bool = False
    ) -> Games:
        if isinstance(red, str):
            self._env = env = Duel(self.task.config, split, games, REDS.index(red), max(LENGTHS))
        else:
            self._env = env = _LearnedDuel(self.task.config, split, games, red)
        if is_refereed:
            env.simulator = Checked(env.engine, Referee())
        with closing(env):
            steps = [
                (env.outcome.turns[:, MOVE], -each.step.rewards)
                for each in transitions(env, self.defender, seed)
            ]
        return Games(*map(np.stack, zip(*steps, strict=True)))

    def true_state(self) -> np.ndarray:
        return self._env.true_state()
