"""The stages that need no learner: `prepare` and `solve_oracle`."""

from __future__ import annotations

from rlyard.pipeline.params import by_task
from rlyard.pipeline.params.library_code import IMPORTING_LOGS, PLAYING, LibraryCode
from rlyard.pipeline.params.schema import Params
from rlyard.pipeline.params.settings_file import StageSettings, settings_path
from rlyard.pipeline.params.stage_kinds import SettingsFiles, StageKind
from rlyard.pipeline.params.typed_settings import OracleSettings, PrepareSettings


class Prepare(StageKind):
    name = "prepare"
    Settings = PrepareSettings
    uses = (*PLAYING, "data/*", "data/logs/config.py")

    def settings_files(self, params: Params, code: LibraryCode) -> SettingsFiles:
        for task in params.tasks:
            kind = params.kind_of(task)
            blocks = by_task.block_to_prepare(params, task, kind)
            if has_logs := task in params.logs:
                blocks[f"logs.{task}"] = params.logs[task].model_dump(mode="json")
            hashes = code.on_task(self.name, kind, IMPORTING_LOGS if has_logs else ())
            settings = PrepareSettings(kind=kind.name, params=blocks, code=hashes)
            yield settings_path(self.name, task), settings


class SolveOracle(StageKind):
    name = "solve_oracle"
    Settings = OracleSettings
    uses = PLAYING

    def settings_files(self, params: Params, code: LibraryCode) -> SettingsFiles:
        for task in params.tasks:
            yield settings_path(self.name, task), self._settings(params, task, code)

    def _settings(self, params: Params, task: str, code: LibraryCode) -> StageSettings:
        kind = params.kind_of(task)
        if kind.oracle is None:
            return StageSettings(skip="the task has no oracle")
        if not by_task.oracle_config(params, task).enabled:
            return StageSettings(skip="enabled is false")
        hashes = code.on_task(self.name, kind)
        return OracleSettings(solver=kind.oracle, lower_bound=kind.lower_bound, code=hashes)


STAGES = (Prepare(), SolveOracle())
