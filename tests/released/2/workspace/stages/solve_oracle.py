"""Plan each split's actions with perfect foresight, and bound its score, if the task can."""

import pkgutil
import time
from functools import partial

import numpy as np

from rlyard.pipeline.stage.lifecycle import Stage, run_stage
from rlyard.system.errors import UnsupportedSpaceError
from rlyard.system.files import atomic_folder
from rlyard.tasks.contract import SPLITS
from rlyard.tasks.loading import load_task


def solve(stage: Stage) -> None:
    facts, task, started = stage.settings.facts, load_task(paths.prepared), time.perf_counter()
    rounds, bounds = 2 if facts["lower_bound"] else 1, {}

    def on_progress(part: int, done: float, total: float) -> None:
        stage.progress(part + done / total, rounds * len(SPLITS))

    with atomic_folder(paths.policy("oracle")) as folder:
        for number, split in enumerate(SPLITS):
            solver = pkgutil.resolve_name(facts["solver"])
            actions, score = solver(task, split, partial(on_progress, rounds * number))
            np.save(folder / f"{split}.npy", actions)
            if facts["lower_bound"]:
                bound = pkgutil.resolve_name(facts["lower_bound"])
                bounds[split] = bound(task, split, partial(on_progress, rounds * number + 1))
            stage.log(0, {f"{split}/score": score, f"{split}/lower_bound": bounds.get(split)})
    seconds = time.perf_counter() - started
    stage.record_cost(paths.training("oracle"), 0, seconds, lower_bounds=bounds)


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
