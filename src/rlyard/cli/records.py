"""The commands for the records of unattended runs: records and restore."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rlyard.system.errors import UserError


def records() -> None:
    """List the records of this workspace's runs, with the model versions that came from each."""
    from rlyard.pipeline.nightly.records import list_records, versions_by_commit
    from rlyard.pipeline.workspace import find_workspace

    if not (found := list_records(root := find_workspace())):
        print("There is no record yet. A scheduled run, or `rlyard run --register`, makes one.")
        return
    versions = versions_by_commit(root)
    for record in found:
        time = f"{record.time:%Y-%m-%d %H:%M} UTC"
        print(record.commit[:12], time, *versions.get(record.commit, ()), sep="  ")


def restore(
    version: Annotated[
        str, Argument(help="Such as rlyard-site/3 or rlyard-site@champion, or a record's commit.")
    ],
    folder: Annotated[Path, Argument(metavar="DIR", help="A new folder.")],
    source: Annotated[
        str | None,
        Option(
            "--from",
            metavar="ADDRESS",
            help="The git remote that has the records, or a workspace. By default, this workspace.",
        ),
    ] = None,
) -> None:
    """Make a new clone with a model version's exact data, params, code and outputs."""
    from rlyard.pipeline.nightly import restoring
    from rlyard.system.locations import enclosing_workspace

    if not (place := source or enclosing_workspace()):
        raise UserError("This folder is not in a workspace. Name its git remote with --from.")
    restored = restoring.restore(version, folder, place)
    print(f"Restored the record {restored.commit[:12]} in {restored.workspace}")
    for warning in restored.warnings:
        print(f"warning: {warning}", file=sys.stderr)
