"""Recording offline data for `rlyard.train`, as the pipeline's stage `collect` does."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from rlyard.agents.loading import check_policy_name
from rlyard.agents.registry import algorithms, trainable
from rlyard.agents.task_settings import lacking_needs
from rlyard.agents.teaching import Teachers
from rlyard.api.isolation import keeping_random_state
from rlyard.api.progress import showing_progress
from rlyard.api.settings import TRAIN
from rlyard.api.shipped import shipped_collect
from rlyard.api.sources import Source, plain_values
from rlyard.data.collection import collect
from rlyard.data.episodes import Dataset
from rlyard.data.mix import Collect
from rlyard.system.errors import UserError
from rlyard.system.seeding import seed_stage


def collect_config(source: Source, changes: Mapping[str, Any]) -> Collect:
    """Return the task's `collect` block with the caller's changes, whose mix replaces its own."""
    if not isinstance(changes, Mapping):
        raise UserError(f"{TRAIN}: collect must be a dict, such as {{'episodes': 50}}, or {{}}.")
    config = Collect.parse(shipped_collect(source.kind) | plain_values(changes), TRAIN, "collect")
    unsuited = {name for name, each in algorithms().items() if lacking_needs(each, source.kind)}
    for name, each in config.mix.items() if "mix" in changes else ():
        teacher = trainable().get(each.policy)
        if each.policy in unsuited or (teacher and "data" in teacher.needs):
            raise UserError(f"{TRAIN}: collect.mix.{name}: {each.policy} can't teach on this task.")
        if each.level < 1:
            raise UserError(f"{TRAIN}: collect.mix.{name}: a level needs a workspace.")
        check_policy_name(each.policy, trainable())
    return config.without(unsuited)


def record(
    source: Source,
    config: Collect,
    logs: Dataset | None,
    folder: Path,
    train_teacher: Callable[[str, Path], None],
    is_shown: bool,
) -> Dataset:
    """Train the mix's teachers in `folder`, and return their episodes, followed by any logs."""
    from rlyard.data.storage import load_dataset  # Minari is slow to import.

    assert source.task is not None
    playing = (
        config.mix[name].policy for name, count in config.episodes_by_name().items() if count
    )
    folders = {name: folder / name for name in playing if name in trainable()}
    for name, own in folders.items():
        train_teacher(name, own)
    teachers, numbers = Teachers(source.task, folders), itertools.count(1)
    with (
        keeping_random_state(),
        showing_progress("collect", is_shown) as line,
        closing(source.task.make_training_env()) as env,
    ):
        seed_stage("collect", None)
        if not (config.mix or logs):
            print(
                f"Recording {config.episodes} episodes of random play. For better data, give data."
            )
            config = config.or_random()
        collect(
            env,
            teachers.behaviours(config, env.context, logs is not None),
            folder / "offline",
            folder / "blocks",
            config.sequence_length,
            config.seed,
            source.task.conditions,
            lambda name, summary: line.advance(next(numbers), config.episodes),
            logs.episodes if logs else (),
        )
    return load_dataset(folder / "offline")
