"""Tune the hourly rule on the training split."""

import time

from rlyard.agents.rules.hourly import HourlyRule, tune_hourly_rule
from rlyard.pipeline.stage import Stage, run_stage
from rlyard.system.errors import UnsupportedSpaceError
from rlyard.tasks.district.plant import Plant
from rlyard.tasks.district.task import DistrictTask


def tune(stage: Stage) -> None:
    task, started = DistrictTask.load(stage.paths.prepared), time.perf_counter()
    with task.make_env("train") as env:
        plant = Plant(env)
    actions = tune_hourly_rule(plant, **stage.params.tune_rules.model_dump(), log=stage.log)
    print(f"hourly_rule scores {plant.score(actions[plant.hours - 1]):.3f} on train")

    folder = stage.paths.policy("hourly_rule")
    HourlyRule(actions, task.conditions).save(folder)
    stage.artifact(folder, "policy")
    seconds = time.perf_counter() - started
    stage.record_cost(stage.paths.training("hourly_rule"), plant.env_steps, seconds)


with run_stage() as stage:
    outputs = stage.paths.policy("hourly_rule"), stage.paths.training("hourly_rule").parent
    if stage.paths.task != "district":
        stage.skip("only the district has an hourly_rule", *outputs)
    else:
        try:
            tune(stage)
        except UnsupportedSpaceError as error:
            stage.skip(str(error).rstrip("."), *outputs)
