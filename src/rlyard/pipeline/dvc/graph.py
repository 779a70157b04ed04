"""Planning a run: the stages that are stale, those that follow from them, and their order."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from rlyard.pipeline.dvc.definitions import CONFIGURE, StageGraph
from rlyard.pipeline.dvc.forcing import mark_as_forced
from rlyard.pipeline.dvc.repair import drop_dead_locks, read_or_repair_lock_file
from rlyard.pipeline.dvc.repository import open_repo
from rlyard.pipeline.dvc.staleness import Staleness
from rlyard.system.errors import UserError, suggestion


class Planned(NamedTuple):
    waits: list[str]  # The planned stages that it must wait for.
    reasons: list[str]  # Why it is stale. With none, it runs only if those stages' outputs change.


@dataclass(frozen=True)
class Plan:
    graph: StageGraph
    stages: dict[str, Planned]  # Each comes after all that it waits for.
    skipped: set[str]  # These have nothing to do, and need only their entries in dvc.lock.

    def with_work(self) -> dict[str, Planned]:
        """Return the stages that have work to do, each waiting only for others of them."""
        return {
            name: planned._replace(waits=[n for n in planned.waits if n not in self.skipped])
            for name, planned in self.stages.items()
            if name not in self.skipped
        }

    def without(self, names: Collection[str]) -> Plan:
        """Return the plan without these stages. Those that would wait for them go ahead."""
        stages = {
            name: planned._replace(waits=[each for each in planned.waits if each not in names])
            for name, planned in self.stages.items()
            if name not in names
        }
        return Plan(self.graph, stages, self.skipped - set(names))


def stages_for(graph: StageGraph, targets: Sequence[str]) -> set[str]:
    """Return the stages that the targets name, and all that they need. No target means all."""
    return _with_upstream(
        graph.needs, _stages_named(graph, targets) if targets else [*graph.stages]
    )


def stages_to_run(root: Path, targets: Sequence[str] = ()) -> dict[str, list[str]]:
    """Return the planned stages that have work to do, each with those that it waits for."""
    return {name: each.waits for name, each in plan_run(root, targets).with_work().items()}


def plan_run(
    root: Path,
    targets: Sequence[str] = (),
    forced: Sequence[str] = (),
    upcoming: Mapping[str, Any] | None = None,
) -> Plan:
    """Plan the stale stages that `targets` need, and all that follow from those.

    A target is a stage (`collect@TASK`) or a group (`collect`), and no target means every stage.
    The `forced` stages and groups are first marked as stale. `upcoming` is as in `StageGraph`.
    """
    with open_repo(root) as repo:
        drop_dead_locks(Path(repo.root_dir))
        lock, graph = read_or_repair_lock_file(Path(repo.root_dir)), StageGraph(repo, upcoming)
        named = _stages_named(graph, [*targets, *forced])
        mark_as_forced(Path(), [graph.stages[name] for name in _stages_named(graph, forced)])
        wanted = _with_upstream(graph.needs, named) if targets else graph.stages.keys()
        return _plan(graph, wanted, Staleness(repo, lock, runs_configure=CONFIGURE in wanted))


def _plan(graph: StageGraph, wanted: Collection[str], staleness: Staleness) -> Plan:
    plan = Plan(graph, {}, set())
    changing: set[str] = set()  # The stages whose outputs may change.
    for name in (name for name in graph.order if name in wanted):
        stage, waits = graph.stages[name], [n for n in graph.needs[name] if n in plan.stages]
        reasons = staleness.reasons(stage)
        if not (reasons or (changing.intersection(waits) and not stage.is_frozen)):
            continue
        plan.stages[name] = Planned(waits, reasons)
        if is_skipped := staleness.is_skipped(stage):
            plan.skipped.add(name)
        # The reasons already say whose settings `configure` is going to change.
        if name != CONFIGURE and not (is_skipped and staleness.has_placeholders(stage)):
            changing.add(name)
    return plan


def check_targets(root: Path, targets: Sequence[str]) -> None:
    """Refuse an unknown group. Which tasks and seeds it has may change with the params."""
    with open_repo(root) as repo:
        graph = StageGraph(repo)
    groups = sorted(graph.groups | {each.group for each in graph.stages.values()})
    for target in targets:
        if (group := target.partition("@")[0]) not in groups:
            raise UserError(f"dvc.yaml has no stage {group}. {suggestion(group, groups)}")


def _stages_named(graph: StageGraph, targets: Sequence[str]) -> list[str]:
    """Return the stages that the targets name. `train` also names those of `train_online`."""
    by_spelling: dict[str, list[str]] = {}
    for name in graph.stages if targets else ():
        names = {name, re.sub("^train_online", "train", name)}
        for spelling in names | {each.partition("@")[0] for each in names}:
            by_spelling.setdefault(spelling, []).append(name)
    for target in targets:
        if target in by_spelling:
            continue
        if target in graph.groups:
            raise UserError(f"params.yaml gives {target} nothing to do: its list there is empty.")
        groups = dict.fromkeys(each.group for each in graph.stages.values())
        hint = suggestion(target, graph.stages if "@" in target else groups)
        raise UserError(f"dvc.yaml has no stage {target}. {hint}")
    return [name for target in targets for name in by_spelling[target]]


def _with_upstream(needs: Mapping[str, list[str]], names: Sequence[str]) -> set[str]:
    pending, wanted = list(names), set()
    while pending:
        if (name := pending.pop()) not in wanted:
            wanted.add(name)
            pending += needs[name]
    return wanted
