"""A plain loop that records a year of CityLearn 1.3.6, timed. `against_peers.py` runs this."""

from __future__ import annotations

import json
import sys
import time

import numpy as np
from citylearn.citylearn import CityLearnEnv


def main(schema: str, hourly: list[float], noise: float) -> dict[str, float]:
    env, rng = CityLearnEnv(schema), np.random.default_rng(0)
    hour = env.buildings[0].active_observations.index("hour")
    started, steps = time.perf_counter(), []
    observations, done = env.reset(), False
    while not done:
        actions = [[hourly[int(own[hour]) - 1] + rng.normal(0, noise)] for own in observations]
        following, rewards, done, _ = env.step(actions)
        steps.append((observations, actions, rewards))
        observations = following
    np.savez("year.npz", *(np.array(part, np.float32) for part in zip(*steps, strict=True)))
    return {"rate": 1 / (time.perf_counter() - started)}


if __name__ == "__main__":
    print(json.dumps(main(**json.loads(sys.argv[1]))))
