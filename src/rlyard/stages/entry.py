"""What each entry point in a workspace's stages/ calls."""

from __future__ import annotations

import importlib
import typing
from collections.abc import Callable
from typing import Any

from rlyard.pipeline.params.settings_file import StageSettings
from rlyard.pipeline.stage.context import Stage
from rlyard.pipeline.stage.lifecycle import run_stage


def load_body(name: str) -> tuple[Callable[[Stage, Any], None], type[StageSettings]]:
    """Import one stage's body, and return its `run` with the class of its settings."""
    run = importlib.import_module(f"rlyard.stages.{name}").run
    return run, typing.get_type_hints(run)["settings"]


def main(name: str) -> None:
    """Run the stage of this name, with the task, seed and learner on the command line."""
    run, settings_class = load_body(name)  # First, so that an edit to its code is noticed.
    with run_stage(trains=settings_class.trains) as stage:
        if not stage.settings.skip:
            run(stage, settings_class.of(stage.settings))
