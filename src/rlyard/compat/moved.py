"""The one table of modules that have moved, which keeps programs for earlier releases working.

The few files that release 0.1's dvc.yaml names are not here: DVC needs them on disk, so each is a
one-line re-export.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

_PARAMS, _FUNCTIONS = "compat.release_0_1.params", "compat.release_0_1.functions"
_METERS = "compat.release_0_1.meters"
# A released module, and the modules that now hold its names. It may still exist, with fewer names.
MOVED: dict[str, tuple[str, ...]] = {
    "agents.apg.muon": ("learning.muon",),
    "agents.mbmpo.experience": ("learning.collector",),
    "agents.mbmpo.layers": (_FUNCTIONS,),
    "agents.policy_step": ("learning.policy_step",),
    "agents.rules.simple": (_FUNCTIONS,),
    "data_commands": ("cli.data",),
    "evaluation.report.charts": ("system.charts", "tasks.district.report.week_chart"),
    "evaluation.report.savings": ("tasks.district.report.yearly_savings",),
    "evaluation.scoring": ("tasks.district.scoring",),
    "pipeline.champions": ("pipeline.running.champions",),
    "pipeline.cluster": ("pipeline.stage.cluster",),
    "pipeline.doctor": ("pipeline.running.doctor",),
    "pipeline.dvc_records": ("pipeline.dvc.records",),
    "pipeline.graph": ("pipeline.dvc.graph",),
    "pipeline.input_watch": ("pipeline.stage.input_watch",),
    "pipeline.inputs": (_FUNCTIONS, "pipeline.params.input_checks"),
    "pipeline.launch": (_FUNCTIONS, "pipeline.running.launch"),
    "pipeline.lineage": ("pipeline.dvc.lineage", "pipeline.dvc.changes"),
    "pipeline.marl_params": (_PARAMS, "agents.marl.params"),
    "pipeline.mending": ("pipeline.dvc.repair",),
    "pipeline.needs": (_FUNCTIONS, "pipeline.running.gpu_pool", "pipeline.resources"),
    "pipeline.on_node": ("pipeline.stage.on_node",),
    "pipeline.own_params": (_PARAMS,),
    "pipeline.params": (_PARAMS, "pipeline.params.schema", "data.mix"),
    "pipeline.params_file": (_FUNCTIONS, "pipeline.params.file", "pipeline.params.presets"),
    "pipeline.params_spelling": ("pipeline.params.spelling",),
    "pipeline.prefect_server": ("pipeline.running.prefect_server",),
    "pipeline.quick_dvc": (_FUNCTIONS,),
    "pipeline.run_notices": ("pipeline.running.dropped_runs",),
    "pipeline.runner": ("pipeline.running.runner",),
    "pipeline.search_space": ("pipeline.tuning.search_space",),
    "pipeline.serving": ("pipeline.running.schedules",),
    "pipeline.stage": (_FUNCTIONS, "pipeline.stage.lifecycle"),
    "pipeline.supervisor": ("pipeline.stage.supervisor",),
    "pipeline.task_logs": (_FUNCTIONS, "data.logs.task_logs"),
    "pipeline.teacher_params": (_PARAMS,),
    "pipeline.trial": ("pipeline.tuning.trial",),
    "pipeline.trials": ("pipeline.tuning.trials",),
    "pipeline.tuning": ("pipeline.tuning.search",),
    "pipeline.watching": (_FUNCTIONS, "pipeline.dvc.input_links"),
    "system.companions": ("system.subprocesses",),
    "tasks.district.meters.exports": (_METERS, "tasks.meters.exports"),
    "tasks.district.meters.headers": (_METERS, "tasks.meters.headers"),
    "tasks.district.meters.meter_tables": (_METERS,),
    "tasks.district.meters.side_series": ("tasks.meters.side_series",),
    "tasks.district.meters.time_columns": ("tasks.meters.time_columns",),
    "tasks.district.meters.timeline": (_METERS, "tasks.meters.timeline"),
    "tasks.district.task": ("tasks.district.preparing", "tasks.contract"),
    "tasks.gymnasium": ("tasks.gymnasium.env",),
    "tasks.gymnasium_config": ("tasks.gymnasium.config",),
    "tasks.gymnasium_task": ("tasks.gymnasium.task", "tasks.contract"),
    "tasks.log_task": ("tasks.logs", "tasks.loading", _FUNCTIONS),
    "tasks.multi_agent": ("tasks.contract", "tasks.netdefence"),
}


def _forward_missing_names(module: ModuleType) -> None:
    homes = MOVED[module.__name__.removeprefix("rlyard.")]

    def find(name: str) -> Any:
        # `from package import module` asks for the attribute first, and needs it to be missing.
        is_submodule = PathFinder.find_spec(name, vars(module).get("__path__", []))
        for home in () if name.startswith("__") or is_submodule else homes:
            names = vars(importlib.import_module(f"rlyard.{home}"))
            if name in names and not isinstance(names[name], ModuleType):
                return names[name]
        if name == "__all__" and "__file__" not in vars(module):
            found = (
                name for home in homes for name in dir(importlib.import_module(f"rlyard.{home}"))
            )
            return [name for name in found if not name.startswith("_")]
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    vars(module)["__getattr__"] = find


class _ExistingModule(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _forward_missing_names(module)


class _MovedModules:
    """An import hook, and the loader of the modules that no longer have a file."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith("rlyard.") or name.removeprefix("rlyard.") not in MOVED:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None or spec.origin is None:
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        spec.loader = _ExistingModule(name, spec.origin)
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        _forward_missing_names(module)


def install() -> None:
    sys.meta_path.insert(0, _MovedModules())
