"""The stages and their order, as DVC reads them from dvc.yaml."""

from __future__ import annotations

import graphlib
import re
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from rlyard.pipeline.dvc.repair import drop_dead_locks, set_damaged_lock_aside
from rlyard.pipeline.dvc.staleness import CONFIGURE, reasons_to_run
from rlyard.system.errors import UserError, suggestion
from rlyard.system.privacy import turn_off_analytics


@contextmanager
def open_repo(root: Path) -> Iterator[Any]:
    turn_off_analytics()
    from dvc.exceptions import DvcException
    from dvc.repo import Repo, lock_repo

    try:
        # DVC names stages relative to the current folder. It rewrites dvc.lock in place, so
        # without its lock we might read half of what a stage that is just ending writes.
        with chdir(root), Repo(".", _wait_for_lock=True) as repo, lock_repo(repo):
            yield repo
    except DvcException as error:
        raise UserError(f"DVC: {error}") from None
    except TypeError as error:
        if "Unsupported value of type" not in str(error):
            raise
        raise UserError(f"DVC: {error}. Put it in quotes, as `rlyard run` does.") from None


class Planned(NamedTuple):
    waits: list[str]  # The planned stages that it must wait for.
    reasons: list[str]  # Why it is stale. With none, it runs only if those stages' outputs change.


def stages_to_run(root: Path, targets: Sequence[str] = ()) -> dict[str, list[str]]:
    """The stages of `plan_run`, each with those among them that it waits for."""
    return {name: planned.waits for name, planned in plan_run(root, targets).items()}


def plan_run(root: Path, targets: Sequence[str] = ()) -> dict[str, Planned]:
    """The stale stages that `targets` need, and all that follow from those, in a workable order.

    A target is a stage (`collect@TASK`) or a group (`collect`); no target means every stage.
    """
    with open_repo(root) as repo:
        drop_dead_locks(Path(repo.root_dir))
        _check_lock_file(repo)
        graph = repo.index.graph
        needs = {
            stage.addressing: sorted(earlier.addressing for earlier in graph.successors(stage))
            for stage in graph
        }
        groups = {each.partition("@")[0] for name in needs for each in _spellings(name)}
        if idle := targets and set(targets) & _groups(repo) - groups:
            raise UserError(
                f"params.yaml gives {min(idle)} nothing to do: its list there is empty."
            )
        wanted = _with_upstream(needs, targets or list(needs))
        stale = reasons_to_run(repo, wanted)
    plan: dict[str, Planned] = {}
    for name in graphlib.TopologicalSorter(needs).static_order():
        waits = [earlier for earlier in needs[name] if earlier in plan]
        # The reasons already say whose settings `configure` is going to change.
        if name in wanted and (name in stale or set(waits) - {CONFIGURE}):
            plan[name] = Planned(waits, stale.get(name, []))
    return plan


def check_targets(root: Path, targets: Sequence[str]) -> None:
    """Refuse an unknown group. Which tasks and seeds it has may change with the params."""
    with open_repo(root) as repo:
        names = sorted(_groups(repo))
    _with_upstream({name: [] for name in names}, [each.partition("@")[0] for each in targets])


def _check_lock_file(repo: Any) -> None:
    from dvc.dvcfile import Lockfile
    from dvc.exceptions import DvcException

    try:
        Lockfile(repo, "dvc.lock").load()
    except DvcException:
        if not set_damaged_lock_aside(Path(repo.root_dir)):
            raise


def _groups(repo: Any) -> set[str]:
    """With those that fan out over an empty list, and so have no stage."""
    from dvc.dvcfile import load_file

    return set(load_file(repo, "dvc.yaml").contents.get("stages", {}))


def _spellings(stage: str) -> list[str]:
    """Its name and its group's. Those of `train` also mean the learners of `train.online`."""
    names = dict.fromkeys([stage, re.sub("^train_online", "train", stage)])
    return [*names, *(name.partition("@")[0] for name in names)]


def _with_upstream(needs: dict[str, list[str]], targets: Sequence[str]) -> set[str]:
    groups = {name: name.partition("@")[0] for name in needs}
    pending = []
    for target in targets:
        matches = [name for name in needs if target in _spellings(name)]
        if not matches:
            choices = dict.fromkeys(needs if "@" in target else groups.values())
            raise UserError(f"dvc.yaml has no stage {target}. {suggestion(target, choices)}")
        pending += matches
    wanted = set()
    while pending:
        if (name := pending.pop()) not in wanted:
            wanted.add(name)
            pending += needs[name]
    return wanted
