"""A policy as an `mlflow.pyfunc` model. MLflow stores this file in place of a pickle.

It imports nothing of the installed rlyard: the policy is played by the code that the model carries.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import zipimport
from pathlib import Path
from typing import Any

from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.protos.databricks_pb2 import INVALID_PARAMETER_VALUE
from mlflow.pyfunc.model import PythonModel

# MLflow's server sets this once it has loaded the model, and so does `mlflow models predict`.
_IS_SERVED = "_MLFLOW_IS_IN_SERVING_ENVIRONMENT"


class BadRequest(MlflowException, ValueError):
    """The request has a mistake. MLflow's server answers with the message, and with HTTP 400."""


def _import_package(archive: Path) -> str:
    """Import the package in a zip file of the same name, and return that name."""
    package = archive.stem
    spec = zipimport.zipimporter(str(archive.absolute())).find_spec(package)
    assert spec is not None
    # An earlier model with the same code may since have been deleted, so look in this one.
    sys.modules.setdefault(package, importlib.util.module_from_spec(spec))
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == package and hasattr(module, "__path__"):
            module.__path__ = [str(archive.absolute().joinpath(*name.split(".")))]
    return package


class PolicyModel(PythonModel):
    """Serves a policy. `rlyard.serving.player` has the requests that `predict` takes."""

    _skip_type_hint_validation = True

    def load_context(self, context: Any) -> None:
        files = {name: Path(path) for name, path in context.artifacts.items()}
        code = importlib.import_module(f"{_import_package(files['code'])}.rlyard.serving.player")
        self._player, self._user_error = code.Player(files["policy"], files["task"]), code.UserError
        self._player.warm_up()

    def predict(self, context: Any, model_input: Any, params: Any = None) -> Any:
        is_served = os.environ.get(_IS_SERVED, "").lower() in ("true", "1")
        try:
            return self._player.predict(model_input, is_served)
        except self._user_error as error:
            raise BadRequest(str(error), INVALID_PARAMETER_VALUE) from None


set_model(PolicyModel())
