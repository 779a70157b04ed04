"""One-line messages for the mistakes that commonly make an environment raise an exception."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from gymnasium.error import DependencyNotInstalled

from rlyard.system.errors import UserError

OLD_INTERFACE = (
    "doesn't follow Gymnasium's interface, which differs from old Gym's. Its reset must take seed "
    "and options and return (observation, info), and its step must return (observation, reward, "
    "terminated, truncated, info)."
)
_OLD_INTERFACE_ERRORS = re.compile(
    r"not enough values to unpack \(expected 5, got 4\)"
    r"|reset\(\) got an unexpected keyword argument '(seed|options)'"
)
EXPLAINABLE = (ImportError, DependencyNotInstalled, TypeError, ValueError)


def explanation(name: str, error: Exception) -> UserError | None:
    """Return the message for an error that the environment `name` raised, if it is a known one."""
    if isinstance(error, ImportError | DependencyNotInstalled):
        cause = " ".join(str(error).split()).rstrip(".")
        return UserError(f"{name} needs a package that is not installed: {cause}.")
    if _OLD_INTERFACE_ERRORS.search(str(error)):
        return UserError(f"{name} {OLD_INTERFACE}")
    return None


@contextmanager
def explaining_errors(name: str) -> Iterator[None]:
    """Turn a missing package, or old Gym's interface, into a `UserError` that names `name`."""
    try:
        yield
    except EXPLAINABLE as error:
        if known := explanation(name, error):
            raise known from None
        raise
