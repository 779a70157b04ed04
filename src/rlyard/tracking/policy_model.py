"""A policy as an `mlflow.pyfunc` model. MLflow stores this file in place of a pickle."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel

import rlyard
from rlyard.system.errors import UserError
from rlyard.system.files import read_versioned
from rlyard.tasks.interface import BuildingInfo, Context

FORMAT_VERSION = 1


class PolicyModel(PythonModel):
    """This serves a policy: `predict` maps a row of observations to an action for each stream.

    The input may also be a dict with `observations`, the last `rewards`, and `reset` to start a new
    episode. At a reset, `batteries` gives each row's capacity and the energy that action 1 asks
    for, in kWh.
    """

    _skip_type_hint_validation = True

    def load_context(self, context: Any) -> None:
        self._policy, self._streams = rlyard.load_policy(context.artifacts["policy"]), 0
        self._task = read_versioned(Path(context.artifacts["task"]), FORMAT_VERSION)

    def _reset(self, streams: int, batteries: Any) -> None:
        task, action = self._task, self._task["action"]
        space: Box | Discrete
        if "n" in action:
            space = Discrete(**action)
        else:
            space = Box(np.array(action["low"], np.float32), np.array(action["high"], np.float32))
        if batteries is None:
            batteries = [task.get("battery") or (np.nan, np.nan)] * streams
        if np.shape(batteries) != (streams, 2):
            raise UserError(f"Give batteries of shape {(streams, 2)}.")
        buildings = tuple(
            BuildingInfo(f"new building {row}", capacity, np.nan, np.nan, action_energy)
            for row, (capacity, action_energy) in enumerate(np.array(batteries, float))
        )
        self._streams = streams
        self._policy.reset(
            Context(
                Box(-np.inf, np.inf, task["observation_shape"]),
                space,
                streams,
                observation_names=tuple(task["observation_names"]),
                action_names=tuple(task["action_names"]),
                periods=task["periods"],
                buildings=buildings if task["has_buildings"] else (),
            )
        )

    def predict(self, context: Any, model_input: Any, params: Any = None) -> np.ndarray:
        given = model_input if isinstance(model_input, Mapping) else {"observations": model_input}
        table, names = given["observations"], self._task["observation_names"]
        if names and hasattr(table, "columns") and set(names) <= set(table.columns):
            table = table[names]
        observations, shape = np.array(table, np.float32), self._task["observation_shape"]
        if list(observations.shape[1:]) != shape:
            raise UserError(f"Give observations of shape {('streams', *shape)}.")
        if given.get("reset") or len(observations) != self._streams:
            self._reset(len(observations), given.get("batteries"))
        rewards = np.array(given.get("rewards", np.zeros(len(observations))), float)
        return np.asarray(self._policy.act(observations, rewards))


set_model(PolicyModel())
