"""Multi-agent PPO on the 2021 set, whose buildings have unlike tanks, through the real CityLearn.

    python benchmarks/marl_unlike_buildings.py [--iterations N]

It trains on the first four weeks, and scores the last policy on the four that follow.
"""

from __future__ import annotations

import argparse
import sys
from functools import partial

from rlyard.agents.marl.config import RLlibConfig
from rlyard.agents.marl.rllib.training import train
from rlyard.system.cores import limit_threads
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.reward import Reward
from rlyard.tasks.district.schema import read_district
from rlyard.tasks.district.score import Scorer
from rlyard.tasks.district.sources import find_schema
from rlyard.tasks.rollout import play

DAYS = 28
OBSERVATIONS = (
    *("hour", "non_shiftable_load", "solar_generation", "net_electricity_consumption"),
    *("electrical_storage_soc", "cooling_storage_soc", "dhw_storage_soc", "carbon_intensity"),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=150)
    limit_threads(1)
    district = read_district(find_schema("citylearn_challenge_2021")).first_days(2 * DAYS)
    config = RLlibConfig(
        iterations=parser.parse_args().iterations,
        environments=1,
        steps=48,
        minibatches=2,
        width=32,
        initial_deviation=0.05,
        entropy_bonus=0,
        discount=0.95,
        observations=OBSERVATIONS,
    )
    make_env = partial(DistrictEnv, district.first_days(DAYS), engine="citylearn")
    with make_env() as env:
        reward = Reward.fitted("score", env.scorer)
    policy, progress = train(partial(make_env, reward=reward, copies=4), config)
    print(f"{progress.env_steps:,} steps in {progress.seconds:.0f} s. A policy for each of:")
    for role in policy.roles:
        print(
            f"  {', '.join(role.agents)}: {role.observation_size} observations,", role.action_names
        )
    with DistrictEnv(district, engine="citylearn") as env:
        play(env, policy)
        for name, rows in (("Trained on", slice(24 * DAYS)), ("Held out", slice(24 * DAYS, None))):
            series = (env.scorer.idle_net, env.scorer.price, env.scorer.carbon)
            scorer = Scorer(*(each[rows] for each in series), district.hours_per_row)
            result = scorer.score(env.net_consumption()[rows, 0])
            print(f"{name}:", {term: value and round(value, 3) for term, value in result.items()})
    if result["score"] >= 1:
        sys.exit("The policies do no better than idle storage.")


if __name__ == "__main__":
    main()
