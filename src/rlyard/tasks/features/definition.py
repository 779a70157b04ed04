"""The list of features, and the observations that they come from. Policies store this."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from rlyard.system.settings import Settings

KEY = "features"  # In a policy's conditions.
# These come from a building's own past. Its net load is its load less its PV, which no action
# changes.
OF_LOAD = (
    *("usual_net_next", "usual_net_2_to_6", "usual_net_7_to_12", "usual_pv_next"),
    *("net_a_day_ago", "net_a_week_ago", "surprise", "recent_surprise", "expected_net_next"),
)
# These come from a building's indoor temperature and its set point.
OF_COMFORT = ("temperature_gap", "temperature_change", "usual_set_point_change")
OWN = OF_LOAD + OF_COMFORT
# Means over the district's buildings. Only the last two depend on the actions.
SHARED = (
    *("district_expected_net_next", "district_usual_net_2_to_6", "district_usual_net_7_to_12"),
    *("district_idle_net", "district_peak", "district_net", "district_charge"),
)
# A learner's `task_features`. None means the features that its `observations` list, if any.
Choice = Literal["all", "own", "none"] | None


def without_features(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return a learner's settings without the features in its list of observations."""
    if not (listed := settings.get("observations")):
        return dict(settings)
    plain = [name for name in listed if name not in OWN + SHARED]
    return {**settings, "observations": plain or None}


class Features(Settings):
    """This names the features to compute.

    Each field from `hour` on names an observation to read.
    """

    names: tuple[Annotated[str, Field(pattern=f"^({'|'.join(OWN + SHARED)})$")], ...]
    steps_a_day: int = Field(ge=24, le=1440)
    hour: str
    load: str
    pv: str
    net: str | None = None  # The net load including the battery.
    charge: str | None = None
    temperature: str | None = None
    set_point: str | None = None

    @classmethod
    def of_conditions(cls, conditions: Mapping[str, Any]) -> Self | None:
        stored = conditions.get(KEY)
        return cls.parse(stored, "The policy's features") if stored else None

    @property
    def reads(self) -> tuple[str, ...]:
        optional = self.net, self.charge, self.temperature, self.set_point
        return self.hour, self.load, self.pv, *filter(None, optional)

    @property
    def are_shared(self) -> bool:
        """Return whether a building's features depend on other buildings."""
        return any(name in SHARED for name in self.names)

    def chosen(self, choice: Choice, listed: Collection[str] | None) -> Self | None:
        """Return the features that a learner gets, or None if it gets none.

        `choice` is the learner's `task_features`, and `listed` is its list of observations.
        """
        wanted = self.names if choice and listed is None else listed or ()
        allowed = {"own": OWN, "none": ()}.get(choice or "all", self.names)
        names = tuple(name for name in self.names if name in wanted and name in allowed)
        return self.model_copy(update={"names": names}) if names else None
