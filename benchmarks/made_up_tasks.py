"""A district, whole buildings and a site, made up in memory for `on_gpu.py`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rlyard.tasks.district.columns import OLD_HEADERS, SET_POINT
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.schema import District, checked_district
from rlyard.tasks.district.thermal.coverage import LSTM_BUILDING
from rlyard.tasks.district.thermal.lstm import LSTM_TYPE, TEMPERATURE, LSTMAttributes
from rlyard.tasks.district.thermal.reward import ComfortReward
from rlyard.tasks.heat.task import MadeUpEnv
from rlyard.tasks.site.config import Battery
from rlyard.tasks.site.description import Home, Site
from rlyard.tasks.site.env import SiteEnv
from rlyard.tasks.site.period import Period

ROWS = np.arange(24 * 21)
HOUR = ROWS % 24 + 1.0
SUN = np.sin((HOUR - 6) / 12 * np.pi).clip(0)
PRICE = np.where((HOUR > 16) & (HOUR < 22), 0.5, 0.2)
OBSERVED = (
    *("month", "day_type", "hour", "non_shiftable_load", "solar_generation", "carbon_intensity"),
    *("electricity_pricing", "electrical_storage_soc", "net_electricity_consumption"),
    *OLD_HEADERS["weather"],
)
OF_COMFORT = (
    *(TEMPERATURE, SET_POINT, "occupant_count", "cooling_demand", "dhw_demand"),
    *("dhw_storage_soc", "power_outage"),
)
LSTM = LSTMAttributes(
    filename="lstm.pth",
    input_size=3,
    hidden_size=16,
    num_layers=2,
    lookback=12,
    input_observation_names=["outdoor_dry_bulb_temperature", "cooling_demand", TEMPERATURE],
    input_normalization_minimum=[10, 0, 20],
    input_normalization_maximum=[40, 4, 30],
)


def load(rng: np.random.Generator) -> np.ndarray:
    return rng.gamma(4, 0.2, len(ROWS)) + (HOUR > 16)


def device(kind: str, **attributes: float) -> dict[str, Any]:
    return {"type": f"citylearn.energy_model.{kind}", "attributes": attributes}


def thermal_equipment() -> dict[str, Any]:
    lstm = {"type": LSTM_TYPE, "attributes": LSTM.model_dump()}
    return {
        "type": LSTM_BUILDING,
        "cooling_device": device("HeatPump", nominal_power=4.0),
        "dhw_device": device("ElectricHeater", nominal_power=4.0, efficiency=0.9),
        "dhw_storage": device("StorageTank", capacity=2.0),
        "dynamics": {"cooling": lstm, "heating": lstm},
    }


def district(has_comfort: bool = False) -> District:
    rng, buildings = np.random.default_rng(0), {}
    tables = {
        ("weather", "weather"): dict.fromkeys(OLD_HEADERS["weather"], 20 + 12 * SUN),
        ("pricing", "pricing"): dict.fromkeys(OLD_HEADERS["pricing"], PRICE),
        ("carbon_intensity", "carbon_intensity"): {"carbon_intensity": 0.3 - 0.1 * SUN},
    }
    shared = dict(tables.keys())
    for name in "ABCDE":
        own = dict.fromkeys(OLD_HEADERS["energy_simulation"], 0.0 * ROWS)
        own |= {"month": own["month"] + 7, "hour": HOUR, "day_type": ROWS // 24 % 7 + 1.0}
        own |= {"non_shiftable_load": load(rng), "solar_generation": SUN * rng.uniform(400, 800)}
        buildings[name] = shared | {
            "energy_simulation": name,
            "pv": device("PV", nominal_power=4.0),
            "electrical_storage": device("Battery", capacity=6.4, nominal_power=5.0),
        }
        if has_comfort:
            ones = np.ones(len(ROWS))
            own |= {"cooling_demand": 3 * SUN, "dhw_demand": load(rng) / 4, "hvac_mode": ones}
            own |= {TEMPERATURE: 24 + SUN, SET_POINT: 24 * ones, "occupant_count": ones}
            buildings[name] |= thermal_equipment()
        tables["energy_simulation", name] = own
    observed = (*OBSERVED, *OF_COMFORT) if has_comfort else OBSERVED
    actions = ("dhw_storage", "electrical_storage", "cooling_device")
    schema = {
        "simulation_end_time_step": len(ROWS) - 1,
        "observations": {name: {"active": True} for name in observed},
        "actions": {name: {"active": True} for name in (actions if has_comfort else actions[1:2])},
        "buildings": buildings,
    }
    shapes = LSTM.weight_shapes().items()
    weights = {name: rng.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes}
    checked = checked_district(schema, Path("made-up"))
    return replace(checked, tables=tables, weights={LSTM.filename: weights})


def batteries_env() -> DistrictEnv:
    return DistrictEnv(district())


def heat_env() -> MadeUpEnv:
    return MadeUpEnv([district(has_comfort=True)], "challenge-2023", "fast", ComfortReward())


def site_env() -> SiteEnv:
    home = Home(name="home", battery=Battery(capacity=6, power=3), most_power=20)
    tariff = {"file": "prices", "published": "13:00"}
    site = Site(homes=[home], step=3600, price_step=3600, import_price=tariff, export_price=tariff)
    powers = load(np.random.default_rng(0))[:, None], 3 * SUN[:, None]
    return SiteEnv(site, Period(ROWS * 3600, *powers, PRICE, PRICE / 4, 0 * PRICE), ROWS)
