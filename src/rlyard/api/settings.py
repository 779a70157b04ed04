"""Turning the keywords of `rlyard.train` into an algorithm's checked settings."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from pydantic import Field

from rlyard.agents import own, task_settings
from rlyard.agents.registry import OWN, algorithms, find_algorithm, trainable
from rlyard.agents.starting import (
    STARTS_FROM,
    StartingPoint,
    settings_with_start,
    without_zero_length,
)
from rlyard.api.shipped import shipped_settings
from rlyard.api.sources import plain_values
from rlyard.learning.algorithm import Algorithm, Rule
from rlyard.system.errors import UserError, blaming, suggestion
from rlyard.system.plugins import is_reference
from rlyard.system.settings import Seed, Settings, merged
from rlyard.tasks.contract import TaskKind
from rlyard.tasks.features.definition import Choice

TRAIN = "rlyard.train"
PER_ITERATION = "steps_per_iteration"  # Stands for the setting `steps` where that is no total.
_LENGTHS = ("updates", "generations", "iterations")


class RunOptions(Settings):
    """This holds the keywords of `train` that every algorithm has."""

    seed: Seed = 0
    device: str = Field(default="auto", pattern="^(auto|cpu|cuda)$")
    threads: int = Field(default=1, ge=1, le=1024)
    deterministic: bool = True
    task_features: Choice = None
    progress: bool = True


@dataclass(frozen=True)
class Plan:
    """A plan holds an algorithm's variant for a task, and the settings to train it with."""

    algorithm: Algorithm
    reference: str  # The algorithm's name, or its module:Class.
    kind: TaskKind
    given: Mapping[str, Any]  # The caller's own settings.
    shipped: Mapping[str, Any]  # The settings of params.yaml, which `given` overrides.
    steps: int | None = None  # The environment steps to take in all, if the caller said.
    start: StartingPoint | None = None

    @property
    def config(self) -> Settings:
        values = merged(self.shipped, self.given)
        config = task_settings.config_on_task(self.algorithm, self.kind, values, TRAIN)
        if not self.start:
            return config
        with blaming(STARTS_FROM):
            return settings_with_start(self.algorithm, config, self.given, self.start.folder)

    def starting_from(self, start: StartingPoint | None) -> Plan:
        """Return the plan with this start, once it is checked against the settings."""
        _ = (plan := replace(self, start=start)).config
        return plan

    def with_steps(self, count_streams: Callable[[], int], action_repeat: int = 1) -> Plan:
        """Return the plan with the settings that make it take its `steps`."""
        if self.steps is None:
            return self
        changes = task_settings.settings_for_budget(
            self.algorithm, self.config, self.steps, count_streams(), action_repeat
        )
        if both := changes.keys() & self.given.keys():
            other = PER_ITERATION if "steps" in both else min(both)
            raise UserError(f"{TRAIN}: steps decides {other}, so give only one of the two.")
        return replace(self, given={**self.given, **changes}, steps=None)


def start_and_settings(
    folder: Path, algorithm: Algorithm, settings: Mapping[str, Any], has_data: bool
) -> tuple[StartingPoint, dict[str, Any]]:
    """Return the start in this folder, and the caller's settings without a length of 0."""
    settings, trains = without_zero_length(algorithm, settings, has_data)
    return StartingPoint(folder, trains), settings


def reference_of(algorithm: Any) -> str:
    """Return the name of a built-in algorithm, or the `module:Class` of the user's own."""
    if inspect.isclass(algorithm) or (isinstance(algorithm, str) and is_reference(algorithm)):
        return own.offer_class(cast("type[own.Learner] | str", algorithm))
    if isinstance(algorithm, own.Learner):
        name = type(algorithm).__name__
        raise UserError(f"Give the class {name} itself, and its settings as keywords of {TRAIN}.")
    if not isinstance(algorithm, str) or algorithm == OWN:
        raise UserError(
            f"{TRAIN}: the first argument must be an algorithm's name, a subclass of "
            f"rlyard.agents.own.Learner or a module:Class, not {algorithm!r}."
        )
    if isinstance(algorithms().get(name := algorithm.lower()), Rule):
        raise UserError(
            f"{name} has nothing to train. Play it with rlyard.evaluate({name!r}, env)."
        )
    return find_algorithm(name).name


def plan_for(
    reference: str, kind: TaskKind, task: str, settings: Mapping[str, Any], options: RunOptions
) -> Plan:
    """Check that the algorithm suits the task, and check its settings."""
    asked, given = find_algorithm(reference), plain_values(settings)
    if task_settings.lacking_needs(asked, kind):
        suited = ", ".join(_suited_names(kind))
        raise UserError(f"{reference} is not made for {task}. Choose from: {suited}.")
    algorithm = asked.for_task(kind)
    if options.task_features in ("all", "own") and not task_settings.takes_task_features(algorithm):
        raise UserError(f"{TRAIN}: {reference} has its own inputs, so it takes no task_features.")
    if algorithm.name == OWN:
        _check_storable(given)
        own.new_learner(reference, given)
        return Plan(algorithm, reference, kind, given, {})
    shipped = task_settings.without_unused(shipped_settings(kind, asked), asked, algorithm)
    return built_in_plan(algorithm, kind, given, shipped, options.seed)


def built_in_plan(
    algorithm: Algorithm, kind: TaskKind, given: dict[str, Any], shipped: dict[str, Any], seed: int
) -> Plan:
    """Check the settings of a built-in algorithm, among which `steps` is a total."""
    keys, steps = algorithm.Config.model_fields.keys(), given.pop("steps", None)
    names = [*keys, *RunOptions.model_fields, "data", "collect", STARTS_FROM]
    if {"steps", "iterations"} <= keys:
        names.append(PER_ITERATION)
    if unknown := [key for key in given if key not in names]:
        hint = suggestion(unknown[0], names)
        raise UserError(f"{TRAIN}: {algorithm.title} has no setting {unknown[0]}. {hint}")
    if PER_ITERATION in given:
        given["steps"] = given.pop(PER_ITERATION)
    if "seed" in keys:  # A search whose stage runs once has its seed among its settings.
        given["seed"] = seed
    plan = Plan(algorithm, algorithm.name, kind, given, shipped)
    config = plan.config
    if steps is None:
        return plan
    if isinstance(steps, bool) or not isinstance(steps, int | float) or steps % 1 or steps < 0:
        raise UserError(f"{TRAIN}: steps is {steps!r}, but should be a whole number.")
    if algorithm.settings_for_steps(config, 1, 1) is None:
        length = next((key for key in _LENGTHS if key in keys), None)
        raise UserError(
            f"{TRAIN}: steps counts environment steps, and {algorithm.title} has no setting for "
            "those. " + (f"Set its length with {length}." if length else "Leave steps out.")
        )
    return replace(plan, steps=int(steps))


def _suited_names(kind: TaskKind) -> list[str]:
    """Return the names of the algorithms that can train on a kind of task."""
    general = (each for each in trainable().values() if not each.variant_of)
    return sorted(each.name for each in general if not task_settings.lacking_needs(each, kind))


def _check_storable(settings: Mapping[str, Any]) -> None:
    for key, value in settings.items():
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            raise UserError(
                f"{TRAIN}: {key} is stored with the policy, so it must be made of finite numbers, "
                f"strings, lists and dicts, and not be {value!r}."
            ) from None
