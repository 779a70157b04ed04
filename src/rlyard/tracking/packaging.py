"""Packing a policy as an MLflow model, with all that serving it needs."""

from __future__ import annotations

import hashlib
import tempfile
import warnings
from pathlib import Path
from typing import Any

import mlflow
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, Array, ColSpec, DataType, Schema

from rlyard.learning.policy_folders import read_policy_config
from rlyard.serving.carried_code import code_for, pins, with_dependencies
from rlyard.serving.description import describe
from rlyard.system.files import folder_hash, write_json, write_text
from rlyard.tasks.interface import Context

_SERVER = ("mlflow-skinny", "pandas")  # What `mlflow models serve` needs.


def _rows_of(shape: tuple[int, ...] | None, kind: DataType) -> Array:
    return Array(_rows_of(shape[1:], kind) if shape else kind)


def _signature(context: Context) -> ModelSignature:
    flat = context.observation_space, context.action_space
    observations, actions = (
        _rows_of(space.shape, DataType.double if space.shape else DataType.long)
        if space == own
        else Array(AnyType())
        for space, own in zip(flat, context.own_spaces or flat, strict=True)
    )
    optional: dict[str, Any] = {
        "rewards": Array(DataType.double),
        "reset": DataType.boolean,
        "state": DataType.string,
        "seed": DataType.long,
    }
    if context.buildings:
        optional |= {"batteries": Array(Array(DataType.double)), "buildings": Array(AnyType())}
    else:
        optional |= {"masks": Array(AnyType())}
    inputs = [ColSpec(kind, name, required=False) for name, kind in optional.items()]
    signature = ModelSignature(
        Schema([ColSpec(observations, "observations"), *inputs]),
        Schema([ColSpec(actions, "actions"), ColSpec(DataType.string, "state")]),
    )
    # With this mark, MLflow leaves the checking to the model. Its own would refuse a bare array
    # and a table of named columns, drop a misspelt key, and name no column in its messages.
    signature._is_signature_from_type_hint = True
    return signature


def save_model(policy: Path, context: Context, folder: Path) -> None:
    """Write the MLflow model of a policy's folder into `folder`, which must not exist yet.

    Raises:
        UserError: The policy can't be served.
    """
    description = describe(context, read_policy_config(policy).get("conditions") or {})
    # MLflow warns that it would like type hints, whatever the filter says.
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(record=True):
        write_json(task := Path(scratch, "task.json"), description | {"model": ""})
        code = code_for(policy, task)
        # A state fits only the weights, task and code that made it.
        content = f"{folder_hash(policy)} {code.package} ".encode() + task.read_bytes()
        write_json(task, description | {"model": hashlib.sha256(content).hexdigest()[:16]})
        (archive := Path(scratch, f"{code.package}.zip")).write_bytes(code.archive)
        libraries = {*code.libraries, *_SERVER}
        constraints = Path(scratch, "constraints.txt")
        write_text(constraints, "\n".join(pins(with_dependencies(libraries))))
        mlflow.pyfunc.save_model(
            str(folder),
            python_model=str(Path(__file__).with_name("policy_model.py")),
            artifacts={"policy": str(policy), "task": str(task), "code": str(archive)},
            pip_requirements=[*pins(libraries), f"-c {constraints}"],
            signature=_signature(context),
            uv_project_path=scratch,  # Or MLflow would add the current folder's uv.lock.
            metadata={
                "observation_names": list(context.observation_names),
                "action_names": list(context.action_names),
            },
        )
