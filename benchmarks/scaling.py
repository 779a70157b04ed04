"""Time and memory from 17 to 1,700 buildings in one district.

    python benchmarks/scaling.py

The districts repeat the 17 homes of 2022, each copy with a file of its own and its load scaled.
Each work runs in a new process, on one core, after a warm-up on two buildings. Time is CPU time,
and memory is the growth of the resident peak after that warm-up. The networks are untrained, at the
sizes of params.yaml.
"""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from figures import checking, new_parser

from rlyard.agents.rules.simple import GreedyRule
from rlyard.data.collection import Behaviour, collect, record
from rlyard.data.episodes import Dataset
from rlyard.pipeline.params.file import read_params
from rlyard.pipeline.params.task_learners import learners_of
from rlyard.system.cores import limit_threads
from rlyard.system.memory import keep_freed_memory
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.lower_bound import bound_of
from rlyard.tasks.district.oracle import plan
from rlyard.tasks.district.plant import Plant
from rlyard.tasks.district.schema import District, read_district
from rlyard.tasks.district.sources import find_schema
from rlyard.tasks.district.task import FEATURES
from rlyard.tasks.features.streams import FeatureEnv, FeaturePolicy
from rlyard.tasks.interface import Policy
from rlyard.tasks.rollout import play

DAYS, SIZES = 14, (17, 170, 1700)
MOST_GROWTH = 13  # For ten times the buildings.
# The oracle's iterations are linear, but its largest arrays no longer fit in the processor's cache.
MOST_GROWTH_OF_ORACLE = 16
PARAMS = read_params(Path(__file__).resolve().parents[1])
CONFIGS = {each.name: each.config for each in learners_of(PARAMS, "district")}


def write(homes: District, size: int, days: int, folder: Path) -> None:
    rng, real, rows = np.random.default_rng(0), list(homes.buildings.values()), 24 * days
    short = {key: {n: v[:rows] for n, v in own.items()} for key, own in homes.tables.items()}
    tables, buildings = {k: own for k, own in short.items() if k[0] != "energy_simulation"}, {}
    for number in range(size):
        home, file = real[number % len(real)], f"Home_{number}.csv"
        own = short["energy_simulation", home["energy_simulation"]]
        load = own["non_shiftable_load"] * rng.uniform(0.8, 1.2)
        tables["energy_simulation", file] = own | {"non_shiftable_load": load}
        buildings[f"Home_{number}"] = home | {"energy_simulation": file}
    schema = homes.first_days(days).schema | {"buildings": buildings}
    District(homes.path, schema, tables).write(folder)


def mpc(small: DistrictEnv) -> Policy:
    from rlyard.agents.mpc.district.policy import FittedCosts, MPCPolicy

    return MPCPolicy(CONFIGS["mpc"], FittedCosts.on(small))


def apg(small: DistrictEnv) -> Policy:
    from rlyard.agents.apg.district.network import Network
    from rlyard.agents.apg.district.policy import APGPolicy

    return APGPolicy(Network(CONFIGS["apg"]))


def dt(small: DistrictEnv) -> Policy:
    from rlyard.agents.dt.policy import DecisionTransformerPolicy
    from rlyard.agents.dt.training import SteppedTrainer

    context = (env := FeatureEnv(small, FEATURES)).context
    spaces = context.observation_space, context.action_space
    data = Dataset(record(env, GreedyRule()), *spaces, context.observation_names)
    model = SteppedTrainer(data, CONFIGS["dt"], device="cpu").model
    return FeaturePolicy(DecisionTransformerPolicy(model, 1.0), FEATURES)


CONTROLLERS: dict[str, Callable[[DistrictEnv], Policy]] = {
    "collect": lambda small: GreedyRule(),
    "mpc": mpc,
    "apg": apg,
    "dt": dt,
    "oracle": lambda small: GreedyRule(),
}


def measure(work: str, warm_up: Path, schema: Path) -> tuple[float, float]:
    """Return the CPU seconds and MB to read and play the district. `collect` also stores it."""
    limit_threads(1)
    keep_freed_memory()  # As a stage does.
    policy = CONTROLLERS[work](DistrictEnv(warm_up))
    for district in (warm_up, schema):
        Path("/proc/self/clear_refs").write_text("5")  # The resident peak starts again.
        started, peak = time.process_time(), resident_peak()
        with DistrictEnv(district) as env, tempfile.TemporaryDirectory() as folder:
            if work == "collect":
                collect(env, {work: Behaviour(policy, 1)}, Path(folder, "data"), Path(folder, "p"))
            elif work == "oracle":
                plan(plant := Plant(env))
                bound_of(plant)
            else:
                play(env, policy)
    return time.process_time() - started, resident_peak() - peak


def resident_peak() -> float:
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1000


def main() -> None:
    parser = new_parser(__doc__)
    arguments = parser.parse_args()
    homes = read_district(find_schema("citylearn_challenge_2022_phase_all"))
    with (
        checking(__file__, arguments.publish) as figures,
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        warm_up, *folders = (Path(scratch, str(size)) for size in (2, *SIZES))
        for folder in (warm_up, *folders):
            write(homes, int(folder.name), 3 if folder == warm_up else DAYS, folder)
        for work in CONTROLLERS:
            costs = {own.name: pool.submit(measure, work, warm_up, own).result() for own in folders}
            figures.growth(work, costs, MOST_GROWTH_OF_ORACLE if work == "oracle" else MOST_GROWTH)


if __name__ == "__main__":
    main()
