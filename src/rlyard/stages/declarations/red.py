"""The stage `train_red`, which attacks the chosen controller on a task of defence."""

from __future__ import annotations

from rlyard.agents.marl.red.config import RedConfig
from rlyard.pipeline.params import by_task
from rlyard.pipeline.params.library_code import LEARNING, LibraryCode
from rlyard.pipeline.params.schema import Params
from rlyard.pipeline.params.settings_file import StageSettings, settings_path
from rlyard.pipeline.params.stage_kinds import SettingsFiles, StageKind
from rlyard.pipeline.params.stage_settings import compute_block
from rlyard.pipeline.params.typed_settings import EvaluateSettings, TrainRedSettings
from rlyard.stages.declarations.scoring import Evaluate
from rlyard.system.settings import Settings as Block


class TrainRed(StageKind):
    name = "train_red"
    Settings = TrainRedSettings
    uses = (*LEARNING, "agents/marl", "evaluation/*")
    usual_seconds = 150

    def block(self) -> type[Block]:
        return RedConfig

    def is_in_use(self, params: Params) -> bool:
        return any(params.kind_of(task).attack for task in params.tasks)

    def settings_files(self, params: Params, code: LibraryCode) -> SettingsFiles:
        for task in params.tasks:
            yield settings_path(self.name, task), self._settings(params, task, code)

    def _settings(self, params: Params, task: str, code: LibraryCode) -> StageSettings:
        attack, config = params.kind_of(task).attack, params.block(self.name)
        if attack is None:
            return StageSettings(skip="the task has no red to train")
        if not config.enabled:
            return StageSettings(skip="enabled is false")
        scoring = Evaluate().settings_for(params, task, code)  # Any of its rows may be chosen.
        assert isinstance(scoring, EvaluateSettings)
        blocks = {self.name: config.model_dump(), "seeds": list(params.seeds[:1])}
        return TrainRedSettings(
            params=blocks | compute_block(params),
            code=scoring.code | code.of_stage(self.name, (), ("tf-agents",)),
            attack=attack,
            controllers=scoring.controllers,
            is_refereed=by_task.evaluate_config(params, task).referee,
        )


STAGES = (TrainRed(),)
