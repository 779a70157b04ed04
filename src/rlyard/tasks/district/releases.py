"""Which CityLearn release can run a schema, in which side environment, and in what form."""

from __future__ import annotations

import copy
from dataclasses import replace
from itertools import product

from rlyard.system.errors import UserError
from rlyard.tasks.district.coverage import (
    BATTERY,
    has_release_2_dynamics,
    keys_beyond_release_1,
    needs_hourly_rows,
)
from rlyard.tasks.district.rooms import check_comfort_columns
from rlyard.tasks.district.row_length import with_pv_as_power
from rlyard.tasks.district.rules import CHALLENGE_2022, CHALLENGE_2023, CITYLEARN_3, Rules
from rlyard.tasks.district.schema import District, has_battery
from rlyard.tasks.district.thermal.coverage import check_lstms, check_suits_2023

# Release 3.0.2 with torch, which takes gigabytes and which only LSTMs need.
LSTM_ENVIRONMENT = "citylearn-lstm"
# Release 1.3.6 divides by the battery's capacity, even in a building that has none.
_NEGLIGIBLE_BATTERY = {
    "type": "citylearn.energy_model.Battery",
    "attributes": {"capacity": 1e-12, "nominal_power": 1e-12, "capacity_loss_coefficient": 0.0},
}
_NEWER_ATTRIBUTES = ("depth_of_discharge", "random_seed")  # That release fails on them.


def side_environment_of(district: District, rules: Rules) -> str:
    has_dynamics = any(building.get("dynamics") for building in district.buildings.values())
    return LSTM_ENVIRONMENT if rules is CITYLEARN_3 and has_dynamics else rules.side_environment


def check_real_engine_covers(district: District, rules: Rules) -> None:
    """Refuse a schema that these rules' release would simulate wrongly, or can't read."""
    if has_release_2_dynamics(district):
        _check_release_2_form(district, rules)
    elif rules is CHALLENGE_2023:
        name = next(iter(district.buildings))
        others = CITYLEARN_3 if _beyond_2022(district) else CHALLENGE_2022
        raise UserError(
            f"{district.path}: challenge-2023 rules need an LSTM for cooling and one for heating, "
            f"as in CityLearn 2.1, but buildings.{name}.dynamics.cooling is missing. "
            f"Use the {others.name} rules."
        )
    elif rules is CHALLENGE_2022 and (reason := _beyond_2022(district)):
        raise UserError(f"{district.path} {reason}. Use the citylearn-3 rules.")
    check_lstms(district)
    if rules is CITYLEARN_3:
        check_comfort_columns(district)


def _check_release_2_form(district: District, rules: Rules) -> None:
    if district.hours_per_row != 1:
        raise UserError(
            f"{district.path}: seconds_per_time_step is {3600 * district.hours_per_row:g}, but "
            "LSTMs in the form of CityLearn 2.1 run on hourly rows alone. Give each building one "
            "LSTM, as dynamics.type and dynamics.attributes, and use the citylearn-3 rules."
        )
    if rules is not CHALLENGE_2023:
        raise UserError(
            f"{district.path} uses dynamics: LSTM models of indoor temperature, in the form "
            f"of CityLearn 2.1, which {rules.release} can't run. Use the challenge-2023 rules."
        )
    check_suits_2023(district)


def _beyond_2022(district: District) -> str | None:
    """Return why challenge-2022 rules can't simulate this district, or None if they can."""
    if unknown := keys_beyond_release_1(district):
        return f"uses {', '.join(unknown.values())}, which CityLearn 1.3.6 would ignore"
    if district.hours_per_row != 1 and (key := next(needs_hourly_rows(district), None)):
        return (
            f"has rows of {60 * district.hours_per_row:g} minutes (seconds_per_time_step), and "
            f"CityLearn 1.3.6 simulates {key} rightly only by the hour"
        )
    return None


def in_form_of_release(district: District, rules: Rules) -> District:
    """Return the district as these rules' release must be given it."""
    if rules is CHALLENGE_2022:
        return _for_release_1(district)
    if rules is CHALLENGE_2023:
        return district
    return with_pv_as_power(_without_inactive_observations(district))


def _without_inactive_observations(district: District) -> District:
    """Return the district without its inactive observations.

    Release 3.0.2 fails on an observation of an earlier release, even if it is inactive. The
    charging constraints' observations stay, since that release switches them on unless told not to.
    """
    switches = district.schema["observations"].items()
    kept = {name: each for name, each in switches if each["active"] or name.startswith("charging_")}
    return replace(district, schema=district.schema | {"observations": kept})


def _for_release_1(district: District) -> District:
    buildings = copy.deepcopy(district.buildings)
    for building in buildings.values():
        if not has_battery(building):
            building[BATTERY] = _NEGLIGIBLE_BATTERY
        for device, attribute in product((BATTERY, "pv"), _NEWER_ATTRIBUTES):
            ((building[device] or {}).get("attributes") or {}).pop(attribute, None)
    return replace(district, schema=district.schema | {"buildings": buildings})
