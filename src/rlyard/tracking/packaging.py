"""Packing a policy as an MLflow model, with all that serving it needs."""

from __future__ import annotations

import tempfile
import warnings
from pathlib import Path
from typing import Any

import mlflow
from gymnasium.spaces import Discrete

from rlyard.system.files import write_json
from rlyard.tasks.interface import Context

FORMAT_VERSION = 1


def _describe(context: Context) -> dict[str, Any]:
    space: Any = context.action_space
    if isinstance(space, Discrete):
        action: dict[str, Any] = {"n": int(space.n), "start": int(space.start)}
    else:  # As text, since JSON has no infinity.
        action = {bound: getattr(space, bound).astype(str).tolist() for bound in ("low", "high")}
    batteries = {(b.battery_capacity, b.action_energy) for b in context.buildings}
    return {
        "battery": batteries.pop() if len(batteries) == 1 else None,  # If all had the same.
        "format_version": FORMAT_VERSION,
        "observation_shape": context.observation_space.shape,
        "observation_names": context.observation_names,
        "action_names": context.action_names,
        "periods": dict(context.periods),
        "has_buildings": bool(context.buildings),
        "action": action,
    }


def save_model(policy: Path, context: Context, folder: Path) -> None:
    """Write the MLflow model of a policy's folder into `folder`, which must not exist yet."""
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # MLflow would like type hints that it can check.
        write_json(task := Path(scratch, "task.json"), _describe(context))
        mlflow.pyfunc.save_model(
            str(folder),
            python_model=str(Path(__file__).with_name("policy_model.py")),
            artifacts={"policy": str(policy), "task": str(task)},
            pip_requirements=["mlflow"],  # rlyard is not on any package index.
            signature=False,
        )
