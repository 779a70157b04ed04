"""Small districts with heat pumps, tanks and LSTMs: made up, or cut from CityLearn's."""

import json

import numpy as np
import torch
from made_up import device, edit_json, read_csv, write_csv, write_district

from rlyard.tasks.district.columns import SET_POINT
from rlyard.tasks.district.schema import read_district
from rlyard.tasks.district.sources import find_schema
from rlyard.tasks.district.thermal.reward import ComfortReward
from rlyard.tasks.heat.task import HeatTask

TRAIN = "citylearn_challenge_2023_phase_2_local_evaluation"
USES = ("cooling", "heating", "dhw")
BATTERIES = [
    {"capacity": 6.4, "nominal_power": 5.0, "depth_of_discharge": 0.7, "initial_soc": 0.32},
    {"capacity": 3.0, "nominal_power": 1.0, "capacity_loss_coefficient": 1e-2},
    None,
]
INPUTS = ("outdoor_dry_bulb_temperature", "cooling_demand", "hour_sin", "day_type_cos")


def sized(kind, attributes, safety_factor):
    sizing = {"autosize": True, "autosize_attributes": {"safety_factor": safety_factor}}
    return device(kind, attributes) | sizing


def with_tanks(folder, days=5):
    """Three unlike buildings: heat pumps and heaters, given sizes and autosized ones."""
    schema, rng = write_district(folder, BATTERIES, days), np.random.default_rng(1)
    for number in (1, 2, 3):
        header, rows = read_csv(file := folder / f"Building_{number}.csv")
        table, cools = np.array(rows, float), rng.random(len(rows)) < 0.6
        columns = {"dhw_demand": rng.uniform(0, 2, len(rows))}
        columns["cooling_demand"] = rng.uniform(0, 4, len(rows)) * cools
        columns["heating_demand"] = rng.uniform(0, 3, len(rows)) * ~cools * (number < 3)
        columns["indoor_dry_bulb_temperature"] = rng.uniform(22, 26, len(rows))
        for name, values in columns.items():
            table[:, header.index(name)] = values.round(3)
        write_csv(file, header, table.tolist())
    pump, limits = {"nominal_power": None}, {"max_input_power": 0.7, "max_output_power": 0.5}
    own = [
        {
            "cooling_device": sized("HeatPump", pump | {"efficiency": 0.25}, 1.2),
            "heating_device": sized("HeatPump", pump | {"target_heating_temperature": 50}, 1.0),
            "dhw_device": sized("HeatPump", pump, 1.5),
            "cooling_storage": sized("StorageTank", {"capacity": None}, 2.0),
            "heating_storage": device("StorageTank", {"capacity": 5.0, "efficiency": 0.8}),
            "dhw_storage": device("StorageTank", {"capacity": 1.5, "initial_soc": 0.5} | limits),
        },
        {
            "cooling_device": device("HeatPump", {"nominal_power": 3.0}),
            "heating_device": sized("ElectricHeater", pump | {"efficiency": 0.95}, 1.1),
            "dhw_device": device("ElectricHeater", {"nominal_power": 3.0, "efficiency": 0.8}),
            "heating_storage": sized(
                "StorageTank", {"capacity": None, "loss_coefficient": 0.05}, 1
            ),
            "inactive_actions": ["cooling_storage", "dhw_storage"],
        },
        {
            "cooling_device": sized("HeatPump", pump, 1.0),
            "dhw_device": sized("ElectricHeater", pump, 1.0),
            "dhw_storage": sized("StorageTank", {"capacity": None}, 0.5),
            "inactive_actions": ["cooling_storage", "heating_storage"],
            "inactive_observations": ["heating_storage_soc"],
        },
    ]

    def add(values):
        values["actions"] = {f"{use}_storage": {"active": True} for use in (*USES, "electrical")}
        values["observations"] |= {f"{use}_storage_soc": {"active": True} for use in USES}
        for building, more in zip(values["buildings"].values(), own, strict=True):
            building |= more

    edit_json(schema, add)
    return schema


def with_comfort(folder, days=5):
    """The same with a small random LSTM each. Outages are drawn for one, and listed for another."""
    schema, rng = with_tanks(folder, days), np.random.default_rng(2)
    torch.manual_seed(0)
    for number in (1, 2, 3):
        header, rows = read_csv(file := folder / f"Building_{number}.csv")
        hours = np.arange(len(rows))
        more = [rng.integers(0, 3, len(rows)), rng.uniform(23, 25, len(rows)).round(1)]
        more += [(hours % 17 > 1) * 1, (hours % 40 > 28) * 1]
        rows = [[*row, *own] for row, *own in zip(rows, *more, strict=True)]
        write_csv(file, [*header, "occupant_count", SET_POINT, "hvac_mode", "power_outage"], rows)
        parts = {"l_lstm": torch.nn.LSTM(5, 6, 3), "l_linear": torch.nn.Linear(6, 1)}
        weights = {k: 3 * v for k, v in torch.nn.ModuleDict(parts).state_dict().items()}
        torch.save(weights, folder / f"{number}.pth")
    drawn = {"random_seed": 3, "saifi": 250, "caidi": 400, "start_time_steps": [2, 11, 15]}
    model = {"type": "citylearn.power_outage.ReliabilityMetricsPowerOutage", "attributes": drawn}
    outages = [
        {"stochastic_power_outage": True, "stochastic_power_outage_model": model},
        {"stochastic_power_outage": False},
        {"simulate_power_outage": False},
    ]

    def add(values):
        names = ["indoor_dry_bulb_temperature", "occupant_count", SET_POINT, "power_outage"]
        names += [f"{use}_demand" for use in USES]
        values["observations"] |= {name: {"active": True} for name in names}
        values["actions"]["cooling_device"] = {"active": True}
        for number, building in enumerate(values["buildings"].values(), 1):
            attributes = {"input_size": 5, "hidden_size": 6, "num_layers": 3, "lookback": 4}
            attributes["input_observation_names"] = [*INPUTS, "indoor_dry_bulb_temperature"]
            attributes["input_normalization_minimum"] = [10, 0, -1, -1, 24]
            attributes["input_normalization_maximum"] = [40, 4, 1, 1, 26]
            attributes["filename"] = f"{number}.pth"
            lstm = {"type": "citylearn.dynamics.LSTMDynamics", "attributes": attributes}
            building["dynamics"] = json.loads(json.dumps({"cooling": lstm, "heating": lstm}))
            building["type"] = "citylearn.building.LSTMDynamicsBuilding"
            building["power_outage"] = {"simulate_power_outage": True} | outages[number - 1]
        values["buildings"]["Building_2"]["inactive_actions"].append("cooling_device")

    edit_json(schema, add)
    return schema


def heat_task(folder):
    """The 2023 training set's first week, with its first days to validate and test on."""
    district = read_district(find_schema(TRAIN))
    for split, days in {"train": 7, "validation": 2, "test": 3}.items():
        district.first_days(days).write(folder / split)
    return HeatTask(folder, "challenge-2023", "fast", ComfortReward())
