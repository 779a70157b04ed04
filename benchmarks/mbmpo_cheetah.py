"""MB-MPO on HalfCheetah after 100,000 real steps, with its meta-learning and without.

    python benchmarks/mbmpo_cheetah.py DIR [--seeds 0 1 2]

The settings are the defaults of all Gymnasium tasks. With an inner learning rate of 0, no policy
adapts to a member, and what is left is PPO in an ensemble of models. A score is the mean return of
the last weights, over 30 test episodes. Finished runs in DIR are not repeated.
"""

from __future__ import annotations

import argparse
import sys
from functools import partial
from pathlib import Path
from statistics import fmean

from runs import SEEDS, from_scratch, once, plot_curves, summary

TARGET, RLLIB = 550, 520
METHODS = {"MB-MPO": {}, "No adaptation": {"train_mbmpo.inner_learning_rate": 0.0}}
EPISODES = {"gymnasium.episodes.validation": 5, "gymnasium.episodes.test": 30}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    arguments, results = parser.parse_args(), {}
    for name, changes in METHODS.items():
        work = partial(from_scratch, {"id": "cheetah:Cheetah"}, "mbmpo", EPISODES | changes)
        stem = name.lower().replace(" ", "-")
        results[name] = [
            once(arguments.folder / f"{stem}-{seed}.json", partial(work, seed))
            for seed in arguments.seeds
        ]
        print(f"| {name} | {summary(results[name])} |", flush=True)
    title = "HalfCheetah, 200 steps"
    plot_curves({title: results}, {title: RLLIB}, arguments.folder / "mbmpo.png")
    if fmean(each["last"] for each in results["MB-MPO"]) < TARGET:
        sys.exit(f"The target of {TARGET} was missed.")


if __name__ == "__main__":
    main()
