"""A battery that a home already has is taken out of its meter's flows, or is asked for."""

import numpy as np
import pytest
from meter_tables import Flows, totals_of, write_table

from rlyard.system.errors import UserError
from rlyard.tasks.district.meters.assembly import metered_district
from rlyard.tasks.district.meters.config import MetersConfig
from rlyard.tasks.site.config import SiteConfig
from rlyard.tasks.site.preparing import site_task

HOME = Flows(days=14)
TAKEN = HOME.battery(capacity=6)
NET = HOME.net + TAKEN
GRID = HOME.grid(NET)
CHARGE, DISCHARGE = np.maximum(TAKEN, 0), np.maximum(-TAKEN, 0)
LEVEL = np.cumsum(0.95 * CHARGE - DISCHARGE / 0.95)
ASKS = "seem to include a battery's"


@pytest.mark.parametrize("seed", range(12))
def test_a_meter_is_refused_behind_a_battery_and_read_without_one(tmp_path, seed):
    rng = np.random.default_rng(seed)
    home = Flows(seed, days=14, minutes=(5, 15, 30, 60)[seed % 4])
    taken = home.battery(capacity=rng.choice([2, 5, 12]))
    hover = rng.uniform(0.01, 0.05, len(taken)) * rng.choice([-1, 1], len(taken)) * home.hours
    digits = rng.choice([3, 2, 1] if home.minutes >= 30 else [3, 2])

    def write(net):
        layouts = home.grid(net), {"Net (kWh)": net}, home.grid(net) | {"PV (kWh)": home.pv}
        return write_table(tmp_path / "home.csv", layouts[seed % 3], home.minutes, digits)

    with pytest.raises(UserError, match=ASKS):
        totals_of(write(home.net + taken + (seed > 5) * hover * (taken != 0)))
    assert totals_of(write(home.net))["import_kwh"] == pytest.approx(home.bought, rel=0.03)


def test_a_battery_is_found_in_a_few_weeks_of_a_year(tmp_path):
    home = Flows(days=365)
    net = home.net + home.battery(capacity=5) * (np.arange(len(home.net)) >= 24 * 330)
    with pytest.raises(UserError, match=r"days from 2024-1[12]"):
        totals_of(write_table(tmp_path / "home.csv", home.grid(net)))


@pytest.mark.parametrize(
    "columns",
    [
        HOME.grid(HOME.net * (abs(np.arange(len(NET)) - 150) > 70)),
        HOME.grid(np.where(HOME.pv > 0, HOME.net, 0.035 + HOME.load / 50)),
        HOME.grid(-HOME.pv),
        {"Import (kWh)": np.maximum(HOME.net, 0)},
    ],
    ids=["an outage", "a low base load", "no load", "no export is metered"],
)
def test_other_zeros_are_no_battery(tmp_path, columns):
    found = totals_of(write_table(tmp_path / "home.csv", columns))
    assert found["import_kwh"] == pytest.approx(columns["Import (kWh)"].sum(), abs=0.05)


@pytest.mark.parametrize(
    ("columns", "keys"),
    [
        (GRID, {"load": "Import", "pv": "Export"}),
        (GRID, {"ignore": ["Export"]}),
        (GRID, {"ignore": ["*"], "sizes": "keep", "negatives": "keep", "gaps": "zero"}),
        (GRID | {"Battery charge kWh": CHARGE}, {"ignore": ["Battery charge"]}),
        (GRID | {"Battery charge kWh": 0 * NET, "Battery discharge kWh": 0 * NET}, {}),
        (GRID | {"Load (kWh)": HOME.load}, {}),
        (dict(zip(("Consumption kWh", "Production kWh"), GRID.values(), strict=True)), {}),
        ({"Consumption (kWh)": GRID["Import (kWh)"]}, {}),
        ({"Load (kWh)": HOME.load, "PV (kWh)": HOME.pv - TAKEN}, {"negatives": "keep"}),
        (HOME.grid(HOME.net) | {"Battery SoC (%)": LEVEL}, {"ignore": ["Battery SoC (%)"]}),
        (HOME.grid(HOME.net) | {"Battery level (kWh)": LEVEL}, {}),
        (HOME.grid(HOME.net), {"has_battery": True}),
    ],
)
def test_no_other_key_or_header_lets_a_battery_through(tmp_path, columns, keys):
    with pytest.raises(UserError, match=ASKS):
        totals_of(write_table(tmp_path / "home.csv", columns), **keys)


def test_a_site_and_a_district_stop_until_the_home_is_said_to_have_no_battery(tmp_path):
    path, battery = write_table(tmp_path / "home.csv", GRID), {"capacity": 5, "power": 2}
    site = {"data": str(path), "battery": battery, "import_price": 0.3}
    with pytest.raises(UserError, match=r"site\.meters\.charge"):
        site_task(SiteConfig.parse(site, ""))
    with pytest.raises(UserError, match=r"district\.meters\.buildings\.home\.has_battery"):
        metered_district([path], MetersConfig.parse({"battery": battery}, ""))
    for keys in ({"has_battery": False}, {"buildings": {"home": {"has_battery": False}}}):
        period = site_task(SiteConfig.parse(site | {"meters": keys}, "")).period
        np.testing.assert_allclose((period.load - period.pv)[:, 0], NET, atol=1e-5)


@pytest.mark.parametrize(
    ("columns", "keys"),
    [
        ({"Battery charge (kWh)": CHARGE, "Battery discharge (kWh)": DISCHARGE}, {}),
        ({"Energy to battery (kWh)": CHARGE, "Energy from battery (kWh)": -DISCHARGE}, {}),
        ({"Batterieladung kWh": CHARGE, "Batterieentladung kWh": DISCHARGE, "SoC": LEVEL}, {}),
        ({"Carica kWh": CHARGE, "Scarica kWh": DISCHARGE}, {}),
        ({"Battery (W)": 1000 * TAKEN, "Battery charge (kWh)": LEVEL}, {}),
        ({"From Powerwall (kWh)": -TAKEN}, {}),
        ({"Sisään kWh": CHARGE, "Ulos kWh": DISCHARGE}, {"charge": "Sisään", "discharge": "Ulos"}),
        ({"X kWh": -TAKEN}, {"battery_net": "X", "battery_positive": "discharge"}),
    ],
)
@pytest.mark.parametrize("has_own_file", [False, True])
def test_a_batterys_flows_are_taken_out(tmp_path, columns, keys, has_own_file):
    files = {"home.csv": GRID, "inverter.csv": columns}
    files = files if has_own_file else {"home.csv": GRID | columns}
    found = totals_of(*(write_table(tmp_path / name, own) for name, own in files.items()), **keys)
    assert found == pytest.approx(HOME.totals | {"load_kwh": None, "pv_kwh": None}, abs=0.01)


def test_the_load_is_worked_out_without_the_battery(tmp_path):
    home = write_table(tmp_path / "home.csv", GRID | {"PV (kWh)": HOME.pv})
    battery = write_table(tmp_path / "battery_power.csv", {"Power (kW)": -TAKEN})
    assert totals_of(home, battery) == pytest.approx(HOME.totals, abs=0.01)


def test_each_building_loses_its_own_battery(tmp_path):
    columns = {f"Flat 1 {key}": own for key, own in (GRID | {"battery kWh": TAKEN}).items()}
    columns |= {f"Flat 2 {key}": own for key, own in HOME.grid(HOME.net).items()}
    found = totals_of(write_table(tmp_path / "flats.csv", columns))
    assert (found["buildings"], found["import_kwh"]) == pytest.approx((2, 2 * HOME.bought))


@pytest.mark.parametrize(
    ("columns", "keys", "message"),
    [
        ({"Battery kWh": TAKEN}, {"battery_positive": "discharge"}, "battery_positive to charge"),
        ({"Battery out kWh": CHARGE, "Battery in kWh": DISCHARGE}, {}, "Swap them"),
        ({"Battery level kWh": LEVEL}, {"battery_net": "Battery level"}, "not a flow"),
        ({"Battery W": TAKEN}, {}, "Correct their unit"),
        ({"Battery kWh": TAKEN * (np.arange(len(NET)) >= 24 * 7)}, {}, "shows no flows on days"),
        ({"Grid to battery kWh": 0 * NET, "Battery to grid kWh": DISCHARGE / 9}, {}, ASKS),
    ],
)
def test_flows_that_cannot_be_the_batterys_are_refused(tmp_path, columns, keys, message):
    with pytest.raises(UserError, match=message):
        totals_of(write_table(tmp_path / "home.csv", GRID | columns), **keys)


def test_a_sign_that_the_data_does_not_show_is_asked_for(tmp_path):
    taken = np.resize(0.05 * np.repeat([1, -1], 12), len(NET))
    path = write_table(tmp_path / "home.csv", HOME.grid(HOME.net + taken) | {"Battery kWh": taken})
    with pytest.raises(UserError, match="battery_positive to charge or discharge"):
        totals_of(path)
    assert totals_of(path, battery_positive="charge")["import_kwh"] == pytest.approx(HOME.bought)
