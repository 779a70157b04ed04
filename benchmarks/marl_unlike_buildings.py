"""MAPPO on the 2021 set, whose nine buildings have unlike tanks, on the fast engine.

    python benchmarks/marl_unlike_buildings.py [--iterations N]

It trains on the first two years, and keeps the checkpoint that is best on the third. The fourth is
held out, and the real CityLearn confirms that score.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from contextlib import closing
from pathlib import Path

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
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=120)
    learners = {"hourly_rule": {}, "mappo": MAPPO | {"iterations": parser.parse_args().iterations}}
    limit_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        folder, scores = Path(scratch), {}
        KIND.prepare("district", YEARS, folder / "prepared")
        task = DistrictTask.load(folder / "prepared")
        for name, settings in learners.items():
            algorithm, job = (
                find_algorithm(name),
                TrainingJob(0, "cpu", task, sys.exit, folder, folder),
            )
            with closing(job), closing(algorithm.trainer(algorithm.Config(**settings), job)) as own:
                policy = fit(own, job.judge)
            validation = play(task.make_env("validation"), policy).results[0]["score"]
            outcome = play(test := task.make_env("test"), policy)
            with task.make_env("test", engine="citylearn") as real:
                scores[name] = confirm(name, test, outcome.actions, real)
            cost = f"{own.env_steps:,} steps in {own.progress.seconds:.0f} s"
            print(f"{name}: validation {validation:.3f}, test {scores[name]:.3f}, {cost}")
    print(f"MAPPO has {len(policy.roles)} policies.")
    if scores["mappo"] >= 1:
        sys.exit("The policies do no better than idle storage.")


if __name__ == "__main__":
    main()
