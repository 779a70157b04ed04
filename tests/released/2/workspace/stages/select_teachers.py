"""Hash the teachers that collect.mix names, so that no other learner makes `collect` stale."""

from pathlib import Path

from rlyard.pipeline.stage.lifecycle import run_stage
from rlyard.system.files import folder_hash, write_json

with run_stage() as stage:
    levels = stage.settings.facts.get("levels", {})
    hashes = {name: folder_hash(Path(folder)) for name, folder in levels.items()}
    write_json(stage.paths.teachers_used, hashes)
