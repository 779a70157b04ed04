"""A district assembled from meter exports, tariffs, weather and batteries."""

import pytest
from metered import BATTERY, assert_holds, export, read, readings

from rlyard.agents.rules.simple import RandomActions
from rlyard.system.errors import UserError
from rlyard.tasks.district.config import DistrictConfig
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.preparing import prepare
from rlyard.tasks.district.referee import confirm
from rlyard.tasks.district.task import DistrictTask
from rlyard.tasks.rollout import play

CLEAN = readings()


@pytest.fixture
def file(tmp_path):
    return tmp_path / "home.csv"


def test_buildings_may_come_as_files_columns_or_rows(tmp_path, file):
    own = {"Flat 2": readings(seed=2), "Flat 10": readings(seed=10)}
    wide = [(*b, *a[1:]) for a, b in zip(*own.values(), strict=True)]
    long = sorted((time, name, *values) for name in own for time, *values in own[name])
    mapping = {"Flat 2": {"load": "c", "pv": "d"}, "Flat 10": {"load": "a", "pv": "b"}}
    for district in (
        read(*(export(tmp_path / f"{name}.csv", rows) for name, rows in own.items())),
        read(export(file, wide, "time,Flat 10 load,PV flat 10,Flat_2_load_kWh,flat 2 solar")),
        read(export(file, long, "time,building,load,pv")),
        read(export(file, wide, "time,a,b,c,d"), buildings=mapping),
    ):
        assert list(district.buildings) == list(own)
        for building, rows in enumerate(own.values()):
            assert_holds(district, rows, building)


def test_tariff_carbon_weather_and_batteries_come_from_params_or_files(tmp_path, file):
    export(file, CLEAN)
    longer = readings(16, 30, start="2024-03-19")
    side = [(time, 100 + time.hour, 200 + time.minute, 50) for time, *_ in longer]
    export(other := tmp_path / "grid.csv", side, "time,Price (EUR/MWh),gCO2eq/kWh carbon,Temp °F")
    (sizes := tmp_path / "sizes.csv").write_text("Power (W);Building;Capacity kWh\n2500;HOME;7,5\n")
    files = dict.fromkeys(("tariff", "carbon", "weather"), str(other))
    env = DistrictEnv(read(file, batteries=str(sizes), **files))
    assert env.scorer.price[:3, 0] == pytest.approx([0.1, 0.101, 0.102])
    assert env.scorer.carbon[0, 0] == pytest.approx(0.215)
    seen = dict(zip(env.context.observation_names, env.reset()[0], strict=True))
    assert seen["outdoor_dry_bulb_temperature"] == 10 and not [n for n in seen if "predict" in n]
    assert (env.context.buildings[0].battery_capacity, env.context.buildings[0].battery_power) == (
        7.5,
        2.5,
    )

    tariff = {"weekday": {"07:00": 0.3, "22:00": 0.1}, "weekend": 0.2}
    price = read(file, tariff=tariff).series("electricity_pricing")[:, 0]
    assert price[[0, 6, 7, 21, 22, 3 * 24 + 7]].tolist() == [0.1, 0.1, 0.3, 0.3, 0.1, 0.2]
    export(other, side[650:], "time,price (EUR/MWh),carbon,temp")
    with pytest.raises(UserError, match=r"grid.csv, .* covers 2024-04-01 .* less than two days"):
        read(file, tariff=str(other))
    with pytest.raises(UserError, match=r"column 'carbon', row 2: it can't be 200 kg"):
        read(file, carbon=str(other))


@pytest.mark.parametrize("rules", ["challenge-2022", "citylearn-3"])
def test_one_home_is_split_by_time_and_the_real_citylearn_agrees(tmp_path, file, caplog, rules):
    meters = {"battery": BATTERY, "tariff": {7: 0.3, 22: 0.1}}
    config = DistrictConfig(data=str(export(file, CLEAN)), meters=meters, rules=rules)
    sizes = prepare(config, tmp_path / "task")
    assert [size["rows"] for size in sizes.values()] == [8 * 24, 3 * 24, 3 * 24]
    assert "the score leaves out emission" in caplog.text
    task = DistrictTask.load(tmp_path / "task")
    with task.make_env("test") as env, task.make_env("test", engine="citylearn") as real:
        assert_holds(env.district, CLEAN[-3 * 24 :])
        assert "month" not in env.context.observation_names  # Train has no April.
        outcome = play(env, RandomActions())
        assert outcome.results[0]["emission"] is None
        assert confirm("random", env, outcome.actions, real) > 1
