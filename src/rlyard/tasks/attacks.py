"""The contract for a task of defence, in which a red can be trained against a fixed defender."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar, NamedTuple

import numpy as np

from rlyard.tasks.contract import Task
from rlyard.tasks.interface import Policy

# A red maps its observations and its masks, with a row for each game, to its moves.
Red = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Games(NamedTuple):
    """This holds some finished games, as (time, games)."""

    moves: np.ndarray  # Red's.
    costs: np.ndarray  # What the defender paid, which is red's reward.


class Attack(ABC):
    """This plays reds against one defender. `TaskKind.attack` names a task's subclass."""

    scripts: ClassVar[Mapping[str, str]]  # The title of each scripted red, by its name.
    # The lengths at which the task scores a game. Neither side is told which, so only the longest
    # is played, and the others are its first steps.
    lengths: ClassVar[tuple[int, ...]]
    moves: ClassVar[tuple[str, ...]]  # The name of each of red's moves.
    observation_size: ClassVar[int]
    state_size: ClassVar[int]

    def __init__(self, task: Task, defender: Policy) -> None:
        self.task, self.defender = task, defender

    @abstractmethod
    def play(
        self, red: Red | str, split: str, seed: int, games: int, is_refereed: bool = False
    ) -> Games:
        """Play the split's episodes from number `seed` on, with a red or the script of this name.

        With `is_refereed`, the task's referee repeats each step, and raises if it disagrees.
        """

    @abstractmethod
    def true_state(self) -> np.ndarray:
        """Return the (games, state_size) truth of the games in play, for red's critic alone."""
