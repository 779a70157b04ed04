"""`rlyard.load_dataset`, and fitting a data set to the task on which a learner trains."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rlyard.api.isolation import isolated
from rlyard.api.sources import EnvLike, Source, plain_values, source_of
from rlyard.data.episodes import Dataset
from rlyard.data.logs import action_spaces
from rlyard.data.logs.config import LogsConfig
from rlyard.data.logs.importing import Part, join_parts, read_parts
from rlyard.data.logs.task_logs import check_reward_source, with_task_rewards
from rlyard.system.errors import UserError
from rlyard.system.files import Scratch
from rlyard.tasks.loading import has_simulator, load_task, task_kinds

log = logging.getLogger(__name__)

Files = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
_LOAD_DATASET = "rlyard.load_dataset"


@dataclass(frozen=True, repr=False)
class LoadedDataset(Dataset):
    """This data set remembers how it was read, so that it can be fitted to a task later."""

    settings: LogsConfig = field(default_factory=lambda: LogsConfig(files=("data",)))
    is_from_rllib: bool = False
    has_inferred_actions: bool = False  # True if its action space is a guess from the values.

    def __repr__(self) -> str:
        return f"<rlyard data set: {len(self.episodes):,} episodes, {self.steps:,} steps>"


def load_dataset(files: Files, env: EnvLike | None = None, **settings: Any) -> Dataset:
    """Read a data set, or any logs that `rlyard data import` reads.

    The formats are Minari, D4RL, d3rlpy, RLlib, CSV, xlsx, Parquet, NumPy, JSON and pickled arrays.
    The result has `episodes`, each with `observations`, `actions`, `rewards` and `terminated`.

    Args:
        files: A file, folder, glob or URL, or a list of them.
        env: The environment in which the steps were taken. With it, the data is checked and put in
            that environment's spaces now. Otherwise `train` does so.
        **settings: The keys of a task's `logs` block. `observations`, `actions` and `reward` name a
            table's columns. `action_space` lists the actions, or gives their range as `"16..24"`.
            `actions_normalized` says whether -1 to 1 stands for the actions' bounds. `rewards` is
            `check`, `logged` or `recomputed`. `model` holds the settings of the models that stand
            in for a missing environment.

    Raises:
        UserError: A file can't be read, or doesn't fit the environment.

    Example:
        >>> data = rlyard.load_dataset("log.csv", observations=["T", "RH"], actions="valve")
    """
    config = LogsConfig.parse(plain_values({"files": files} | settings), _LOAD_DATASET)
    parts = read_parts(config)
    if env is not None:
        with isolated():
            source = source_of(env, is_brief=True)
            if not isinstance(source, Source):
                raise UserError(f"{source.name} has several agents, and learns from no data set.")
            data = _fitted_parts(parts, config, source)
        done = {"actions_normalized": None, "action_space": None, "rewards": "logged"}
        return LoadedDataset(**vars(data), settings=config.model_copy(update=done))

    # The guess of an action space is worth a warning only if no environment comes to replace it.
    guesses: list[logging.LogRecord] = []

    def hold_back(record: logging.LogRecord) -> bool:
        guesses.append(record)
        return False

    action_spaces.log.addFilter(hold_back)
    try:
        data = join_parts(parts, config.model_copy(update={"actions_normalized": None}))
    finally:
        action_spaces.log.removeFilter(hold_back)
    from_rllib = [each.format == "rllib" for each in parts]
    may_be_scaled = any(from_rllib) or any(each.data.actions_may_be_scaled for each in parts)
    names = parts[0].data.action_names
    return LoadedDataset(
        **vars(replace(data, action_names=names, actions_may_be_scaled=may_be_scaled)),
        settings=config,
        is_from_rllib=all(from_rllib),
        has_inferred_actions=bool(guesses),
    )


def as_loaded(data: Dataset | Files) -> LoadedDataset:
    """Return `train`'s argument `data`, read first if it names files."""
    if isinstance(data, str | os.PathLike | list | tuple):
        data = load_dataset(data)
    if not isinstance(data, Dataset):
        raise UserError(
            f"data must be a file's name or what rlyard.load_dataset returns, not a "
            f"{type(data).__name__}. Save arrays with np.savez(file, observations=..., "
            "actions=..., rewards=..., terminals=..., timeouts=...)."
        )
    if not data.steps:
        raise UserError("The data set has no steps.")
    return data if isinstance(data, LoadedDataset) else LoadedDataset(**vars(data))


def fitted_to(source: Source, data: LoadedDataset) -> Dataset:
    """Return the data in the task's spaces, after the checks that `prepare` makes on logs."""
    name = Path(data.settings.files[0].partition("?")[0]).name  # An address may hold a secret.
    part = Part(Path(name), "rllib" if data.is_from_rllib else "", data)
    fitted = _fitted_parts([part], data.settings, source)
    if not source.kind.is_estimated:  # This refuses logs that cover the held-out splits.
        source.kind.fit_to_logs(fitted, data.settings, source.prepared)
    return fitted


def _fitted_parts(parts: list[Part], config: LogsConfig, source: Source) -> Dataset:
    assert source.task is not None
    check_reward_source(source.name, source.kind, config, _LOAD_DATASET)
    with closing(source.task.make_training_env()) as env:
        data = join_parts(parts, config, env.context)
        return with_task_rewards(data, source.kind, source.task, env, config, _LOAD_DATASET)


def source_of_logs(data: LoadedDataset) -> tuple[Source, Dataset]:
    """Return a task whose environments are models learned from the logs, and the logs."""
    if data.settings.actions_normalized:
        raise UserError("Normalised actions need an environment, to give their bounds.")
    if data.has_inferred_actions:
        log.warning(
            "With no environment, the actions are taken to be %s. If they are not, give "
            "rlyard.load_dataset an action_space.",
            action_spaces.describe_actions(data.action_space, data.action_values),
        )
    kind = next(each for each in task_kinds().values() if each.is_estimated)
    scratch, logs = Scratch(), replace(data, conditions={"task": kind.name})
    kind.prepare(kind.name, None, prepared := scratch.path / "prepared")
    kind.fit_to_logs(logs, data.settings, prepared)
    task = load_task(prepared) if has_simulator(prepared) else None
    return Source(kind.name, kind, task, prepared, scratch), logs
