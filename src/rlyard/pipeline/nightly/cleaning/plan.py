"""`rlyard gc`: removing what no version, recent run or commit of the user's needs.

Everything is decided before anything is removed. A thing is then removed only after all that names
it: versions, records, the run cache, DVC's objects. So a kill leaves whole all that is still named.
"""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from rlyard.pipeline.dvc.definitions import StageGraph
from rlyard.pipeline.dvc.repository import open_repo
from rlyard.pipeline.lock_file import LockFile
from rlyard.pipeline.nightly.cleaning import git_history
from rlyard.pipeline.nightly.cleaning.dvc_cache import cache_removals, why_shared
from rlyard.pipeline.nightly.cleaning.runs import Runs
from rlyard.pipeline.nightly.cleaning.state import state_removals
from rlyard.pipeline.nightly.cleaning.steps import Removal, counted
from rlyard.pipeline.nightly.cleaning.versions import Versions
from rlyard.pipeline.nightly.git import is_in_repository
from rlyard.pipeline.nightly.records import Record, list_records, remove_record
from rlyard.pipeline.nightly.remotes import unpushed_records
from rlyard.pipeline.nightly.store_trailer import LOCAL, plain_address
from rlyard.pipeline.params.file import read_params
from rlyard.tracking.connection import TrackerError, failing_quickly

_DAY_SECONDS = 24 * 60 * 60
_LEFT_ALONE = "So the records, DVC's cache and MLflow's runs are left alone."


@dataclass(frozen=True)
class _Limits:
    cutoff: float  # Whatever is newer than this time stays.
    keep_challengers: int | None
    former_stores: set[str]
    unpushed: list[Record]


def clean_up(
    root: Path,
    keep_days: float,
    dry_run: bool = False,
    keep_challengers: int | None = None,
    former_stores: Collection[str] = (),
) -> Iterator[str]:
    """Remove what is older than `keep_days` and not needed, and yield a line on each kind of thing.

    Hold the workspace's lock. `keep_challengers` takes the place of that key of `nightly`. Records
    that were made with one of `former_stores` count as those of the present MLflow store.
    """
    nightly = read_params(root := root.resolve()).nightly
    limits = _Limits(
        cutoff=max(time.time() - keep_days * _DAY_SECONDS, 0),
        keep_challengers=nightly.keep_challengers if keep_challengers is None else keep_challengers,
        former_stores=set(map(plain_address, former_stores)),
        unpushed=unpushed_records(root, nightly),
    )
    with open_repo(root) as repo:
        LockFile(root)  # It raises if dvc.lock is cut off, and so names less than is needed.
        try:
            with failing_quickly():
                steps = list(_history_steps(root, repo, limits))
        except TrackerError as error:
            steps = [f"{error} {_LEFT_ALONE}"]
        steps += state_removals(root, limits.cutoff, StageGraph(repo).stages)
        removals = [step for step in steps if isinstance(step, Removal) and step.count]
        yield from (step for step in steps if isinstance(step, str))
        for removal in removals:
            if not dry_run:
                with failing_quickly("The clean-up has stopped, and can be run again."):
                    removal.carry_out()
            yield f"{'Would remove' if dry_run else 'Removed'} {removal}."
    if not removals:
        yield "There is nothing to remove."
    elif size := sum(removal.size for removal in removals):
        yield f"That {'would free' if dry_run else 'freed'} {decimal(size)} in files."


def _history_steps(root: Path, repo: Any, limits: _Limits) -> Iterator[Removal | str]:
    """Yield, in a safe order, the removals that depend on the registry, and any remarks on them."""
    if not is_in_repository(root):
        yield f"The workspace is in no git repository. {_LEFT_ALONE}"
        return
    versions = Versions(root, limits.cutoff, limits.keep_challengers)
    runs = Runs(root, versions.client, limits.cutoff, versions.ids)
    records = list_records(root)
    stores = git_history.stores_of(root, [record.commit for record in records])
    known = versions.stores | limits.former_stores
    needed = versions.commits | _of_unknown_stores(records, stores, known)
    needed |= {record.commit for record in (*records[-1:], *limits.unpushed)}
    needed |= {record.commit for record in records if record.time.timestamp() >= limits.cutoff}
    old = [record for record in records if record.commit not in needed]

    in_use = git_history.hashes_in_use(root, {record.commit for record in records})
    named = in_use | runs.inputs_of_versions() | git_history.hashes_in_commits(root, needed)
    named |= git_history.hashes_in_history(root, {record.commit for record in old}, limits.cutoff)

    def remove_records() -> None:
        for record in old:
            remove_record(root, record)
        git_history.pack(root)

    yield versions.removal()
    yield Removal("old record", len(old), 0, remove_records)
    if reason := why_shared(root, repo):
        yield f"DVC's cache is left alone, since other repositories may use it: {reason}."
    else:
        yield from cache_removals(repo, named, limits.cutoff)
    yield from runs.removals(in_use)
    yield from versions.remarks()
    for store in sorted(set(stores.values()) - known - {""}):
        count = counted(list(stores.values()).count(store), "record")
        place = "the store in mlruns/" if store == LOCAL else store
        yield (
            f"Kept {count} whose versions are in {place}, which was not read. Name it in "
            f"MLFLOW_TRACKING_URI, or add `--former-store {store}` if it has moved or is gone."
        )


def _of_unknown_stores(records: list[Record], stores: dict[str, str], known: set[str]) -> set[str]:
    """Return the commits of the records that a version in a store which was not read may name.

    A run that changes nothing uses the last record again, so the one before each counts too.
    """
    return {
        record.commit
        for place, record in enumerate(records)
        if any(stores[each.commit] not in known for each in records[place : place + 2])
    }
