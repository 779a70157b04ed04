"""Give model-predictive control the score's weights and the batteries' efficiency, from train."""

import time

from rlyard.pipeline.stage import Stage, run_stage
from rlyard.system.errors import UnsupportedSpaceError


def fit(stage: Stage) -> None:
    from rlyard.agents.mpc.policy import Fitted, MPCPolicy
    from rlyard.tasks.district.task import DistrictTask

    task, started = DistrictTask.load(stage.paths.prepared), time.perf_counter()
    with task.make_training_env() as env:
        fitted = Fitted.on(env)
    MPCPolicy(stage.params.fit_mpc.settings, fitted, task.conditions).save(folder)
    stage.log(0, fitted.model_dump(), quiet=True)
    stage.artifact(folder, "policy")
    stage.record_cost(cost, 0, time.perf_counter() - started)


with run_stage() as stage:
    folder, cost = stage.paths.policy("mpc"), stage.paths.training("mpc")
    if not stage.params.fit_mpc.enabled:
        stage.skip("enabled is false", folder, cost.parent)
    elif stage.paths.task != "district":
        stage.skip("only the district has an mpc", folder, cost.parent)
    else:
        try:
            fit(stage)
        except UnsupportedSpaceError as error:
            stage.skip(str(error).rstrip("."), folder, cost.parent)
