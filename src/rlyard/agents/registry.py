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
    """Return every built-in algorithm by name, with the rules and the variants for tasks."""
    found = (each for package in subpackages("rlyard.agents") for each in package.ALGORITHMS)
    return {each.name: each for algorithm in found for each in (algorithm, *algorithm.variants)}


def trainable() -> dict[str, Algorithm]:
    return {name: each for name, each in algorithms().items() if not isinstance(each, Rule)}


def find_algorithm(name: str) -> Algorithm:
    """Return a built-in algorithm that can be trained, or the user's own, named `module:Class`."""
    if name == OWN or is_reference(name):
        # By name, so that the built-in algorithms don't depend on this code.
        return pkgutil.resolve_name("rlyard.agents.own:OwnAlgorithm")(name)
    if name not in trainable():
        raise UserError(f"unknown algorithm {name}. {suggestion(name, trainable())}")
    return trainable()[name]
