"""Score every controller that params.yaml names on every split."""

from typing import Any

import numpy as np

from rlyard.agents.loading import make_policy
from rlyard.agents.rules.simple import unplayable_rules
from rlyard.evaluation.amounts import setting_of
from rlyard.evaluation.scoring import Entrant, score_entrants
from rlyard.pipeline.params import DISTRICT_RULES
from rlyard.pipeline.paths import MARL_LEARNERS, was_skipped
from rlyard.pipeline.stage import Stage, run_stage
from rlyard.system.files import write_json
from rlyard.tasks.district.task import DistrictTask
from rlyard.tasks.loading import load_task
from rlyard.tasks.log_task import REASON, has_simulator
from rlyard.tasks.rollout import Replay


def entrants_of(stage: Stage, unplayable: set[str]) -> list[Entrant]:
    config, teachers = stage.params.evaluate, stage.params.teachers(paths.task)

    def named(agent: str, policy: str, seed: int | None = None, refereed: bool = False) -> Entrant:
        return Entrant(agent, lambda split: make_policy(policy, teachers), seed, refereed)

    baselines = [named("random", "random")]
    if paths.task == "district":
        oracle = Entrant("oracle", lambda split: Replay(np.load(paths.oracle_actions(split))))
        baselines = [*(named(rule, rule) for rule in DISTRICT_RULES), oracle]
        if stage.params.fit_mpc.enabled:
            baselines.append(named("mpc", "mpc", refereed=config.referee))
    entrants = [
        *(each for each in baselines if each.agent not in {*config.controllers, *unplayable}),
        *(
            named(agent, str(paths.policy(agent, seed)), seed, config.referee)
            for agent in stage.params.learners
            for seed in stage.params.seeds
            if paths.task == "district" or agent not in MARL_LEARNERS
        ),
    ]
    return [
        # The user's own come first, so that a fault in one shows before the long work.
        *(named(agent, policy) for agent, policy in config.controllers.items()),
        *(each for each in entrants if not was_skipped(paths.policy(each.agent, each.seed))),
    ]


with run_stage() as stage:
    paths, records = stage.paths, []
    amounts: dict[str, Any] = {}
    if has_simulator(paths.prepared):
        task, unplayable = load_task(paths.prepared), set()
        if isinstance(task, DistrictTask):
            with task.make_env("test") as env:
                amounts, unplayable = (
                    setting_of(env) | {"outcomes": []},
                    unplayable_rules(env.context),
                )
        for record in score_entrants(task, entrants_of(stage, unplayable), amounts.get("outcomes")):
            records.append(record)
            name, step = f"{record['agent']}/{record['split']}", record["seed"] or 0
            stage.log(step, {name: record["score"]}, quiet=True)
            if record["seed"] is not None or record["agent"] == "mpc":
                confirmed = ", confirmed by CityLearn" * (record.get("citylearn_score") is not None)
                name += f", seed {step}" * (record["seed"] is not None)
                print(f"{name}: {record['score']:.3f}{confirmed}")
    else:
        stage.skip(REASON)
    write_json(paths.amounts, amounts)
    write_json(paths.evaluation, records)
    stage.artifact(paths.evaluation)
