"""The stage contract. Each module of stages/declarations/ lists its `STAGES`.

A declaration tells the pipeline what it must know before a stage runs. The work itself is the
function `run` in stages/NAME.py, which only that stage's own process imports.
"""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from rlyard.pipeline.params.settings_file import StageSettings
from rlyard.pipeline.paths import TaskPaths
from rlyard.system.settings import Settings as Block

if TYPE_CHECKING:
    from rlyard.pipeline.params.library_code import LibraryCode
    from rlyard.pipeline.params.schema import Params
    from rlyard.tasks.contract import TaskKind

SettingsFiles = Iterator[tuple[Path, StageSettings]]
_DECLARATIONS = "rlyard.stages.declarations"


class Processes(NamedTuple):
    """This counts the processes that a stage starts on Ray, besides its own."""

    env_runners: int = 0
    learners: int = 0

    @classmethod
    def asked_by(cls, config: Block) -> Processes:
        """Return the processes that a learner asks for, with settings of these two names."""
        declared = type(config).model_fields
        return cls(*(getattr(config, name) if name in declared else 0 for name in cls._fields))


class StageKind:
    """A subclass declares a stage. Every command imports it, so it must import quickly."""

    name: str  # The name of its entry point, of its body, and of the stage in dvc.yaml.
    Settings: type[StageSettings] = StageSettings  # What its body is given.
    # The folders and files of the library that its body imports. NAME/* leaves out subfolders.
    uses: tuple[str, ...] = ()
    usual_seconds = 5  # At the default size. Longer stages are started first.

    # The dotted key of a list in params.yaml, if the stage runs once for each entry of that list.
    list_key = ""
    first_entries: tuple[str, ...] = ()  # What that list holds in a new workspace.
    # Another stage's `list_key`, and an entry that it must hold for this stage to run.
    requires: tuple[str, str] | None = None
    # For a stage with `own_tasks`: a `module:function` that gives the report one task's results.
    results = ""
    results_use: tuple[str, ...] = ()  # The files of stages/ that this function needs.

    # The algorithms that it trains in place of `train`: one on each task, in this one folder of
    # models/TASK, with the settings in the block NAME.TASK.
    algorithms: tuple[str, ...] = ()
    folder = ""

    def block(self) -> type[Block] | None:
        """Return the schema of the block that the stage adds to params.yaml, under its own name."""
        return None

    def is_in_use(self, params: Params) -> bool:
        """Return whether the stage's block belongs at the top of params.yaml."""
        if self.list_key:
            return bool(params.written(self.name).get(self.list_key.partition(".")[2]))
        return len(params.all_tasks) > len(params.tasks)

    def check(self, params: Params) -> None:
        """Raise a ValueError if the stage's block contradicts another block."""

    def check_inputs(self, params: Params) -> None:
        """Raise a UserError that starts with a key, if the stage lacks code or a device."""

    def input_files(self, params: Params) -> Iterable[tuple[str, Path]]:
        """Return the user's files that the stage's block names, each with its dotted key."""
        return ()

    def own_tasks(self, params: Params) -> Mapping[str, TaskKind | None]:
        """Return the tasks that the stage adds, each with its kind, or None for the user's own."""
        return {}

    def own_starts(self, params: Params) -> Iterable[tuple[str, str, str]]:
        """Return the algorithm, the task and the `starts_from` of each of `own_tasks` with one."""
        return ()

    def algorithm_on(self, params: Params, task: str) -> str | None:
        """Return which of `algorithms` the stage trains on this entry of `tasks`, if any."""
        return None

    def prepared(self, task: str) -> Path:
        """Return the folder of the prepared task that the stage trains on."""
        return TaskPaths(task).prepared

    def processes(self, params: Params, task: str) -> Processes:
        """Return the processes that the stage starts for one of its `own_tasks`."""
        return Processes()

    def settings_files(self, params: Params, code: LibraryCode) -> SettingsFiles:
        """Yield the path and content of each settings file that dvc.yaml names for the stage."""
        raise NotImplementedError


@functools.cache
def stage_kinds() -> dict[str, StageKind]:
    """Return the declaration of each stage that has settings files, by its name."""
    found = pkgutil.iter_modules(importlib.import_module(_DECLARATIONS).__path__)
    modules = [importlib.import_module(f"{_DECLARATIONS}.{each.name}") for each in found]
    return {stage.name: stage for module in modules for stage in module.STAGES}


def special_trainers() -> dict[str, StageKind]:
    """Return the stages that train algorithms in place of `train`, by the algorithm's name."""
    return {name: stage for stage in stage_kinds().values() for name in stage.algorithms}


def stages_with_lists() -> dict[str, StageKind]:
    """Return the stages that a list in params.yaml switches on, by that list's dotted key."""
    return {stage.list_key: stage for stage in stage_kinds().values() if stage.list_key}
