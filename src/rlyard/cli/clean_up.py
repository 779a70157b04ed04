"""The command that frees a workspace's disk space: gc."""

from __future__ import annotations

import math
import os
from typing import Annotated

from typer import Option

from rlyard.system.errors import UserError, exit_on_user_error

_USUAL_DAYS = 30


def gc(
    yes: Annotated[
        bool, Option("--yes", help="Remove it. Without this, it is only shown.")
    ] = False,
    keep_days: Annotated[
        float | None,
        Option(
            min=0,
            help=f"Keep all of these last days. By default nightly.keep_days, or {_USUAL_DAYS}.",
        ),
    ] = None,
    keep_challengers: Annotated[
        int | None,
        Option(
            min=0,
            help="Of the older versions that never were champion, keep only this many for each "
            "task. By default nightly.keep_challengers, or all.",
        ),
    ] = None,
    former_store: Annotated[
        list[str] | None,
        Option(
            metavar="ADDRESS",
            help="An MLflow store that is gone, or is the present one under another address.",
        ),
    ] = None,
) -> None:
    """Show, or remove, the old runs and data that no model version and no commit needs."""
    from rlyard.migrations.workspace import refuse_old_workspace
    from rlyard.pipeline.nightly.cleaning.plan import clean_up
    from rlyard.pipeline.params.file import read_params
    from rlyard.pipeline.workspace import exclusive, find_workspace

    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    refuse_old_workspace(root := find_workspace())
    if keep_days is None:
        keep_days = read_params(root).nightly.keep_days
    if keep_days is None:
        keep_days = _USUAL_DAYS
    if not math.isfinite(keep_days):
        raise UserError("--keep-days needs a number of days.")
    with exit_on_user_error(), exclusive(root):
        print(f"Keeping the last {keep_days:g} days, and all that versions and your commits need.")
        for line in clean_up(root, keep_days, not yes, keep_challengers, former_store or ()):
            print(line, flush=True)
    if not yes:
        print("Nothing was changed. Add --yes to remove.")
