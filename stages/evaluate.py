"""Score every controller that params.yaml names on every split."""

from pathlib import Path

import numpy as np

from rlyard.agents.loading import make_policy
from rlyard.evaluation.scoring import Entrant, score_entrants
from rlyard.pipeline.params import DISTRICT_RULES
from rlyard.pipeline.paths import MARL_LEARNERS
from rlyard.pipeline.stage import run_stage
from rlyard.system.files import write_json
from rlyard.tasks.loading import load_task
from rlyard.tasks.rollout import Replay


def was_skipped(policy: Path) -> bool:
    """A learner that doesn't suit the task leaves an empty folder."""
    return policy.is_dir() and not any(policy.iterdir())


with run_stage() as stage:
    config, paths = stage.params.evaluate, stage.paths

    def named(agent: str, policy: str, seed: int | None = None, refereed: bool = False) -> Entrant:
        return Entrant(agent, lambda split: make_policy(policy, paths.teachers), seed, refereed)

    baselines = [named("random", "random")]
    if paths.task == "district":
        oracle = Entrant("oracle", lambda split: Replay(np.load(paths.oracle_actions(split))))
        baselines = [*(named(rule, rule) for rule in DISTRICT_RULES), oracle]
    entrants = [
        # The user's own come first, so that a fault in one shows before the long work.
        *(named(agent, policy) for agent, policy in config.controllers.items()),
        *(each for each in baselines if each.agent not in config.controllers),
        *(
            named(agent, str(paths.policy(agent, seed)), seed, config.referee)
            for agent in stage.params.learners
            for seed in stage.params.seeds
            if not was_skipped(paths.policy(agent, seed))
            and (paths.task == "district" or agent not in MARL_LEARNERS)
        ),
    ]
    records = []
    for record in score_entrants(load_task(paths.prepared), entrants):
        records.append(record)
        name, step = f"{record['agent']}/{record['split']}", record["seed"] or 0
        stage.log(step, {name: record["score"]}, quiet=True)
        if record["seed"] is not None:
            confirmed = ", confirmed by CityLearn" * (record.get("citylearn_score") is not None)
            print(f"{name}, seed {step}: {record['score']:.3f}{confirmed}")
    write_json(paths.evaluation, records)
    stage.artifact(paths.evaluation)
