"""A broken schema gets a message with its file, the key's path and the cause."""

import copy
import json
import re
from functools import reduce
from operator import getitem

import pytest
from made_up import device, edit_json
from whole_buildings import with_comfort

from rlyard.system.errors import UserError
from rlyard.tasks.district.env import DistrictEnv

HOME = "buildings.Building_2"
BATTERY = f"{HOME}.electrical_storage"
ON, ABSENT = {"active": True}, object()
OLD, NEW = "challenge-2022", "citylearn-3"


def put(values, key, value):
    *outer, last = key.split(".") if isinstance(key, str) else key
    block = reduce(getitem, outer, values)
    if value is ABSENT:
        del block[last]
    else:
        block[last] = value


def assert_named(schema, rules, key, value, cause):
    edit_json(schema, lambda values: put(values, key, value))
    with pytest.raises(UserError, match=f"{re.escape(str(schema))}: .*{key}.*{cause}"):
        DistrictEnv(schema, rules)


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        (f"{HOME}.weather", ABSENT, "is missing"),
        (f"{HOME}.weather", "other.csv", "no such file"),
        (f"{HOME}.pricing", "carbon.csv", "columns such as"),
        (f"{HOME}.cooling_devise", {}, "Did you mean cooling_device"),
        (f"{HOME}.cooling_device", "heat pump", "a block of keys"),
        (f"{HOME}.chargers", {"wall": {"type": "a.B"}}, "wall.charger_simulation is missing"),
        (f"{BATTERY}.type", ABSENT, "is missing"),
        (f"{BATTERY}.attributes.capacity", ABSENT, "is missing"),
        (f"{BATTERY}.attributes.capacity", "8", "without quotes"),
        (f"{BATTERY}.attributes.efficiency", 90, "at most 1"),
        ("observations.hour.active", ABSENT, "is missing"),
        ("random_sed", 1, "Did you mean random_seed"),
    ],
)
@pytest.mark.parametrize("rules", [OLD, NEW])
def test_a_fault_that_rlyard_finds(schema, rules, key, value, cause):
    assert_named(schema, rules, key, value, cause)


@pytest.mark.parametrize(
    ("rules", "key", "value", "cause"),
    [
        (OLD, f"{BATTERY}.attributes.colour", "red", ""),
        (OLD, "actions.electric_storage", ON, "Did you mean electrical_storage"),
        (NEW, f"{BATTERY}.type", "citylearn.energy_model.Batery", "Did you mean Battery"),
        (NEW, "observations.solar_generaton", ON, "Did you mean solar_generation"),
        (NEW, f"{HOME}.dhw_storage", device("StorageTank", {"capacity": -1}), "capacity is -1"),
        (NEW, f"{HOME}.noise_std", "some", "not supported between"),
    ],
)
def test_a_fault_that_the_release_finds(schema, rules, key, value, cause):
    assert_named(schema, rules, key, value, cause)


@pytest.mark.system
@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        (f"{HOME}.dhw_device.attributes.colour", "red", ""),
        (f"{HOME}.dynamics.heating.attributes.lookback", ABSENT, "is missing"),
        (f"{HOME}.dynamics.heating.type", "citylearn.dynamics.LSTM", "no such class"),
        ("observations.solar_generaton", ON, "Did you mean solar_generation"),
        ("actions.electric_storage", ON, "Did you mean electrical_storage"),
    ],
)
def test_a_fault_under_the_2023_rules(tmp_path, key, value, cause):
    assert_named(with_comfort(tmp_path / "district", days=2), "challenge-2023", key, value, cause)


def keys_of(block, outer=()):
    for name, inner in block.items() if isinstance(block, dict) else ():
        yield (*outer, name)
        yield from keys_of(inner, (*outer, name))


@pytest.mark.system
def test_no_missing_key_or_wrong_type_ends_in_a_traceback(tmp_path, monkeypatch):
    """Covers all that comes before the release, which gives any error of its own as a message."""

    def stop(*arguments):
        raise UserError(f"{schema} goes to the release.")

    monkeypatch.setattr("rlyard.tasks.district.real_engine.SideProcess", stop)
    schema = with_comfort(tmp_path / "district", days=1)
    good = json.loads(schema.read_text())
    good["buildings"] = {"Building_1": good["buildings"]["Building_1"]}
    for key in (key for key in keys_of(good) if key[0] != "observations" or "hour" in key):
        for value in (ABSENT, None, "text", [1], {"a": 1}):
            put(broken := copy.deepcopy(good), key, value)
            schema.write_text(json.dumps(broken))
            try:
                DistrictEnv(schema, "challenge-2023")
            except UserError as error:
                assert str(schema) in str(error), (key, value)
