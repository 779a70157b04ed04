"""Which whole buildings the fast engine simulates. Any unknown feature counts as unsupported."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rlyard.system.errors import UserError
from rlyard.tasks.district import coverage
from rlyard.tasks.district.columns import OLD_HEADERS, SET_POINT
from rlyard.tasks.district.rules import CHALLENGE_2023, CITYLEARN_3, Rules
from rlyard.tasks.district.schema import District
from rlyard.tasks.district.thermal.devices import ATTRIBUTES, HEAT_PUMP, HEATER, TANK, USES
from rlyard.tasks.district.thermal.lstm import (
    COOLING_DEMAND,
    LSTM_TYPE,
    TEMPERATURE,
    WAVES,
    LSTMAttributes,
    lstms_of,
    models_of,
)
from rlyard.tasks.district.thermal.outages import RELIABILITY_MODEL, check_outages_repeat

LSTM_BUILDING = "citylearn.building.LSTMDynamicsBuilding"
COOLING_DEVICE = "cooling_device"
_OF_TANKS = {
    name
    for use in USES
    for name in (
        *(f"{use}_{part}" for part in ("device", "storage", "demand")),
        *(f"observation {use}_storage_soc", f"action {use}_storage"),
    )
}
_COMFORT_COLUMNS = ("occupant_count", SET_POINT)
_OF_2023 = {
    *("dynamics", "power_outage", f"the building type {LSTM_BUILDING}", f"action {COOLING_DEVICE}"),
    *(f"observation {name}" for name in (*_COMFORT_COLUMNS, "power_outage")),
}
_LSTM_INPUTS = {*WAVES, *OLD_HEADERS["weather"], *_COMFORT_COLUMNS, COOLING_DEMAND, TEMPERATURE}


def check_suits_2023(district: District) -> None:
    """Refuse a district that lacks what the 2023 score needs, such as temperature models."""
    for name, building in district.buildings.items():
        if building.get("type") != LSTM_BUILDING or len(models_of(building)) < 2:
            key = "dynamics.cooling and .heating" if len(models_of(building)) < 2 else "type"
            raise UserError(
                f"{district.path}: challenge-2023 rules score comfort, but {name} has no dynamics "
                f"for cooling and heating. Check buildings.{name}.{key}: it must be a "
                f"{LSTM_BUILDING} with an LSTM for each."
            )
        if missing := [each for each in _COMFORT_COLUMNS if not district.file_of(name, each)]:
            file = building["energy_simulation"]
            raise UserError(
                f"{district.path}: buildings.{name}.energy_simulation: {file} lacks the "
                f"column {missing[0]}."
            )
    check_outages_repeat(district)


def check_lstms(district: District) -> None:
    """Check each LSTM's attributes, and that its file holds weights alone, of the right sizes."""
    for name, building in district.buildings.items():
        for key, model in lstms_of(building).items():
            key = f"buildings.{name}.{key}.attributes"
            lstm = LSTMAttributes.parse(model.get("attributes") or {}, str(district.path), key)
            try:
                weights = district.weights_in(lstm.filename)
            except UserError as error:
                raise UserError(f"{district.path}: {key}.filename: {error}") from None
            if {part: each.shape for part, each in weights.items()} != lstm.weight_shapes():
                raise UserError(
                    f"{district.path}: {lstm.filename} holds weights of other sizes than "
                    f"{key}.hidden_size, num_layers and input_size give."
                )


def beyond_any_fast_engine(district: District, rules: Rules) -> list[str]:
    """Return the district's features that only the real CityLearn simulates under these rules."""
    found = coverage.beyond_fast_engine(district)
    if rules is CITYLEARN_3 or district.hours_per_row != 1:
        return found
    covered = _OF_TANKS | _OF_2023 if rules is CHALLENGE_2023 else _OF_TANKS
    found = [each for each in found if each not in covered]
    for building in district.buildings.values():
        found += _device_gaps(building)
    if rules is CHALLENGE_2023:
        found += _gaps_of_2023(district)
    return list(dict.fromkeys(found))


def _device_gaps(building: dict[str, Any]) -> Iterator[str]:
    types = {}
    for use in USES:
        sources = (HEAT_PUMP,) if use == "cooling" else (HEAT_PUMP, HEATER)
        for key, known in ((f"{use}_device", sources), (f"{use}_storage", (TANK,))):
            if not (device := building.get(key)):
                continue
            types[key] = device.get("type")
            if types[key] not in known:
                yield f"{key} of type {types[key]}"
                continue
            fields = ATTRIBUTES[types[key]].model_fields
            yield from (f"{key} {n}" for n in device.get("attributes") or () if n not in fields)
    if (types.get("heating_device"), types.get("dhw_device")) == (HEATER, HEAT_PUMP):
        yield "an electric heater beside a heat pump for hot water"


def _gaps_of_2023(district: District) -> Iterator[str]:
    shapes = set()
    for name, building in district.buildings.items():
        if (district.column(name, "hvac_mode") > 1).any():
            yield "the HVAC mode for heating"
        outage = building.get("power_outage") or {}
        model = (outage.get("stochastic_power_outage_model") or {}).get("type")
        is_drawn = outage.get("simulate_power_outage") and outage.get("stochastic_power_outage")
        if is_drawn and model != RELIABILITY_MODEL:
            yield f"outages from {model}"
        dynamics = models_of(building)["cooling"]
        if others := {each["type"] for each in models_of(building).values()} - {LSTM_TYPE}:
            yield f"dynamics of type {min(others)}"
            continue
        lstm = LSTMAttributes.parse(
            dynamics.get("attributes"), f"{district.path}, {name}, dynamics"
        )
        inputs = lstm.input_observation_names
        yield from (f"the LSTM input {each}" for each in inputs if each not in _LSTM_INPUTS)
        if inputs[-1] != TEMPERATURE or COOLING_DEMAND not in inputs:
            yield "an LSTM without cooling, or without the temperature as its last input"
        shapes.add(lstm.shape)
    if len(shapes) > 1:
        yield "LSTMs of different sizes"
