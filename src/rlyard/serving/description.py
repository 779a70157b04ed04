"""What a model stores of its task, and the context that it builds from that for each episode."""

from __future__ import annotations

import dataclasses
import pkgutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from rlyard.agents.stored_spaces import Spaces
from rlyard.system.errors import UnsupportedSpaceError, UserError, suggestion
from rlyard.system.settings import Settings
from rlyard.tasks.gymnasium.masks import MASK
from rlyard.tasks.interface import NAMELESS, BuildingInfo, Context, Part, Quantity
from rlyard.tasks.loading import quantities_of
from rlyard.tasks.rollout import context_for_policy

FORMAT_VERSION = 2
MOST_ROWS = 10_000
# The name of the package in which a model carries this code, with its dot. Elsewhere it is empty.
CARRIED_IN = "".join(f"{part}." for part in __name__.split(".")[:-3])
Size = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Building(Settings):
    """A building as a request describes it. The fields are those of `BuildingInfo`."""

    name: str = Field(min_length=1)
    battery_capacity: Size | None = None
    battery_power: Size | None = None
    pv_power: Size | None = None
    action_energy: Size | None = None
    cooling_power: Size | None = None
    hot_water_capacity: Size | None = None
    controls_temperature: bool | None = None
    observation_names: tuple[str, ...] | None = None
    action_names: tuple[str, ...] | None = None


class Start(Settings):
    """What an episode's first request says of the whole episode."""

    rows: int = Field(ge=1, le=MOST_ROWS)
    seed: int = Field(default=0, ge=0)
    batteries: list[tuple[Size, Size]] | None = None
    buildings: list[Building] | None = None


def describe(context: Context, conditions: Mapping[str, Any]) -> dict[str, Any]:
    """Return a training environment's context as JSON data, with the checks of its inputs."""
    own_spaces = None
    with suppress(UnsupportedSpaceError):  # A kind of space of the user's own is served flat.
        own_spaces = Spaces(*context.own_spaces).to_json() if context.own_spaces else None
    quantities = quantities_of(context.observation_names, conditions)
    buildings = {each.name: each for each in context.buildings}.values()
    return {
        "format_version": FORMAT_VERSION,
        "spaces": Spaces.of_context(context).to_json(),
        "own_spaces": own_spaces,
        "observation_parts": context.observation_parts,
        "quantities": {name: each._asdict() for name, each in quantities.items()},
        "has_mask": bool(conditions.get(MASK)),
        "is_random": context.is_random,
        "hours_per_step": context.hours_per_step,
        "buildings": [{key: getattr(b, key) for key in Building.model_fields} for b in buildings],
        "context_class": f"{type(context).__module__}:{type(context).__name__}",
        "own_facts": context.own_facts(),
    }


class Description:
    """The result of `describe`, once it has been read back from a model."""

    def __init__(self, stored: Mapping[str, Any]) -> None:
        self._stored = stored
        self.spaces = Spaces.from_json(stored["spaces"])
        own = stored["own_spaces"]
        self.own_spaces = Spaces.from_json(own) if own else self.spaces
        self.quantities = {name: Quantity(**each) for name, each in stored["quantities"].items()}
        self.has_mask: bool = stored["has_mask"]
        self.buildings = {each["name"]: Building(**each) for each in stored["buildings"]}
        self._class = pkgutil.resolve_name(CARRIED_IN + stored["context_class"])

    def context_of(self, start: Start) -> Context:
        stored, spaces = self._stored, self.spaces
        for name, given in (("batteries", start.batteries), ("buildings", start.buildings)):
            if given is not None and not self.buildings:
                raise UserError(f"This task has no {name}.")
            if given is not None and len(given) != start.rows:
                raise UserError(f"{name} must have an entry for each of the {start.rows} rows.")
        plain = Context(
            spaces.observation,
            spaces.action,
            start.rows,
            observation_names=spaces.observation_names,
            action_names=spaces.action_names,
            periods=spaces.periods,
            buildings=self._buildings_of(start) if self.buildings else (),
            is_random=stored["is_random"],
            observation_parts=tuple(
                Part(name, first, tuple(shape), is_image)
                for name, first, shape, is_image in stored["observation_parts"]
            ),
            hours_per_step=stored["hours_per_step"],
            own_spaces=(self.own_spaces.observation, self.own_spaces.action),
        )
        batteries = None if start.batteries is None else np.array(start.batteries)
        context = self._class.with_own_facts(plain, stored["own_facts"], batteries)
        return context_for_policy(context, start.seed)

    def _buildings_of(self, start: Start) -> tuple[BuildingInfo, ...]:
        """Return each row's building, from the request and else from the buildings of training."""
        given = start.buildings or [Building(name=f"{NAMELESS} {n}") for n in range(start.rows)]
        if len({each.name for each in given}) < len(given):
            raise UserError("buildings must each have another name.")
        new, found = self._new_building(), []
        for each in given:
            facts = each.model_dump(exclude_none=True)
            if known := self.buildings.get(each.name):
                facts = known.model_dump() | facts
            elif start.buildings and len(facts) == 1 and start.batteries is None:
                raise UserError(
                    f"buildings: the model doesn't know {each.name}, so give its sizes. "
                    + suggestion(each.name, self.buildings)
                )
            found.append(dataclasses.replace(new, **facts))
        return tuple(found)

    def _new_building(self) -> BuildingInfo:
        """Return a building with what all of training's have in common. Other sizes are NaN."""
        facts: dict[str, Any] = {}
        for key in Building.model_fields:
            values = {getattr(each, key) for each in self.buildings.values()}
            facts[key] = values.pop() if len(values) == 1 else np.nan
        if any(facts[key] is np.nan for key in ("observation_names", "action_names")):
            # No policy knows this observation, so one that goes by a building's own will refuse.
            facts |= {"observation_names": ("unknown",), "action_names": self.spaces.action_names}
        facts["controls_temperature"] = facts["controls_temperature"] is not False
        return BuildingInfo(**facts)

    def advice_on(self, buildings: Sequence[BuildingInfo]) -> str:
        """Return a sentence for an error that may come from buildings that were not described."""
        if all(each.name in self.buildings for each in buildings):
            return ""
        return (
            " With reset, give `batteries`, or `buildings` with each row's name or sizes. The "
            f"model knows {', '.join(self.buildings)}."
        )
