"""Plan each split's actions with perfect foresight, if the task has an oracle."""

import pkgutil
import time

import numpy as np

from rlyard.pipeline.stage.lifecycle import Stage, run_stage
from rlyard.system.errors import UnsupportedSpaceError
from rlyard.system.files import atomic_folder
from rlyard.tasks.contract import SPLITS
from rlyard.tasks.loading import load_task


def solve(stage: Stage) -> None:
    solver, task = pkgutil.resolve_name(stage.settings.facts["solver"]), load_task(paths.prepared)
    started = time.perf_counter()
    with atomic_folder(paths.policy("oracle")) as folder:
        for done, split in enumerate(SPLITS):
            stage.progress(done, len(SPLITS))
            actions, score = solver(task, split)
            stage.log(0, {f"{split}/score": score})
            np.save(folder / f"{split}.npy", actions)
    stage.record_cost(paths.training("oracle"), 0, time.perf_counter() - started)


with run_stage() as stage:
    paths = stage.paths
    outputs = paths.policy("oracle"), paths.training("oracle").parent
    if stage.settings.skip:
        stage.skip(stage.settings.skip, *outputs)
    else:
        try:
            solve(stage)
        except UnsupportedSpaceError as error:
            stage.skip(str(error).rstrip("."), *outputs)
