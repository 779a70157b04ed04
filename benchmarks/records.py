"""The district's records, from the policies of the `full` preset.

    rlyard init DIR --preset full && (cd DIR && rlyard run)
    python benchmarks/records.py DIR

It prints the leaderboard with intervals, and plays the Decision Transformer on buildings 6 to 17 as
one district, where the real CityLearn confirms each score. It passes or fails on validation alone:
the test buildings are only reported.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

from scipy import stats

import rlyard
from rlyard.evaluation.leaderboard import by_agent
from rlyard.pipeline.paths import LEADERBOARD, TaskPaths
from rlyard.system.cores import limit_threads
from rlyard.system.files import read_json
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.referee import confirm
from rlyard.tasks.district.schema import read_district
from rlyard.tasks.district.scoring import play_as_trained
from rlyard.tasks.district.sources import find_schema
from rlyard.tasks.reporting import Row

VALIDATION_TARGETS = {"apg": 0.790, "dt": 0.793, "dreamer": 0.800, "mbmpo": 0.800, "mappo": 0.800}
# The weights of the challenge's final ranking.
CHALLENGE_WEIGHTS = {"train": 0.2, "validation": 0.3, "test": 0.5}


def with_interval(scores: Sequence[float]) -> str:
    """Format the mean with Student's 95% interval. A bootstrap needs more than three seeds."""
    if len(scores) == 1:
        return f"{scores[0]:.3f}"
    return f"{fmean(scores):.3f} ± {stats.t.ppf(0.975, len(scores) - 1) * stats.sem(scores):.3f}"


def challenge_score(splits: Mapping[str, Row]) -> float:
    return sum(weight * splits[split]["score"] for split, weight in CHALLENGE_WEIGHTS.items())


def on_6_to_17(folders: Sequence[Path]) -> list[float]:
    whole = read_district(find_schema("citylearn_challenge_2022_phase_all"))
    district, scores = whole.with_buildings([f"Building_{number}" for number in range(6, 18)]), []
    with DistrictEnv(district) as fast, DistrictEnv(district, engine="citylearn") as real:
        for folder in folders:
            actions = play_as_trained(fast, rlyard.load_policy(folder)).actions
            scores.append(confirm(str(folder), fast, actions, real))
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    root, paths = parser.parse_args().workspace, TaskPaths("district")
    limit_threads(1)
    agents = by_agent([row for row in read_json(root / LEADERBOARD) if row["task"] == "district"])
    print("| Controller | Validation | Test | Test, by seed | CPU time |\n|" + "---|" * 5)
    for agent, own in agents.items():
        test = own["test"]
        cells = [with_interval(own[split]["scores"]) for split in ("validation", "test")]
        by_seed = test["scores"] if test["seeds"] else []
        cells.append(", ".join(f"{score:.3f}" for score in by_seed))
        cells.append(f"{test['cpu_seconds']:,.0f} s" if test["cpu_seconds"] else "")
        print(f"| `{agent}` | {' | '.join(cells)} |")

    chosen = next(own["test"] for own in agents.values() if own["test"]["legal"])
    if (record := chosen["citylearn_score"]) is None:
        sys.exit("The record needs evaluate.referee set to true.")
    print(f"\nValidation chooses {chosen['agent']}. CityLearn scores it {record:.4f} on test.")
    print(f"By the challenge's own ranking it has {challenge_score(agents[chosen['agent']]):.3f}.")
    seeds = agents["dt"]["test"]["seeds"]
    dt = on_6_to_17([root / paths.policy("dt", seed) for seed in seeds])
    (rule,) = on_6_to_17([root / paths.policy("hourly_rule")])
    each = ", ".join(f"{score:.3f}" for score in dt)
    print(f"On buildings 6 to 17: dt {with_interval(dt)} ({each}), hourly_rule {rule:.3f}.")
    scores = {agent: agents[agent]["validation"]["score"] for agent in VALIDATION_TARGETS}
    missed = [
        f"{agent} scores {scores[agent]:.3f} on validation, and its target is {target:.3f}."
        for agent, target in VALIDATION_TARGETS.items()
        if scores[agent] > target
    ]
    if missed:
        sys.exit("\n".join(missed))


if __name__ == "__main__":
    main()
