"""Independent random streams derived from one seed, each named after its consumer.

Two consumers with the same seed draw the same numbers. A random policy's actions would then be
correlated with the environment's randomness.
"""

from __future__ import annotations

import hashlib
import random

import numpy as np


def _digest(seed: int, name: tuple[str | int, ...]) -> bytes:
    return hashlib.sha256("/".join(map(str, (seed, *name))).encode()).digest()


def stream(seed: int, *name: str | int) -> np.random.Generator:
    """Return the generator for the consumer `name`, such as `"sampler"` or `"noise", iteration`."""
    return np.random.default_rng(int.from_bytes(_digest(seed, name)))


def stream_seed(seed: int, *name: str | int) -> int:
    """Return a seed for a consumer that makes its own generator.

    It is below 2**30: every library takes it, and an environment that adds an episode's number
    stays clear of the validation and test seeds.
    """
    return int.from_bytes(_digest(seed, name)[:4]) >> 2


def seed_global_generators(seed: int, *name: str) -> None:
    """Seed `random` and `np.random`, so that users' code that calls them is reproducible too."""
    random.seed(stream_seed(seed, "python", *name))
    np.random.seed(stream_seed(seed, "numpy", *name))


def seed_stage(script: str, seed: int | None) -> None:
    """Seed a stage's process by its script, so that different stages draw different numbers."""
    seed_global_generators(seed or 0, script)
