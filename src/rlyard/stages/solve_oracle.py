"""Plan each split's actions with perfect foresight, and bound its score, if the task can."""

from __future__ import annotations

import pkgutil
import time
from functools import partial

import numpy as np

from rlyard.pipeline.params.typed_settings import OracleSettings
from rlyard.pipeline.stage.context import Stage
from rlyard.system.errors import UnsupportedSpaceError
from rlyard.system.files import atomic_folder
from rlyard.tasks.contract import SPLITS
from rlyard.tasks.loading import load_task


def run(stage: Stage, settings: OracleSettings) -> None:
    try:
        _solve(stage, settings)
    except UnsupportedSpaceError as error:
        outputs = stage.paths.policy("oracle"), stage.paths.training("oracle").parent
        stage.skip(str(error).rstrip("."), *outputs)


def _solve(stage: Stage, settings: OracleSettings) -> None:
    task, started = load_task(stage.paths.prepared), time.perf_counter()
    rounds, bounds = 2 if settings.lower_bound else 1, {}

    def on_progress(part: int, done: float, total: float) -> None:
        stage.progress(part + done / total, rounds * len(SPLITS))

    solver = pkgutil.resolve_name(settings.solver)
    with atomic_folder(stage.paths.policy("oracle")) as folder:
        for number, split in enumerate(SPLITS):
            actions, score = solver(task, split, partial(on_progress, rounds * number))
            np.save(folder / f"{split}.npy", actions)
            if settings.lower_bound:
                bound = pkgutil.resolve_name(settings.lower_bound)
                bounds[split] = bound(task, split, partial(on_progress, rounds * number + 1))
            stage.log(0, {f"{split}/score": score, f"{split}/lower_bound": bounds.get(split)})
    seconds = time.perf_counter() - started
    stage.record_cost(stage.paths.training("oracle"), 0, seconds, lower_bounds=bounds)
