"""The statistics across tasks beside those of the rliable package, and how often intervals miss.

    python benchmarks/against_rliable.py [--trials 1000] [--keep DIR]

rliable is installed into a throwaway environment. Both sides get the same made-up studies.
"""

from __future__ import annotations

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from figures import Figures, Reference, checking, new_parser
from peer_environments import Peers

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


def compare_with_rliable(peers: Peers, figures: Figures) -> None:
    """Check the largest difference from rliable in each statistic."""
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
    for name in gaps[0]:
        largest = np.max([each[name] for each in gaps])
        print(f"The {name} differs from rliable {answer['version']} by at most {largest:.2g}")
        limit = NEAR if name == "bootstrap interval" else EXACT
        figures.require(largest <= limit, f"The {name} differs from rliable's.")


def count_misses(trials: int, figures: Figures) -> None:
    """Check how often each 95% interval misses the truth."""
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
        figures.note(f"{tasks}x{seeds}/bootstrap", misses[0] / trials)
        for name, count in zip(("mean", "improvement", "profile"), misses[1:], strict=True):
            key, share = f"{tasks}x{seeds}/{name}", count / trials
            figures.score(key, share, Reference("nominal", 0.05), 0.02, lower_is_better=True)
            figures.require(share <= MOST_MISSES, f"The interval {key} misses too often.")


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--keep", type=Path, help="A folder in which rliable stays installed.")
    arguments = parser.parse_args()
    with checking(__file__, arguments.publish) as figures, tempfile.TemporaryDirectory() as scratch:
        compare_with_rliable(Peers((arguments.keep or Path(scratch)).resolve()), figures)
        count_misses(arguments.trials, figures)


if __name__ == "__main__":
    main()
