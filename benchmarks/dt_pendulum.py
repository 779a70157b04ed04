"""The Decision Transformer on RLlib's recorded Pendulum episodes.

    python benchmarks/dt_pendulum.py DATA [--seed 0]

DATA is a folder with pendulum_expert_sac_50eps.zip and pendulum_medium_sac_50eps.zip somewhere in
it; Ray's repository has them under rllib/tests/data. The target return is chosen on 50 episodes,
and the reported returns come from 100 others.
"""

from __future__ import annotations

import argparse
import sys
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np

from rlyard.agents.dt.config import DecisionTransformerConfig
from rlyard.agents.dt.policy import DecisionTransformerPolicy
from rlyard.agents.dt.training import train
from rlyard.data.rllib_json import read_rllib_json
from rlyard.system.cores import limit_threads
from rlyard.tasks.gymnasium.env import GymBatch
from rlyard.tasks.rollout import play

CONFIG = DecisionTransformerConfig(
    context=8,
    width=64,
    layers=1,
    heads=2,
    dropout=0.1,
    updates=3000,
    batch_size=64,
    learning_rate=2e-3,
    warmup_updates=200,
    final_learning_rate_share=0.02,
    target_return=0,  # Replaced below.
)
TARGETS = (-50.0, -120.0, -200.0, -300.0)
LOW_TARGET = -900.0
CHOOSING_SEED, REPORTING_SEED = 10_000, 20_000
RUNS = {"expert": (("expert",), -200), "medium + expert": (("medium", "expert"), -350)}


def returns(policy: DecisionTransformerPolicy, target: float, count: int, seed: int) -> np.ndarray:
    policy.target_return = target
    return play(GymBatch(partial(gymnasium.make, "Pendulum-v1"), count), policy, seed).returns


def describe(values: np.ndarray) -> str:
    return f"{values.mean():.0f} ± {values.std(ddof=1) / np.sqrt(len(values)):.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    files = {}
    for kind in ("expert", "medium"):
        name = f"pendulum_{kind}_sac_50eps.zip"
        files[kind] = next(arguments.data.rglob(name), None) or parser.error(f"found no {name}")
    limit_threads(1)
    env, missed = gymnasium.make("Pendulum-v1"), []
    for name, (kinds, goal) in RUNS.items():
        paths = [files[kind] for kind in kinds]
        data = read_rllib_json(paths, env.observation_space, env.action_space, True)
        trained = train(data, CONFIG, seed=arguments.seed)
        policy = trained.policy
        target = max(TARGETS, key=lambda each: returns(policy, each, 50, CHOOSING_SEED).mean())
        high, low = (returns(policy, each, 100, REPORTING_SEED) for each in (target, LOW_TARGET))
        print(
            f"{name}: {describe(high)} at target {target:.0f} (goal {goal}); "
            f"{describe(low)} at target {LOW_TARGET:.0f}; trained in {trained.seconds:.0f} s",
            flush=True,
        )
        if high.mean() < goal:
            missed.append(f"{name} is below {goal}")
        if len(kinds) > 1 and low.mean() > high.mean() - 100:
            missed.append("a low target does not lower the return by 100")
    if missed:
        sys.exit("Missed: " + "; ".join(missed))


if __name__ == "__main__":
    main()
