"""Finding a registered version by its name, and copying out its policy's folder."""

from __future__ import annotations

import re
import shutil
import tempfile
from pathlib import Path

from rlyard.system.errors import UserError
from rlyard.tracking import store
from rlyard.tracking.connection import failing_quickly

_ADDRESS = re.compile(r"models:/(?P<model>[^/@']+)(@(?P<alias>[\w-]+)|/(?P<number>\d+))")


class NoSuchAlias(UserError):
    """The task has no registered model yet, or its alias points at no version."""


def copy_registered_policy(name: str, root: Path | None, task: str | None, target: Path) -> str:
    """Copy a version's policy to the new folder `target`, and return the version's own address.

    `name` is MLflow's `models:/MODEL@ALIAS` or `models:/MODEL/NUMBER`, or an alias of the model
    that the workspace at `root` keeps for `task`.
    """
    is_alias = not name.startswith("models:")
    if not (is_alias or _ADDRESS.fullmatch(name)):
        raise UserError(f"{name} should be models:/MODEL@ALIAS or models:/MODEL/NUMBER.")
    if is_alias and not (root and task):
        raise UserError(f"{name} is a task's alias in a workspace. Give models:/MODEL@{name}.")
    home, missing = root or Path.cwd(), NoSuchAlias if is_alias else UserError
    if not (store.is_shared(home) or store.database(home).exists()):
        advice = "" if root else " Work in a workspace, or set MLFLOW_TRACKING_URI."
        raise missing(f"There is no {name}, since nothing has been registered here.{advice}")
    with failing_quickly():
        from mlflow import MlflowClient
        from mlflow.models import Model

        from rlyard.tracking.registry import files_of

        store.follow_workspace(home)
        client = MlflowClient(store.tracking_uri(home))
        parts = _ADDRESS.fullmatch(name) or {"model": store.model_name(home, str(task))}
        alias = name if is_alias else parts["alias"]
        if (model := store.find_model(client, parts["model"])) is None:
            raise missing(f"There is no {name}, since no model {parts['model']} is registered.")
        if alias and alias not in model.aliases:
            raise missing(f"There is no {name}, since {model.name} has no alias {alias}.")
        number = str(model.aliases[alias] if alias else parts["number"])
        version = client.get_model_version(model.name, number)
        with tempfile.TemporaryDirectory() as scratch:
            folder = files_of(client, version, Path(scratch))
            flavour = Model.load(folder).flavors.get("python_function", {})
            inside = flavour.get("artifacts", {}).get("policy", {}).get("path")
            if not (inside and (folder / inside).resolve().is_relative_to(folder.resolve())):
                raise UserError(f"{name} is a model that holds no policy of rlyard's.")
            shutil.copytree(folder / inside, target)
    return f"models:/{model.name}/{number}"
