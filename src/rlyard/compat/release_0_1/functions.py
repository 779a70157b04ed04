"""Release 0.1's functions that take or give its `Params`, or have no successor."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlyard.agents.loading import can_play
from rlyard.compat.release_0_1.params import DISTRICT_RULES, Params
from rlyard.data.episodes import Dataset
from rlyard.data.logs.config import LogsConfig
from rlyard.learning.job import NO_SIMULATOR
from rlyard.pipeline import resources
from rlyard.pipeline.dvc import input_links
from rlyard.pipeline.params import file, input_checks, named_files
from rlyard.pipeline.paths import TaskPaths
from rlyard.pipeline.running import launch
from rlyard.pipeline.stage import lifecycle
from rlyard.system.files import read_text
from rlyard.tasks.contract import read_task
from rlyard.tasks.interface import Context
from rlyard.tasks.loading import task_kinds

REASON = NO_SIMULATOR
_LATER_REPORTS = [
    f"reports/{n}" for n in ("curves.csv", "table.md", "table.tex", "across_tasks.json")
]


@contextmanager
def run_stage(trains: bool = False) -> Iterator[lifecycle.Stage]:
    with lifecycle.run_stage(trains) as stage:
        params: Any = Params.of(stage.params, stage.paths.task)
        yield replace(stage, params=params)
        if Path(sys.argv[0]).stem == "report":  # In an upgraded workspace, DVC wants these too.
            graph = read_text(Path("dvc.yaml"))
            for name in filter(graph.__contains__, _LATER_REPORTS):
                Path(name).touch()


def _current(params: Any) -> Any:
    return params.current if isinstance(params, Params) else params


def read_params(root: Path) -> Params:
    return Params.of(file.read_params(root))


class ParamsEdit:
    """Today's edit, with its `params` in the released shape."""

    def __init__(self, root: Path, values: dict[str, Any]) -> None:
        self._edit = file.ParamsEdit(root, values)

    @property
    def params(self) -> Params:
        return Params.of(self._edit.params)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._edit, name)


def ready_params(root: Path, values: dict[str, Any] | None = None) -> ParamsEdit:
    return ParamsEdit(root, launch.ready_params(root, values).changed)


def check_inputs(params: Params) -> None:
    input_checks.check_inputs(_current(params))
    input_checks.warn_of_unused(_current(params))


def warn_of_unwatched(params: Params, stage: str, dependencies: list[Path]) -> None:
    input_links.warn_of_unwatched(_current(params), map(str, dependencies))


def link_inputs(params: Params) -> None:
    input_links.link_inputs(_current(params))


def unlinked(params: Params, folder: str) -> list[Path]:
    return input_links.unlinked(_current(params), folder)


def controllers_named(params: Params) -> Iterator[tuple[str, str, str]]:
    named = dict.fromkeys(each[1:] for each in named_files.controllers_named(_current(params)))
    return ((key.partition(".")[0], key, name) for key, name in named)


def rllib_config(params: Params, stage: str) -> resources.Processes:
    return resources.processes_of(_current(params), stage)


def has_own_processes(config: Any) -> bool:
    return bool(config.env_runners or config.learners)


def logs_for(paths: TaskPaths, config: LogsConfig) -> Dataset:
    from rlyard.data.logs.task_logs import import_for_task

    stored, kinds = read_task(paths.prepared), task_kinds()
    kind = next((each for each in kinds.values() if each.recognises(stored)), kinds["logs"])
    return import_for_task(paths.task, kind, paths.prepared, config)


def unplayable_rules(context: Context) -> set[str]:
    return {rule for rule in DISTRICT_RULES if not can_play(rule, context)}


def new_layers(*arguments: Any, **options: Any) -> Any:
    from rlyard.system.ensembles import ensemble_layers

    return ensemble_layers(*arguments, **options)


def perceptron(*arguments: Any, **options: Any) -> Any:
    from rlyard.system.ensembles import run_ensemble

    return run_ensemble(*arguments, **options)


def remember_parsed_yaml() -> None:
    """This only made DVC quicker, by patching it."""
