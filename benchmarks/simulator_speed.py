"""The fast engine's speed beside CityLearn 1.3.6's, on one core and in one run.

    python benchmarks/simulator_speed.py [--copies 400]

Both play random actions on the five training buildings and build every observation; ours computes
its reward and checks its actions too. CityLearn is timed inside its own process, so the pipe to it
is not counted against it. The two take turns, and each one's figure is the median of its rounds.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from rlyard.system.side_envs import side_python
from rlyard.tasks.district.env import DistrictEnv

TARGET = 1000
_CITYLEARN_YEAR = """
import sys, time
import numpy as np
from citylearn.citylearn import CityLearnEnv
env = CityLearnEnv(sys.argv[1])
env.reset()
actions = np.random.default_rng(0).uniform(-1, 1, (env.time_steps - 1, len(env.buildings), 1))
rows = actions.tolist()
started = time.perf_counter()
for row in rows:
    env.step(row)
print(actions.size / (time.perf_counter() - started))
"""


def ours(env: DistrictEnv) -> float:
    actions = np.random.default_rng(0).uniform(-1, 1, (97, env.context.batch_size, 1))
    started = time.perf_counter()
    env.reset()
    for step in range(env.steps):
        env.step(actions[step % len(actions)])
    return env.steps * env.context.batch_size / (time.perf_counter() - started)


def citylearn(schema: Path) -> float:
    command = [str(side_python("citylearn-2022")), "-c", _CITYLEARN_YEAR, str(schema)]
    return float(subprocess.run(command, check=True, capture_output=True, text=True).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=400, help="districts in the batch")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    single = DistrictEnv("citylearn_challenge_2022_phase_1")
    batched = DistrictEnv(single.district, copies=arguments.copies)
    ours(single)  # Compiles the kernels.
    with tempfile.TemporaryDirectory() as folder:
        schema = single.district.write(Path(folder), old_spelling=True)
        rounds = [(citylearn(schema), ours(single), ours(batched)) for _ in range(arguments.rounds)]
    speeds = [statistics.median(column) for column in zip(*rounds, strict=True)]
    names = ("CityLearn 1.3.6", "fast, 1 district", f"fast, {arguments.copies} districts")
    for name, speed in zip(names, speeds, strict=True):
        print(f"{name:<22}{speed:>12,.0f} building-steps/s {speed / speeds[0]:>8,.0f} times")
    if speeds[-1] < TARGET * speeds[0]:
        sys.exit(f"The target of {TARGET} times was missed.")


if __name__ == "__main__":
    main()
