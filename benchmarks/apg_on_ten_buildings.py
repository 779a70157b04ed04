"""APG trained on the train and validation buildings together, as the challenge's entrants could.

    python benchmarks/apg_on_ten_buildings.py [--seeds 0 1 2]

It has the settings of the preset `full`, and nothing is left to choose on: the last weights are
scored on test, and the real CityLearn confirms that score.
"""

from __future__ import annotations

import argparse
import sys
from statistics import fmean

from runs import ROOT, SEEDS

from rlyard.agents.apg.training import APG
from rlyard.pipeline.params.by_task import learner_named
from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.params.presets import preset_values
from rlyard.system.cores import limit_threads
from rlyard.system.memory import keep_freed_memory
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.referee import confirm
from rlyard.tasks.district.schema import read_district
from rlyard.tasks.district.sources import find_schema
from rlyard.tasks.rollout import mean_score, play

SETS, AIM = "citylearn_challenge_2022_phase_", 0.850
CHALLENGE_WEIGHTS = {"1": 0.2, "2": 0.3, "3": 0.5}  # The weights of the challenge's final ranking.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    seeds, scores = parser.parse_args().seeds, []
    limit_threads(1)
    keep_freed_memory()
    params = ParamsEdit(ROOT, preset_values(ROOT, "full")).params
    config = learner_named(params, "district", "apg").config
    names = [f"Building_{number}" for number in range(1, 11)]
    ten = read_district(find_schema(f"{SETS}all")).with_buildings(names)
    for seed in seeds:
        policy = APG(DistrictEnv(ten), config, seed=seed).train()
        by_phase = {phase: mean_score(DistrictEnv(SETS + phase), policy) for phase in "12"}
        actions = play(test := DistrictEnv(f"{SETS}3"), policy).actions
        with DistrictEnv(test.district, engine="citylearn") as real:
            by_phase["3"] = confirm("apg", test, actions, real)
        ranked = sum(weight * by_phase[phase] for phase, weight in CHALLENGE_WEIGHTS.items())
        each = ", ".join(f"{score:.4f}" for score in by_phase.values())
        print(f"Seed {seed}: {each} on the three phases, and {ranked:.4f} by the ranking.")
        scores.append(by_phase["3"])
    if fmean(scores) > AIM:
        sys.exit(f"The mean on test is {fmean(scores):.3f}, and the aim is {AIM:.3f}.")


if __name__ == "__main__":
    main()
