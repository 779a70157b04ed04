"""A reward that comes from classes, as a prepared task and a policy store it."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field

from rlyard.system.settings import Settings

DEFAULT = "default"  # CityLearn's key for the buildings that have no entry of their own.


class NamedClass(Settings):
    reference: str  # As `module:Class`.
    attributes: dict[str, Any] = Field(default_factory=dict)

    @property
    def module(self) -> str:
        return self.reference.partition(":")[0]

    @property
    def is_built_in(self) -> bool:
        """Return whether the class is one of CityLearn's own."""
        return self.module.partition(".")[0] == "citylearn"


class ClassReward(Settings):
    """A reward that comes from one class for the whole district, or one for each building.

    `classes` has the former under `DEFAULT`, and the latter under the buildings' names.
    """

    name: Literal["class"] = "class"
    classes: dict[str, NamedClass]
    is_per_building: bool = False
    central_agent: bool = False
    # Whose interface the classes have: CityLearn's `RewardFunction`, or our `Reward`.
    form: Literal["citylearn", "rlyard"] = "citylearn"
    folders: tuple[str, ...] = ()  # The schema's folders, where they hold the code.
    code: str = ""  # A hash of the user's modules, without their comments.
    # Those modules by path, for a machine that lacks them. They are never stored.
    carried: dict[str, bytes] = Field(default_factory=dict, exclude=True)

    @property
    def title(self) -> str:
        return ", ".join(dict.fromkeys(each.reference for each in self.classes.values()))

    @property
    def own_modules(self) -> list[str]:
        return sorted({each.module for each in self.classes.values() if not each.is_built_in})
