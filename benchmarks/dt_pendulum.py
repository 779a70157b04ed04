"""The Decision Transformer on RLlib's recorded Pendulum episodes.

    python benchmarks/dt_pendulum.py DATA [--seeds 0 1 2]

DATA is a folder with pendulum_expert_sac_50eps.zip and pendulum_medium_sac_50eps.zip somewhere in
it; Ray's repository has them under rllib/tests/data. The target return is chosen on 50 episodes,
and the reported returns come from 100 others.
"""

from __future__ import annotations

from functools import partial
from pathlib import Path
from statistics import fmean

import gymnasium
from figures import Reference, checking, new_parser
from runs import SEEDS

from rlyard.agents.dt.config import DecisionTransformerConfig
from rlyard.agents.dt.policy import DecisionTransformerPolicy
from rlyard.agents.dt.training import train
from rlyard.data.episodes import Dataset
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
RUNS = {"expert": (("expert",), -200), "mixed": (("medium", "expert"), -350)}


def mean_return(policy: DecisionTransformerPolicy, target: float, count: int, seed: int) -> float:
    policy.target_return = target
    env = GymBatch(partial(gymnasium.make, "Pendulum-v1"), count)
    return float(play(env, policy, seed).returns.mean())


def returns_of(data: Dataset, seed: int) -> list[float]:
    """Train on the data, and return what the chosen target earns and what the low one earns."""
    policy = train(data, CONFIG, seed=seed).policy
    chosen = max(TARGETS, key=lambda each: mean_return(policy, each, 50, CHOOSING_SEED))
    return [mean_return(policy, each, 100, REPORTING_SEED) for each in (chosen, LOW_TARGET)]


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    arguments = parser.parse_args()
    files = {}
    for kind in ("expert", "medium"):
        name = f"pendulum_{kind}_sac_50eps.zip"
        files[kind] = next(arguments.data.rglob(name), None) or parser.error(f"found no {name}")
    limit_threads(1)
    env = gymnasium.make("Pendulum-v1")
    with checking(__file__, arguments.publish) as figures:
        for name, (kinds, goal) in RUNS.items():
            paths = [files[kind] for kind in kinds]
            data = read_rllib_json(paths, env.observation_space, env.action_space, True)
            high, low = zip(*(returns_of(data, seed) for seed in arguments.seeds), strict=True)
            figures.score(f"{name}/chosen", high, Reference("the goal", goal), margin=-goal / 5)
            figures.note(f"{name}/low", low)
            follows = len(kinds) == 1 or fmean(low) <= fmean(high) - 100
            figures.require(follows, "A low target doesn't lower the return by 100.")


if __name__ == "__main__":
    main()
