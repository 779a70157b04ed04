"""The line of a record's commit message that says which MLflow store may hold its versions."""

from __future__ import annotations

from rlyard.system.secret_values import split_login
from rlyard.tracking import store

KEY = "Tracking-Store"
LOCAL = "workspace"  # The store in the workspace's own mlruns/.


def plain_address(address: str) -> str:
    """Return a store's address without its login and its query, which may hold secrets."""
    return split_login(address).address.partition("?")[0].rstrip("/")


def present_store() -> str:
    """Return the name of the store that this process uses."""
    return plain_address(store.own_store() or LOCAL)


def store_trailer() -> str:
    """Return the trailer for a new record. `rlyard gc` keeps a record whose store it can't read."""
    return f"{KEY}: {present_store()}"
