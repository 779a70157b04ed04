"""The fast engine's speed beside the real CityLearn's, on one core and in one run.

    python benchmarks/simulator_speed.py [batteries] [tanks] [comfort]

Both play random actions and build every observation; ours computes its reward and checks its
actions too. CityLearn is timed inside its own process, so the pipe to it is not counted against it.
The two take turns, and each one's figure is the median of its rounds.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from figures import Figures, Reference, checking, new_parser

from rlyard.system.side_envs import side_python
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.schema import read_district
from rlyard.tasks.district.sources import find_schema


class Case(NamedTuple):
    data_set: str
    rules: str
    days: int
    target: int  # How many times faster than the real release the fast engine should be.


COPIES = 400  # The districts in a batch.
CASES = {
    "batteries": Case("citylearn_challenge_2022_phase_1", "challenge-2022", 365, 1000),
    "tanks": Case("citylearn_challenge_2021", "challenge-2022", 90, 300),
    "comfort": Case("citylearn_challenge_2023_phase_2_local_evaluation", "challenge-2023", 30, 300),
}
_CITYLEARN_EPISODE = """
import sys, time
import numpy as np
from citylearn.citylearn import CityLearnEnv
env, rng = CityLearnEnv(sys.argv[1]), np.random.default_rng(0)
env.reset()
spaces, steps = env.action_space, range(env.time_steps - 1)
rows = [[rng.uniform(each.low, each.high).tolist() for each in spaces] for _ in steps]
started = time.perf_counter()
for row in rows:
    env.step(row)
print(len(rows) * len(env.buildings) / (time.perf_counter() - started))
"""


def ours(env: DistrictEnv) -> float:
    space = env.context.action_space
    shape = 97, env.context.batch_size, *space.shape
    actions = np.random.default_rng(0).uniform(space.low, space.high, shape)
    started = time.perf_counter()
    env.reset()
    for step in range(env.steps):
        env.step(actions[step % len(actions)])
    return env.steps * env.context.batch_size / (time.perf_counter() - started)


def citylearn(schema: Path, environment: str) -> float:
    command = [str(side_python(environment)), "-c", _CITYLEARN_EPISODE, str(schema)]
    return float(subprocess.run(command, check=True, capture_output=True, text=True).stdout)


def compare(name: str, rounds: int, figures: Figures) -> None:
    case = CASES[name]
    district = read_district(find_schema(case.data_set)).first_days(case.days)
    single, batched = (DistrictEnv(district, case.rules, copies=count) for count in (1, COPIES))
    ours(single)  # Compiles the kernels.
    with tempfile.TemporaryDirectory() as folder:
        real = district.write(Path(folder), old_spelling=True), single.rules.side_environment
        timed = [(citylearn(*real), ours(single), ours(batched)) for _ in range(rounds)]
    theirs, alone, together = (statistics.median(column) for column in zip(*timed, strict=True))
    figures.note(f"{name}/citylearn", theirs)
    figures.speed(f"{name}/single", alone, Reference("CityLearn", theirs))
    figures.speed(f"{name}/batched", together, Reference("the goal", case.target * theirs))


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with checking(__file__, arguments.publish) as figures:
        for name in arguments.cases:
            compare(name, arguments.rounds, figures)


if __name__ == "__main__":
    main()
