"""MB-MPO on HalfCheetah after 100,000 real steps, with its meta-learning and without.

    python benchmarks/mbmpo_cheetah.py DIR [--seeds 0 1 2]

The settings are the defaults of all Gymnasium tasks. With an inner learning rate of 0, no policy
adapts to a member, and what is left is PPO in an ensemble of models. A score is the mean return of
the last weights, over 30 test episodes. Finished runs in DIR are not repeated.
"""

from __future__ import annotations

from functools import partial
from pathlib import Path

from figures import Reference, checking, new_parser
from runs import SEEDS, each_seed, from_scratch, once, plot_curves

AUTHORS = Reference("the authors' code", 550)
METHODS = {"MB-MPO": {}, "No adaptation": {"train_mbmpo.inner_learning_rate": 0.0}}
EPISODES = {"gymnasium.episodes.validation": 5, "gymnasium.episodes.test": 30}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    arguments, results = parser.parse_args(), {}
    with checking(__file__, arguments.publish) as figures:
        for name, changes in METHODS.items():
            environment, values = {"id": "cheetah:Cheetah"}, EPISODES | changes
            work = partial(from_scratch, environment, "mbmpo", values, weights="last")
            stem = name.lower().replace(" ", "-")
            results[name] = [
                once(arguments.folder / f"{stem}-{seed}.json", partial(work, seed))
                for seed in arguments.seeds
            ]
            figures.score(stem, each_seed(results[name], "last"), AUTHORS)
        title = "HalfCheetah, 200 steps"
        plot_curves({title: results}, {title: AUTHORS.value}, arguments.folder / "mbmpo.png")


if __name__ == "__main__":
    main()
