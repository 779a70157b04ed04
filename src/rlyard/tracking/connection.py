"""Using the tracking store from a command that waits for it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from rlyard.system.errors import UserError
from rlyard.system.secret_values import hide_in_address, hide_secrets
from rlyard.tracking import store

# By default MLflow tries a dead server for minutes. The user's own values win over these.
_SETTINGS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
_DATABASES = ("postgresql", "mysql", "mssql")
_LOGIN_ADVICE = " Check MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD."


class TrackerError(UserError):
    """The tracking store is down, or has refused a request."""


@contextmanager
def failing_quickly(advice: str = "") -> Iterator[None]:
    """Make a store that is down raise a `TrackerError` within seconds, ending with `advice`."""
    added = {name: value for name, value in _SETTINGS.items() if name not in os.environ}
    os.environ.update(added)
    from mlflow.exceptions import MlflowException
    from requests import RequestException
    from sqlalchemy import NullPool, create_engine
    from sqlalchemy.exc import SQLAlchemyError

    address = store.own_store()
    try:
        if address and address.startswith(_DATABASES):  # MLflow's retries of these are fixed.
            create_engine(address, poolclass=NullPool).connect().close()
        yield
    except (MlflowException, RequestException, SQLAlchemyError) as error:
        place = f"at {hide_in_address(address)}" if address else "in mlruns/"
        raise TrackerError(f"MLflow {place} {_describe(error)} {advice}".strip()) from None
    finally:
        for name in added:
            os.environ.pop(name, None)


def _describe(error: Exception) -> str:
    """Return the end of a sentence on what the store did."""
    text = hide_secrets(str(error))
    if "Max retries exceeded" in text or "timeout exception" in text:
        return "does not answer."
    is_refused = getattr(error, "error_code", "") in ("UNAUTHENTICATED", "PERMISSION_DENIED")
    reason = text.partition("\n")[0][:300]
    return f"failed ({reason}).{_LOGIN_ADVICE if is_refused else ''}"
