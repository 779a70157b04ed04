"""The stages that train learners and record their data: `train`, `select_teachers`, `collect`."""

from __future__ import annotations

from pathlib import Path

from rlyard.agents.registry import algorithms
from rlyard.pipeline.params import by_task, task_learners
from rlyard.pipeline.params.library_code import (
    LEARNING,
    LibraryCode,
    folder_of,
    folders_playing,
    hashes_of,
)
from rlyard.pipeline.params.schema import ONLINE, Params
from rlyard.pipeline.params.settings_file import StageSettings, settings_path
from rlyard.pipeline.params.stage_kinds import SettingsFiles, StageKind
from rlyard.pipeline.params.stage_settings import learner_path, learner_settings
from rlyard.pipeline.params.task_learners import TaskLearner
from rlyard.pipeline.params.typed_settings import (
    CollectSettings,
    SelectTeachersSettings,
    TrainSettings,
)
from rlyard.pipeline.paths import TaskPaths, is_in_models
from rlyard.system.files import files_in


class Train(StageKind):
    """This declares the body that several stages share, such as `train_dt` and `train_online`."""

    name = "train"
    Settings = TrainSettings
    uses = (*LEARNING, "stages/learner_run.py")

    def settings_files(self, params: Params, code: LibraryCode) -> SettingsFiles:
        for task in params.tasks:
            for learner in (learners := task_learners.learners_of(params, task)):
                if learner.script == self.name:
                    yield learner_path(learner), learner_settings(params, learner, code)
            trained = {each.name for each in learners}
            for name in params.train.sweeps:
                if name in params.train.listed and name not in trained:
                    skipped = StageSettings(skip="each row of its sweep has a stage of its own")
                    yield settings_path(self.name, task, name), skipped


class SelectTeachers(StageKind):
    name = "select_teachers"
    Settings = SelectTeachersSettings
    uses = ("system",)

    def settings_files(self, params: Params, code: LibraryCode) -> SettingsFiles:
        for task in params.tasks:
            settings = StageSettings(skip="no learner of train.online teaches")
            if levels := _levels_of(params, _online_teachers(params, task)):
                settings = SelectTeachersSettings(levels=levels, code=code.of_stage(self.name))
            yield settings_path(self.name, task), settings


class Collect(StageKind):
    name = "collect"
    Settings = CollectSettings
    uses = (*LEARNING, "agents/rules/noise.py", "agents/rules/simple.py")
    usual_seconds = 40

    def settings_files(self, params: Params, code: LibraryCode) -> SettingsFiles:
        for task in params.tasks:
            yield settings_path(self.name, task), self._settings(params, task, code)

    def _settings(self, params: Params, task: str, code: LibraryCode) -> StageSettings:
        if not task_learners.needs_data(task_learners.learners_of(params, task)):
            return StageSettings(skip="no learner needs recorded data")
        if not params.has_simulator(task):
            return CollectSettings(code=code.of_stage(self.name))
        kind, config = params.kind_of(task), by_task.collect_config(params, task)
        policies = {each.policy for each in config.mix.values()}
        teachers = {
            n: path for n, path in task_learners.teachers(params, task).items() if n in policies
        }
        levels = _levels_of(params, online := _online_teachers(params, task))
        baselines = kind.baselines[:1] if levels else ()
        folders = folders_playing([*policies - set(levels), *baselines], kind)
        folders += [folder_of(each.algorithm) for each in online]
        named = (Path(name) for name in policies - {*teachers, *algorithms()})
        own_policies = [each for each in named if each.is_dir() and not is_in_models(each, task)]
        own_files = [file for folder in own_policies for file in files_in(folder)]
        return CollectSettings(
            params={"collect": config.model_dump(mode="json")},
            code=code.on_task(self.name, kind, folders) | hashes_of(own_files),
            teachers=teachers,
            levels=levels,
            baseline=baselines[0] if baselines else "random",
        )


def _online_teachers(params: Params, task: str) -> list[TaskLearner]:
    """Return the learners of `train.online` that `collect` records on this task."""
    learners = task_learners.learners_of(params, task)
    if not (task_learners.needs_data(learners) and params.has_simulator(task)):
        return []
    policies = {each.policy for each in by_task.collect_config(params, task).mix.values()}
    recorded = policies & task_learners.teachers(params, task).keys()
    return [each for each in learners if each.group == ONLINE and each.name in recorded]


def _levels_of(params: Params, teachers: list[TaskLearner]) -> dict[str, Path]:
    return {each.name: TaskPaths(each.task).levels(each.name, params.seeds[0]) for each in teachers}


STAGES = (Train(), SelectTeachers(), Collect())
