"""An agent of the CityLearn 2022 challenge's starter kit, as a controller."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from rlyard.system.errors import UserError
from rlyard.tasks.interface import Context


def is_starter_kit_agent(agent: Any) -> bool:
    return all(
        callable(getattr(agent, name, None)) for name in ("register_reset", "compute_action")
    )


class _Space(dict[str, Any]):
    """A space that reads both as the starter kit's dict and as CityLearn's `Box`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def _space(bounds: list[list[float]]) -> _Space:
    low, high = np.array(bounds, np.float32)
    return _Space(low=low, high=high, shape=low.shape, dtype="float32")


class StarterKitController:
    """Plays a starter-kit agent on the district, with a new agent for each copy of the district."""

    def __init__(self, name: str, first: Any, make: Callable[[], Any]) -> None:
        self._name, self._agents, self._make = name, [first], make

    def reset(self, context: Context) -> None:
        if context.briefing is None:
            raise UserError(f"{self._name} is a starter-kit agent, so it plays only the district.")
        self._buildings, self._context = context.briefing(), context
        self._copies, self._is_first = context.batch_size // len(self._buildings), True
        self._agents += [self._make() for _ in range(self._copies - len(self._agents))]
        self._seen = [
            list(map(context.observation_names.index, each["observations"]))
            for each in self._buildings
        ]
        self._taken = [list(map(context.action_names.index, e["actions"])) for e in self._buildings]

    def _first_answer(self, agent: Any, observations: list[list[float]]) -> Any:
        spaces = {
            name: [_space(each[name]) for each in self._buildings]
            for name in ("action_space", "observation_space")
        }
        info = copy.deepcopy([each["info"] for each in self._buildings])
        answer = agent.register_reset(spaces | {"building_info": info, "observation": observations})
        return agent.compute_action(observations) if answer is None else answer

    def act(self, observations: np.ndarray) -> np.ndarray:
        shape = (self._copies, len(self._buildings), -1)
        actions = np.zeros((len(observations), len(self._context.action_names))).reshape(shape)
        for agent, rows, taken in zip(
            self._agents, observations.reshape(shape), actions, strict=False
        ):
            seen = [self._as_given(row, own) for row, own in zip(rows, self._seen, strict=True)]
            answer = (
                self._first_answer(agent, seen) if self._is_first else agent.compute_action(seen)
            )
            try:
                for row, own, values in zip(taken, self._taken, answer, strict=True):
                    row[own] = np.asarray(values, float).reshape(len(own))
            except (TypeError, ValueError):
                raise UserError(
                    f"{self._name} must give a list of actions for each of {len(rows)} buildings, "
                    f"not {answer!r:.80}."
                ) from None
        self._is_first = False
        return actions.reshape(len(observations), -1)

    def _as_given(self, row: np.ndarray, columns: list[int]) -> list[float]:
        """Return an observation as CityLearn gives it, with the month, day and hour as integers.

        Agents use those as indices.
        """
        names, periods = self._context.observation_names, self._context.periods
        return [int(row[i]) if names[i] in periods else float(row[i]) for i in columns]
