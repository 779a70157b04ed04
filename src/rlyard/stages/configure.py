"""Check params.yaml, and write each later stage's settings to a file of its own."""

from __future__ import annotations

from pathlib import Path

from rlyard.pipeline.dvc.input_links import link_inputs_for_dvc
from rlyard.pipeline.dvc.repository import open_repo
from rlyard.pipeline.params.input_checks import (
    check_inputs,
    warn_of_own_steps,
    warn_of_swept_teachers,
    warn_of_unsuited,
    warn_of_unused,
)
from rlyard.pipeline.params.learner_lists import check_lists
from rlyard.pipeline.params.settings_file import StageSettings
from rlyard.pipeline.params.stage_settings import all_settings
from rlyard.pipeline.params.starts import keep_copies
from rlyard.pipeline.stage.context import Stage
from rlyard.system.files import write_text


def run(stage: Stage, settings: StageSettings) -> None:
    check_lists(stage.params)
    check_inputs(stage.params)  # Under plain `dvc repro`, this is the first chance.
    link_inputs_for_dvc(stage.params)
    warn_of_unused(stage.params)
    warn_of_own_steps(stage.params)
    warn_of_swept_teachers(stage.params)
    warn_of_unsuited(stage.params)
    with open_repo(Path.cwd()):  # This holds DVC's lock.
        files = all_settings(stage.params)
    keep_copies(stage.params)
    for path, content in files.items():
        write_text(path, content.as_text())
