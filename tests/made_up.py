"""Small made-up districts, in the files that CityLearn reads."""

import csv
import json

import numpy as np

from rlyard.tasks.district.columns import OLD_HEADERS, old_observation_name

WEATHER = (
    "outdoor_dry_bulb_temperature",
    "outdoor_relative_humidity",
    "diffuse_solar_irradiance",
    "direct_solar_irradiance",
)


def with_forecasts(name):
    return [name, *(f"{name}_predicted_{number}" for number in (1, 2, 3))]


OBSERVATIONS = [
    *("month", "day_type", "hour"),
    *(name for each in WEATHER for name in with_forecasts(each)),
    *("carbon_intensity", "non_shiftable_load", "solar_generation"),
    *("electrical_storage_soc", "net_electricity_consumption"),
    *with_forecasts("electricity_pricing"),
]
ENERGIES = ("non_shiftable_load", "dhw_demand", "cooling_demand", "heating_demand")
BATTERIES = [
    {"capacity": 6.4, "nominal_power": 5.0, "efficiency": 0.9, "loss_coefficient": 0.0},
    {"capacity": 12.0, "nominal_power": 3.0, "capacity_loss_coefficient": 1e-3},
    {"capacity": 2.5, "nominal_power": 4.0, "loss_coefficient": 0.02, "initial_soc": 0.5},
]


def write_csv(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def read_csv(path):
    with path.open(newline="") as file:
        header, *rows = csv.reader(file)
    return header, rows


def edit_json(path, change):
    value = json.loads(path.read_text())
    change(value)
    path.write_text(json.dumps(value))


def write_district(folder, batteries=BATTERIES, days=4, old_spelling=False, seed=0):
    """A battery of None is a building without one. Returns the schema's path."""
    folder.mkdir(parents=True)
    rng, t = np.random.default_rng(seed), np.arange(days * 24)
    hour = t % 24 + 1
    sun = np.maximum(np.sin((hour - 6) / 12 * np.pi), 0)

    def write(file, kind, columns):
        headers = OLD_HEADERS[kind]
        values = np.stack([columns.get(name, 0 * t) for name in headers], axis=1).round(4)
        write_csv(folder / file, headers.values() if old_spelling else headers, values.tolist())

    weather = {name: rng.uniform(10, 40, len(t)) for name in OLD_HEADERS["weather"]}
    write("weather.csv", "weather", weather)
    write("carbon.csv", "carbon_intensity", {"carbon_intensity": rng.uniform(0.1, 0.3, len(t))})
    price = np.where((hour > 16) & (hour < 22), 0.54, 0.22)
    ahead = zip(OLD_HEADERS["pricing"], (0, 6, 12, 24), strict=True)
    write("pricing.csv", "pricing", {name: np.roll(price, -hours) for name, hours in ahead})
    buildings = {}
    for number, battery in enumerate(batteries, 1):
        columns = {
            "month": 0 * t + 8,
            "hour": hour,
            "day_type": t // 24 % 7 + 1,
            "non_shiftable_load": rng.gamma(4, 0.2, len(t)) + (hour > 16),
            "solar_generation": sun * rng.uniform(400, 800, len(t)),
        }
        write(f"Building_{number}.csv", "energy_simulation", columns)
        building = buildings[f"Building_{number}"] = {
            "include": True,
            "energy_simulation": f"Building_{number}.csv",
            "weather": "weather.csv",
            "carbon_intensity": "carbon.csv",
            "pricing": "pricing.csv",
            "inactive_observations": [],
            "inactive_actions": [],
            "pv": device("PV", {"nominal_power": 2.0 + number}),
        }
        if battery:
            building["electrical_storage"] = device("Battery", battery)
    names = map(old_observation_name, OBSERVATIONS) if old_spelling else OBSERVATIONS
    schema = {
        "root_directory": None,
        "simulation_start_time_step": 0,
        "simulation_end_time_step": len(t) - 1,
        "seconds_per_time_step": 3600,
        "observations": {name: {"active": True} for name in names},
        "actions": {"electrical_storage": {"active": True}},
        "buildings": buildings,
    }
    (folder / "schema.json").write_text(json.dumps(schema, indent=1))
    return folder / "schema.json"


def in_parts(schema, parts, pv_factor=None, minutes=True):
    """Split each row of a schema's files. By default the PV column is each row's energy."""
    factors = dict.fromkeys(ENERGIES, 1 / parts) | {"solar_generation": pv_factor or 1 / parts}
    for file in schema.parent.glob("*.csv"):
        header, rows = read_csv(file)
        table = np.repeat(np.array(rows, float), parts, axis=0)
        table *= [factors.get(name, 1) for name in header]
        if minutes and "hour" in header:
            header = [*header, "minutes"]
            table = np.column_stack([table, np.arange(len(table)) % parts * 60 // parts])
        write_csv(file, header, table.tolist())
    period = {"seconds_per_time_step": 3600 // parts, "simulation_end_time_step": len(table) - 1}
    edit_json(schema, lambda values: values.update(period))
    return schema


def write_splits(folder, **options):
    """Write a district of other loads for each split. Returns their schemas' paths, by split."""
    splits = enumerate(("train", "validation", "test"))
    return {name: str(write_district(folder / name, seed=n, **options)) for n, name in splits}


def device(kind, attributes):
    return {"type": f"citylearn.energy_model.{kind}", "autosize": False, "attributes": attributes}
