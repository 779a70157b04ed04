"""Hash the teachers that collect.mix names, so that no other learner makes `collect` stale."""

from __future__ import annotations

from rlyard.pipeline.params.typed_settings import SelectTeachersSettings
from rlyard.pipeline.stage.context import Stage
from rlyard.system.files import folder_hash, write_json


def run(stage: Stage, settings: SelectTeachersSettings) -> None:
    hashes = {name: folder_hash(folder) for name, folder in settings.levels.items()}
    write_json(stage.paths.teachers_used, hashes)
