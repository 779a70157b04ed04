"""APG trained on the train and validation buildings together, as the challenge's entrants could.

    python benchmarks/apg_on_ten_buildings.py [--seeds 0 1 2]

It has the settings of the preset `full`, and nothing is left to choose on: the last weights are
scored on test, and the real CityLearn confirms that score.
"""

from __future__ import annotations

import numpy as np
from challenge import AS_A_SCORE, WEIGHTS, WINNER_BY_RANKING, WINNER_ON_TEST
from figures import checking, new_parser
from runs import ROOT, SEEDS

from rlyard.agents.apg.training import APG
from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.params.presets import preset_values
from rlyard.pipeline.params.task_learners import learner_named
from rlyard.system.cores import limit_threads
from rlyard.system.memory import keep_freed_memory
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.referee import confirm
from rlyard.tasks.district.schema import read_district
from rlyard.tasks.district.sources import find_schema
from rlyard.tasks.rollout import mean_score, play

SETS = "citylearn_challenge_2022_phase_"


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    arguments, scores = parser.parse_args(), []
    limit_threads(1)
    keep_freed_memory()
    params = ParamsEdit(ROOT, preset_values(ROOT, "full")).params
    config = learner_named(params, "district", "apg").config
    names = [f"Building_{number}" for number in range(1, 11)]
    ten = read_district(find_schema(f"{SETS}all")).with_buildings(names)
    with checking(__file__, arguments.publish) as figures:
        for seed in arguments.seeds:
            policy = APG(DistrictEnv(ten), config, seed=seed).train()
            seen = [mean_score(DistrictEnv(SETS + phase), policy) for phase in "12"]
            actions = play(test := DistrictEnv(f"{SETS}3"), policy).actions
            with DistrictEnv(test.district, engine="citylearn") as real:
                scores.append([*seen, confirm("apg", test, actions, real)])
        ranked = np.dot(scores, list(WEIGHTS.values())).tolist()
        figures.score("test", [own[-1] for own in scores], WINNER_ON_TEST, **AS_A_SCORE)
        figures.score("ranking", ranked, WINNER_BY_RANKING, **AS_A_SCORE)


if __name__ == "__main__":
    main()
