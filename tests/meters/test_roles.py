"""Which columns are read as what, and that none is misread in silence."""

import json
import re

import numpy as np
import pytest
from meter_layouts import Home, import_and_export, write
from ruamel.yaml import YAML
from typer.testing import CliRunner

from rlyard.cli import app
from rlyard.system.errors import UserError
from rlyard.tasks.district.meters.assembly import metered_district
from rlyard.tasks.district.meters.config import MetersConfig
from rlyard.tasks.site.config import SiteConfig
from rlyard.tasks.site.preparing import site_task

HOME = Home(days=6)
LOAD, PV, BOUGHT, SOLD = (each / 1000 for each in (HOME.load, HOME.pv, HOME.bought, HOME.sold))
DAY, NIGHT, HEATER = LOAD * HOME.is_day, LOAD * ~HOME.is_day, LOAD[::-1] / 2
WHOLE = {"import_kwh": BOUGHT, "export_kwh": SOLD, "load_kwh": LOAD, "pv_kwh": PV}
GRID = WHOLE | {"load_kwh": None, "pv_kwh": None}
LOAD_ALONE = {"import_kwh": LOAD, "export_kwh": 0, "load_kwh": LOAD, "pv_kwh": 0}
BATTERY = {"capacity": 6, "power": 3}


def table(path, columns, times=HOME.starts):
    cells = np.round(list(columns.values()), 6).T
    rows = (",".join([f"{t:%F %R}", *map(str, own)]) for t, own in zip(times, cells, strict=False))
    path.write_text("\n".join([",".join(["time", *columns]), *rows]))
    return path


def command(*arguments, settings=()):
    options = [part for setting in settings for part in ("-S", setting)]
    arguments = ["data", "meters", *map(str, arguments), *options]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def assert_totals(paths, expected, *settings, buildings=1):
    totals = {key: None if own is None else np.sum(own) for key, own in expected.items()}
    found = json.loads(command(*paths, "--json", settings=settings))
    assert found == pytest.approx({"buildings": buildings, "hours": 144} | totals, abs=1e-3)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"Énergie produite (kWh)": PV, "Énergie consommée (kWh)": LOAD}, WHOLE),
        ({"Import kWh": BOUGHT, "Export kWh": SOLD, "Solar kWh": PV}, WHOLE),
        ({"Import kWh": BOUGHT, "Export kWh": -SOLD, "Home usage kWh": LOAD}, WHOLE),
        ({"Net (kWh)": LOAD - PV, "PV1 (kWh)": PV / 2, "PV2 (kWh)": PV / 2}, WHOLE),
        ({"load kWh": LOAD, "pv kWh": PV, "From grid": BOUGHT * 1e9, "Battery kWh": HEATER}, WHOLE),
        ({"Consumption (kWh)": BOUGHT, "Feed-in (kWh)": SOLD}, GRID),
        ({"Consumption (kWh)": BOUGHT, "Production (kWh)": -SOLD}, GRID),
        ({"A+ kWh": BOUGHT, "A- kWh": SOLD, "Quality A+": HOME.is_day, "A- flag": PV > 0}, GRID),
        ({"Import kWh": BOUGHT, "Export kWh": SOLD, "EV charging kWh": HEATER}, GRID),
        ({"1.8.0 kWh": BOUGHT, "2.8.0 kWh": SOLD, "3.8.0": LOAD, "P+ (kW)": 2 * BOUGHT}, GRID),
        ({"Meter 1 kWh": BOUGHT, "Meter 1 Returned kWh": SOLD}, GRID),
        ({"Day rate (kWh)": DAY, "Night rate (kWh)": NIGHT}, LOAD_ALONE),
        ({"Economy usage kWh": NIGHT, "Standard usage kWh": DAY}, LOAD_ALONE),
        ({"Usage kWh": LOAD, "Peak usage kWh": DAY, "Export kWh": 0 * PV}, LOAD_ALONE),
        ({f"L{phase} consumption kWh": LOAD / 3 for phase in "123"}, LOAD_ALONE),
        ({"load kWh": LOAD, "Wind speed": HEATER, "Gas (kWh)": HEATER, "kVArh": PV}, LOAD_ALONE),
    ],
)
def test_headers_and_numbers_say_what_each_column_is(tmp_path, columns, expected):
    assert_totals([table(tmp_path / "home.csv", columns)], expected)


@pytest.mark.parametrize(
    ("columns", "given", "message", "cure", "expected"),
    [
        (
            {"load kWh": LOAD, "Aurinko": PV},
            [],
            "'Aurinko' may hold",
            ["pv=Aurinko", "unit=kWh"],
            WHOLE,
        ),
        (
            {"Tasa kWh": LOAD, "Aurinko kWh": PV},
            ["buildings.home.load=Tasa"],
            "'Aurinko kWh' may hold",
            ["buildings.home.pv=Aurinko"],
            WHOLE,
        ),
        (
            {"Meter: a #1 kWh": DAY, "Meter: b kWh": NIGHT},
            ["load=Meter: a #1 kWh"],
            "'Meter: b kWh' may hold",
            ["load=['Meter: a #1 kWh', 'Meter: b kWh']"],
            LOAD_ALONE,
        ),
        ({"load kWh": LOAD, "Sauna kWh": HEATER}, [], "Sauna", ["ignore=Sauna"], LOAD_ALONE),
        ({"load kWh": LOAD, "Sauna kWh": HEATER}, [], "Sauna", ["ignore=*"], LOAD_ALONE),
        (
            {"load kWh": LOAD, "export kWh": SOLD, "Aurinko kWh": PV},
            [],
            "PV is missing",
            ["pv=Aurinko"],
            WHOLE,
        ),
        (
            {"import kWh": BOUGHT, "export kWh": SOLD, "PV east kWh": PV / 3},
            [],
            "only a part of the PV",
            ["ignore=PV east"],
            GRID,
        ),
        (
            {"Flat 1 load kWh": LOAD / 4, "Flat 2 load kWh": LOAD * 3 / 4, "PV kWh": PV},
            [],
            "behind one meter",
            ["load=['Flat 1 load', 'Flat 2 load']"],
            WHOLE,
        ),
        (
            {"load kWh": LOAD * 1000, "pv kWh": PV * 100},  # This PV is plausible in either unit.
            [],
            "kW on average",
            ["unit=Wh"],
            {"load_kwh": LOAD, "pv_kwh": PV / 10}
            | {"import_kwh": np.maximum(LOAD - PV / 10, 0)}
            | {"export_kwh": np.maximum(PV / 10 - LOAD, 0)},
        ),
        ({"import kWh": LOAD, "pv kWh": PV}, [], "no load and no export", ["load=import"], WHOLE),
        ({"Grid kWh": PV - LOAD}, [], "negative at night", ["positive=export"], GRID),
        ({"Usage kWh": LOAD - PV}, [], "negative load", ["net=Usage"], GRID),
        ({"load kWh": LOAD * 1000}, [], "kW on average", ["unit=Wh"], LOAD_ALONE),
        ({"load Wh": LOAD}, [], "never above", ["unit=kWh"], LOAD_ALONE),
        (
            {"load kWh": LOAD * 1000},
            [],
            "implausible",
            ["sizes=keep"],
            {key: own * 1000 for key, own in LOAD_ALONE.items()},
        ),
        (
            {"import kWh": BOUGHT, "export kWh": SOLD, "Toy battery kWh": HEATER},
            [],
            "include a battery's",
            ["has_battery=false"],
            GRID,
        ),
        (
            {"Delivered kWh": SOLD, "Received kWh": BOUGHT},
            [],
            "runs only by day",
            ["export=Delivered", "import=Received"],
            GRID,
        ),
        (
            {"Usage kWh": LOAD, "Usage kWh ": HEATER},
            [],
            r"'Usage kWh \(1\)', 'Usage kWh \(2\)' may each be",
            ["load=Usage kWh (1)", "ignore=Usage kWh (2)"],
            LOAD_ALONE,
        ),
    ],
)
def test_a_refusal_shows_the_columns_and_the_keys_that_settle_it(
    tmp_path, columns, given, message, cure, expected
):
    path = table(tmp_path / "home.csv", columns)
    with pytest.raises(UserError, match=message) as refusal:
        command(path, settings=given)
    assert all(header.strip() in str(refusal.value).split("Found:")[1] for header in columns)
    assert re.search(rf"\.{cure[0].split('=')[0].split('.')[-1]}\b", str(refusal.value))
    assert_totals([path], expected, *given, *cure)


@pytest.mark.parametrize(
    ("header", "names", "cure"),
    [
        ("Meter", ("Import", "Export"), []),
        ("Channel", ("E1", "B1"), []),
        ("Register", ("Import", "X7"), ["export=X7"]),
        ("Kanava", ("K", "M"), ["register_column=Kanava", "import=K", "export=M"]),
    ],
)
def test_rows_for_each_direction_are_one_building(tmp_path, header, names, cure):
    rows = (f"{r[0]:%F %R},{name},{r[2 + i]}" for r in HOME.rows() for i, name in enumerate(names))
    (path := tmp_path / "home.csv").write_text("\n".join([f"time,{header},Usage kWh", *rows]))
    if cure:
        with pytest.raises(UserError, match=rf"\.{cure[0].split('=')[0]}"):
            command(path)
    assert_totals([path], GRID, *cure)


def test_an_export_may_come_in_a_file_of_its_own(tmp_path):
    files = [
        table(tmp_path / f"{n}.csv", {"Consumption (kWh)": v})
        for n, v in (("a", BOUGHT), ("b", SOLD))
    ]
    with pytest.raises(UserError, match="runs only by day"):
        command(*files)
    assert_totals(files, GRID, "export=b.csv")


def test_several_grid_meters_are_several_buildings(tmp_path):
    columns = {
        f"Flat {n} {way} kWh": v for n in "12" for way, v in (("import", BOUGHT), ("export", SOLD))
    }
    doubled = {"import_kwh": 2 * BOUGHT, "export_kwh": 2 * SOLD}
    assert_totals([table(tmp_path / "flats.csv", columns)], GRID | doubled, buildings=2)


PRICE = 0.06 + np.arange(len(LOAD)) % 48 / 1000


@pytest.mark.parametrize(
    ("quantity", "columns", "cure"),
    [
        ("tariff", {"Spot (EUR/MWh)": PRICE * 1000, "Volume MWh": LOAD}, []),
        ("tariff", {"price": PRICE * 100}, ["unit=ct/kWh"]),
        ("tariff", {"price (EUR/MWh)": PRICE}, ["unit=EUR/kWh"]),
        (
            "tariff",
            {"Belgien [€/MWh] Original": PRICE * 1e3, "Polen [€/MWh]": LOAD},
            ["column=Belgien"],
        ),
        ("carbon", {"carbon": PRICE * 1000}, ["unit=g/kWh"]),
        (
            "carbon",
            {"gCO₂eq/kWh (direct)": PRICE * 1e3, "gCO₂eq/kWh (LCA)": LOAD},
            ["column=direct"],
        ),
    ],
)
def test_a_price_or_carbon_file_takes_a_column_and_a_unit(tmp_path, quantity, columns, cure):
    path = table(tmp_path / "side.csv", columns)
    if cure:
        with pytest.raises(UserError, match=rf"Set {quantity}\.{cure[0].split('=')[0]}"):
            command(path, "--as", quantity)
    found = json.loads(command(path, "--as", quantity, "--json", settings=cure))
    assert found == pytest.approx({"hours": 144, "mean": PRICE.mean()})
    home = table(tmp_path / "home.csv", {"load kWh": LOAD})
    (source,) = pasted(path, "--as", quantity, settings=cure).values()
    config = MetersConfig.parse({"battery": BATTERY, quantity: source}, "params")
    name = "electricity_pricing" if quantity == "tariff" else "carbon_intensity"
    assert metered_district([home], config)[0].series(name).mean() == pytest.approx(PRICE.mean())


def pasted(*arguments, settings=()):
    return YAML().load(command(*arguments, settings=settings).rpartition("\n\n")[2])["site"]


def test_the_printed_block_reads_the_same_in_a_site_and_prices_cut_it_to_the_overlap(
    tmp_path, caplog
):
    home = table(tmp_path / "home.csv", {"a: 1": BOUGHT, "b": SOLD})
    block = pasted(home, settings=["import=a: 1", "site.meters.export=b", "unit=kWh"])
    prices = table(tmp_path / "prices.csv", {"day-ahead price": PRICE[48:-48]}, HOME.starts[48:])
    task = site_task(
        SiteConfig.parse({**block, "battery": BATTERY, "import_price": str(prices)}, "")
    )
    np.testing.assert_allclose((task.period.load - task.period.pv)[:, 0], 2 * (LOAD - PV)[48:-48])
    assert "Only the overlap is used, without 48 metered hours" in caplog.text
    assert task.site.homes[0].at_the_grid


def test_a_grid_meter_has_no_pv_to_scale(tmp_path):
    values = {"data": str(write(tmp_path, import_and_export, HOME)), "pv_scale": 2}
    with pytest.raises(UserError, match="needs the PV"):
        site_task(SiteConfig(**values, battery=BATTERY, import_price=0.3))


def test_a_phase_that_equals_the_other_two_is_not_their_total(tmp_path):
    phases = {f"load L{n} (kWh)": share * LOAD for n, share in enumerate((0.5, 0.3, 0.2), 1)}
    assert_totals([table(tmp_path / "home.csv", phases)], LOAD_ALONE)


@pytest.mark.parametrize(
    ("header", "options", "published"),
    [
        ("price (EUR/kWh)", ["-S", "published=never"], "never"),
        ("price (EUR/kWh)", ["-S", "published=14:00"], "14:00"),
        ("day-ahead price (EUR/kWh)", [], "13:00"),
    ],
)
def test_the_printed_block_of_a_tariff_runs(tmp_path, header, options, published):
    table(home := tmp_path / "home.csv", {"load (kWh)": LOAD})
    table(prices := tmp_path / "prices.csv", {header: 0.1 + LOAD})
    printed = command(prices, "--as", "tariff", *options)
    block = YAML(typ="safe").load(printed[printed.rindex("\nsite:") :])["site"]
    task = site_task(SiteConfig.parse(block | {"data": str(home), "battery": BATTERY}, "params"))
    assert task.site.import_price.published == published
