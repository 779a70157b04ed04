"""What a person may do with a task's champion. None of it waits for a run that is going."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mlflow.entities.model_registry import ModelVersion

from rlyard.pipeline.paths import LEADERBOARD
from rlyard.system.errors import UserError, suggestion
from rlyard.system.files import read_json
from rlyard.tracking.aliases import CHALLENGER, CHAMPION, PROMOTED_AT
from rlyard.tracking.connection import failing_quickly
from rlyard.tracking.earlier_versions import lasting, take_over
from rlyard.tracking.registry import COMMIT, POLICY_HASH, TRAINING_RUN, Registry, registered_tasks

_VERSIONS_SHOWN = 10


def _registries(root: Path, task: str | None) -> list[Registry]:
    """Return one task's registered model, or all. The params need not pass their checks."""
    if not (tasks := registered_tasks(root)):
        raise UserError("No model is registered yet. Type `rlyard run --register` first.")
    if task and task not in tasks:
        raise UserError(f"No model is registered for {task}. {suggestion(task, tasks)}")
    found = [Registry(root, each) for each in ([task] if task else tasks)]
    rows = read_json(root / LEADERBOARD) if (root / LEADERBOARD).exists() else []
    directions = {row["task"]: row["lower_is_better"] for row in rows}
    for registry in found:
        take_over(registry, directions.get(registry.task))
    return found


@contextmanager
def _one_registry(root: Path, task: str | None) -> Iterator[Registry]:
    with failing_quickly():
        first, *others = _registries(root, task)
        if others:
            tasks = ", ".join(each.task for each in (first, *others))
            raise UserError(f"Several tasks have a registered model. Give --task: {tasks}.")
        yield first


def show(root: Path, task: str | None) -> list[str]:
    """Return lines on each model's aliases and versions."""
    with failing_quickly():
        return [line for each in _registries(root, task) for line in _lines_on(each)]


def _lines_on(registry: Registry) -> Iterator[str]:
    yield f"models:/{registry.name}@{CHAMPION}"
    aliases = {name: registry.aliases.get(name) for name in (CHAMPION, CHALLENGER)}
    for name, (version, is_held) in aliases.items():
        held = ", held until `rlyard champion release`" if is_held else ""
        yield f"  {name}: {f'version {version}' if version else 'none'}{held}"
    if proposed := registry.aliases.proposed():
        yield f"  Version {proposed} waits for `rlyard champion approve`."
    versions, named = registry.all(), {alias.version for alias in aliases.values()}
    table = [("version", "agent", "validation then", "registered", "commit", "training run")]
    for place, each in enumerate(reversed(versions)):
        if place < _VERSIONS_SHOWN or str(each.version) in named:
            table.append(_row_of(each))
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()


def _row_of(version: ModelVersion) -> tuple[str, str, str, str, str, str]:
    tags, registered = version.tags, time.localtime(version.creation_timestamp / 1000)
    return (
        str(version.version),
        tags.get("agent", ""),
        f"{float(tags['validation_score']):.3f}" if "validation_score" in tags else "",
        time.strftime("%Y-%m-%d %H:%M", registered),
        tags.get(COMMIT, "")[:10],
        tags.get(TRAINING_RUN, ""),
    )


def approve(root: Path, task: str | None, expected: int | None) -> str:
    """Promote the version that the last run proposed. That also ends a hold on the champion."""
    with _one_registry(root, task) as registry:
        aliases, name = registry.aliases, registry.name
        if (proposed := aliases.proposed()) is None:
            raise UserError(
                f"No version of {name} waits for approval. "
                "`rlyard champion rollback VERSION` makes any version the champion."
            )
        if expected and str(expected) != proposed:
            raise UserError(f"Version {proposed} of {name} waits for approval, not {expected}.")
        registry.get(proposed)
        aliases.settle(CHAMPION)
        if not aliases.move(CHAMPION, before := aliases.get(CHAMPION), proposed):
            raise UserError(f"Someone has just moved {name}@{CHAMPION}. Look at it again.")
        if before.is_held:
            aliases.release(CHAMPION)
        aliases.propose(None)
        return f"{name} version {proposed} is the new champion."


def roll_back(root: Path, task: str | None, number: int | None) -> str:
    """Make a version the champion, by default the one before, and hold the alias there."""
    with _one_registry(root, task) as registry:
        registry.aliases.settle(CHAMPION)
        wanted = registry.get(str(number)) if number else _earlier_champion(registry)
        if registry.has_lost_files(wanted):
            raise UserError(f"Version {wanted.version} lost its files when its run was deleted.")
        version = lasting(registry, wanted)
        registry.aliases.hold(CHAMPION, str(version.version))
        registry.aliases.propose(None)  # It was compared with another champion.
        copy = "" if version is wanted else f", a lasting copy of version {wanted.version},"
        return (
            f"{registry.name} version {version.version}{copy} is the champion, "
            "and stays so until `rlyard champion release`."
        )


def _earlier_champion(registry: Registry) -> ModelVersion:
    """Return the version that was last promoted before the present champion."""
    tags = champion.tags if (champion := registry.champion()) else {}
    earlier = {
        float(each.tags[PROMOTED_AT]): each
        for each in registry.all()
        if float(each.tags.get(PROMOTED_AT, math.inf)) < float(tags.get(PROMOTED_AT, math.inf))
        if each.tags.get(POLICY_HASH) != tags.get(POLICY_HASH)
    }
    if not earlier:
        raise UserError(
            f"No earlier champion of {registry.name} is known. "
            "Name one of the versions that `rlyard champion show` lists."
        )
    return earlier[max(earlier)]


def release(root: Path, task: str | None) -> str:
    """End a person's hold on the aliases. They stay where they are until a run moves them."""
    with _one_registry(root, task) as registry:
        held = [name for name in (CHAMPION, CHALLENGER) if registry.aliases.get(name).is_held]
        for name in held:
            registry.aliases.release(name)
        if not held:
            return f"No alias of {registry.name} is held."
        return f"The next run may move {registry.name}'s {' and '.join(held)} again."
