"""Plan each split's actions with perfect foresight."""

import time

import numpy as np

from rlyard.agents.rules.simple import battery_mask
from rlyard.evaluation.oracle import plan
from rlyard.pipeline.stage import Stage, run_stage
from rlyard.system.errors import UnsupportedSpaceError
from rlyard.system.files import atomic_folder
from rlyard.tasks.district.config import SPLITS
from rlyard.tasks.district.plant import Plant
from rlyard.tasks.district.task import DistrictTask


def solve(stage: Stage) -> None:
    task, started = DistrictTask.load(stage.paths.prepared), time.perf_counter()
    with atomic_folder(stage.paths.policy("oracle")) as folder:
        for split in SPLITS:
            with task.make_env(split) as env:
                plant = Plant(env)
            actions = plan(plant)
            stage.log(0, {f"{split}/score": plant.score(actions)})
            np.save(folder / f"{split}.npy", actions[..., None] * battery_mask(env.context))
    stage.record_cost(stage.paths.training("oracle"), 0, time.perf_counter() - started)


with run_stage() as stage:
    outputs = stage.paths.policy("oracle"), stage.paths.training("oracle").parent
    if stage.paths.task != "district":
        stage.skip("only the district has an oracle", *outputs)
    else:
        try:
            solve(stage)
        except UnsupportedSpaceError as error:
            stage.skip(str(error).rstrip("."), *outputs)
