"""MAPPO on the 2021 set, whose nine buildings have unlike tanks, on the fast engine.

    python benchmarks/marl_unlike_buildings.py [--seeds 0 1 2]

It trains on the first two years, and keeps the checkpoint that is best on the third. The fourth is
held out, and the real CityLearn confirms that score.
"""

from __future__ import annotations

import sys
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import fmean
from typing import Any

from challenge import AS_A_SCORE
from figures import Reference, checking, new_parser
from runs import SEEDS

from rlyard.agents.registry import find_algorithm
from rlyard.learning.fit import fit
from rlyard.learning.job import TrainingJob
from rlyard.system.cores import limit_threads
from rlyard.tasks.district import KIND
from rlyard.tasks.district.config import DistrictConfig, Split
from rlyard.tasks.district.referee import confirm
from rlyard.tasks.district.task import DistrictTask
from rlyard.tasks.rollout import play

YEARS = DistrictConfig(data=("citylearn_challenge_2021",), split=Split(shares=(2, 1, 1)))
MAPPO = {
    "observations": [
        *("hour", "month", "non_shiftable_load", "solar_generation", "net_electricity_consumption"),
        *("electrical_storage_soc", "cooling_storage_soc", "dhw_storage_soc", "carbon_intensity"),
        *("outdoor_dry_bulb_temperature", "direct_solar_irradiance"),
    ],
    **{"environments": 8, "copies": 6, "steps": 48, "width": 32, "epochs": 3, "minibatches": 4},
    **{"initial_deviation": 0.06, "entropy_bonus": 0, "discount": 0.95, "checkpoint_every": 40},
    "iterations": 120,
}


def test_score(task: DistrictTask, name: str, settings: dict[str, Any], seed: int) -> float:
    algorithm = find_algorithm(name)
    with tempfile.TemporaryDirectory() as scratch:
        job = TrainingJob(seed, "cpu", task, sys.exit, Path(scratch), Path(scratch))
        with closing(job), closing(algorithm.trainer(algorithm.Config(**settings), job)) as trainer:
            policy = fit(trainer, job.judge)
    outcome = play(test := task.make_env("test"), policy)
    with task.make_env("test", engine="citylearn") as real:
        return confirm(name, test, outcome.actions, real)


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    arguments = parser.parse_args()
    limit_threads(1)
    with checking(__file__, arguments.publish) as figures, tempfile.TemporaryDirectory() as scratch:
        KIND.prepare("district", YEARS, prepared := Path(scratch, "prepared"))
        task = DistrictTask.load(prepared)
        rule = test_score(task, "hourly_rule", {}, 0)
        figures.score("hourly_rule", rule, Reference("idle storage", 1), **AS_A_SCORE)
        scores = [test_score(task, "mappo", MAPPO, seed) for seed in arguments.seeds]
        figures.score("mappo", scores, Reference("the tuned rule", rule), **AS_A_SCORE)
        figures.require(fmean(scores) < rule, "MAPPO does no better than the tuned rule.")


if __name__ == "__main__":
    main()
