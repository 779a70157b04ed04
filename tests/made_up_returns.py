"""Made-up returns of controllers whose true scores are known, and the records that hold them."""

import numpy as np

from rlyard.evaluation.episodes import Runs, stored_sample
from rlyard.tasks.scorer import Sample

# Noise with a mean of 0, by its shape.
NOISES = {
    "normal": lambda rng, size: rng.standard_normal(size),
    "skewed": lambda rng, size: (np.exp(0.5) - rng.lognormal(size=size)) / 2.16,
    "heavy": lambda rng, size: rng.standard_t(2.5, size) / 2.24,
    "wins": lambda rng, size: rng.choice([-1.0, 1.0], size),
    "crashes": lambda rng, size: (0.05 - (rng.random(size) < 0.05)) / 0.218,
}


def returns_of(rng, noise, controllers, seeds, episodes, of_seeds=0.0, of_pairs=1.0, of_runs=1.0):
    """Return (controllers, seeds, episodes) returns, all with a true mean of 0.

    Every controller shares each episode's difficulty. The last three arguments are the deviations
    of a training seed's skill, of how an episode suits a controller, and of one run's luck in it.
    """
    draw = NOISES[noise]
    return (
        3 * draw(rng, episodes)
        + of_seeds * rng.standard_normal((controllers, seeds, 1))
        + of_pairs * draw(rng, (controllers, 1, episodes))
        + of_runs * draw(rng, (controllers, seeds, episodes))
    )


def runs_with(returns, unit="episodes"):
    """Return the runs with these returns: (seeds, episodes), or (seeds, models, episodes)."""
    parts = np.asarray(returns, dtype=float)
    parts = parts if parts.ndim == 3 else parts[:, None]
    return Runs(list(range(len(parts))), parts.mean(axis=(1, 2)), parts, unit)


def records_with(tests, validation=None, unit="episodes", untrained=("random",)):
    """Return the records of each agent's (seeds, episodes) test returns.

    Validation has the same returns, unless `validation` gives the agent's score there.
    """
    records = []
    for agent, returns in tests.items():
        for seed, own in enumerate(np.asarray(returns, dtype=float)):
            for split in ("train", "validation", "test"):
                is_given = split == "validation" and agent in (validation or {})
                sample = Sample(own - own.mean() + validation[agent] if is_given else own, unit)
                identity = {"agent": agent, "seed": None if agent in untrained else seed}
                records += [identity | {"split": split, "score": sample.score}]
                records[-1] |= stored_sample(sample)
    return records
