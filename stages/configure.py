"""Check params.yaml, and write each later stage's settings to a file of its own."""

from pathlib import Path

from rlyard.pipeline.dvc.graph import open_repo
from rlyard.pipeline.dvc.input_links import link_inputs_for_dvc
from rlyard.pipeline.params.input_checks import check_inputs, warn_of_unsuited, warn_of_unused
from rlyard.pipeline.params.stage_settings import all_settings
from rlyard.pipeline.stage.lifecycle import run_stage
from rlyard.system.files import write_text

with run_stage() as stage:
    check_inputs(stage.params)  # Under plain `dvc repro`, this is the first chance.
    link_inputs_for_dvc(stage.params)
    warn_of_unused(stage.params)
    warn_of_unsuited(stage.params)
    with open_repo(Path.cwd()):
        files = all_settings(stage.params)
    for path, settings in files.items():
        write_text(path, settings.as_text())
