"""Finding the algorithms: each folder here declares its own."""

from __future__ import annotations

import functools
import pkgutil

from rlyard.learning.algorithm import Algorithm, Rule
from rlyard.system.errors import UserError, suggestion
from rlyard.system.plugins import is_reference, subpackages

OWN = "own"  # What the policy of a user's own learner has as its algorithm.


@functools.cache
def algorithms() -> dict[str, Algorithm]:
    """Every built-in algorithm by name, rules included."""
    found = (each for package in subpackages("rlyard.agents") for each in package.ALGORITHMS)
    return {algorithm.name: algorithm for algorithm in found}


def trainable() -> dict[str, Algorithm]:
    return {name: each for name, each in algorithms().items() if not isinstance(each, Rule)}


def suited_to(algorithm: Algorithm, provides: frozenset[str]) -> Algorithm:
    """The algorithm, or one that stands in for it on a task that provides these."""
    others = (each for each in algorithms().values() if each.stands_in_for == algorithm.name)
    suited = (each for each in (algorithm, *others) if each.needs <= provides | {"data"})
    return next(suited, algorithm)


def find_algorithm(name: str) -> Algorithm:
    """A built-in algorithm that can be trained, or the user's own as `module:Class`."""
    if name == OWN or is_reference(name):
        # By name, so that the built-in algorithms don't depend on this code.
        return pkgutil.resolve_name("rlyard.agents.own:OwnAlgorithm")(name)
    if name not in trainable():
        raise UserError(f"unknown algorithm {name}. {suggestion(name, trainable())}")
    return trainable()[name]
