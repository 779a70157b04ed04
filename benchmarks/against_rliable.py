"""The statistics across tasks beside those of the rliable package, and how often intervals miss.

    python benchmarks/against_rliable.py [--trials 1000] [--keep DIR]

rliable is installed into a throwaway environment. Both sides get the same made-up studies.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from against_peers import Peers

from rlyard.evaluation import aggregates

SIZES = ((2, 2), (3, 2), (3, 3), (6, 3), (6, 5), (10, 10))  # Tasks and seeds.
THRESHOLDS = np.linspace(-0.5, 2, 26)
# rliable 1.2 is older than arch 8 and pandas 3.
PACKAGES = ("rliable==1.2.0", "arch<8", "pandas<3")
EXACT, MOST_MISSES = 1e-12, 0.07
NEAR = 0.1  # As a share of the interval's width, since the two bootstraps draw other samples.


def scores_of(rng: np.random.Generator, tasks: int, seeds: int) -> np.ndarray:
    """Return (tasks, seeds) normalised scores, on tasks of unlike difficulty and noise."""
    levels, noises = np.linspace(0.3, 0.9, tasks), np.resize([0.2, 0.1, 0.3], tasks)
    return np.asarray(levels[:, None] + noises[:, None] * rng.standard_normal((tasks, seeds)))


def compare_with_rliable(peers: Peers) -> list[str]:
    """Print the largest differences from rliable, and return the statistics that differ."""
    rng = np.random.default_rng(0)
    # Rounding makes ties, between the methods and with the thresholds.
    pairs = [
        [scores_of(rng, *size).round(digits) for _ in "ab"] for size in SIZES for digits in (1, 9)
    ]
    studies = [
        {"first": a.T.tolist(), "second": b.T.tolist(), "thresholds": THRESHOLDS.tolist()}
        for a, b in pairs
    ]
    python = peers.python("rliable", *PACKAGES)
    (file := peers.folder / "studies.json").write_text(json.dumps(studies))
    run = peers.timer(python, "rliable_statistics.py", studies=str(file), resamples=2000)
    answer: dict[str, Any] = run()
    gaps = []
    for (first, second), theirs in zip(pairs, answer["studies"], strict=True):
        mean = aggregates.estimate_mean(list(first), rng)
        improvement = aggregates.probability_of_improvement(list(first), list(second))
        profile = aggregates.performance_profile(list(first), THRESHOLDS)
        ends = np.abs(np.subtract(mean["bootstrap_interval"], theirs["interval"]))
        gaps.append(
            {
                "interquartile mean": abs(mean["value"] - theirs["mean"]),
                "probability of improvement": abs(improvement - theirs["improvement"]),
                "profile": np.abs(profile - theirs["profile"]).max(),
                "bootstrap interval": ends.max() / np.ptp(theirs["interval"]),
            }
        )
    largest = {name: max(each[name] for each in gaps) for name in gaps[0]}
    print(f"The largest differences from rliable {answer['version']}, in {len(gaps)} studies:")
    for name, gap in largest.items():
        print(f"  {name}: {gap:.2g}")
    limits = dict.fromkeys(largest, EXACT) | {"bootstrap interval": NEAR}
    return [
        f"The {name} differs from rliable's." for name in largest if largest[name] > limits[name]
    ]


def count_misses(trials: int) -> list[str]:
    """Print how often each 95% interval misses the truth, and return the sizes with too many."""
    print("| Tasks | Seeds | IQM, the paper's bootstrap | IQM | Improvement | Profile |")
    print("|--:" * 6 + "|")
    faults = []
    for tasks, seeds in SIZES:
        rng, misses, middle = np.random.default_rng([tasks, seeds]), np.zeros(4), np.array([0.6])
        population = list(scores_of(rng, tasks, 200_000))
        true_mean = aggregates.interquartile_mean(population)
        (true_share,) = aggregates.performance_profile(population, middle)
        for _ in range(trials):
            first, second = (list(scores_of(rng, tasks, seeds)) for _ in "ab")
            mean = aggregates.estimate_mean(first, rng)
            found = [
                (mean["bootstrap_interval"], true_mean),
                (mean["interval"], true_mean),
                (aggregates.estimate_improvement(first, second)["interval"], 0.5),
                (np.ravel(aggregates.estimate_profile(first, middle)["band"]), true_share),
            ]
            misses += [not low <= truth <= high for (low, high), truth in found]
        print(f"| {tasks} | {seeds} | {' | '.join(f'{each / trials:.1%}' for each in misses)} |")
        if misses[1:].max() > MOST_MISSES * trials:
            faults.append(f"An interval misses too often with {tasks} tasks and {seeds} seeds.")
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--keep", type=Path, help="A folder in which rliable stays installed.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        faults = compare_with_rliable(Peers((arguments.keep or Path(scratch)).resolve()))
    sys.exit("\n".join([*faults, *count_misses(arguments.trials)]) or None)


if __name__ == "__main__":
    main()
