"""Empty columns, misleading headers and flows both ways give the true totals, or a question."""

import numpy as np
import pandas as pd
import pytest
from meter_tables import Flows, totals_of, write_table

from rlyard.readers.meters.exports import read_exports
from rlyard.system.errors import UserError
from rlyard.tasks.site.config import Meters

HOME, FINE = Flows(), Flows(minutes=5)
GRID, OWN = HOME.grid(HOME.net), {"Load (kWh)": HOME.load, "PV (kWh)": HOME.pv}
AT_THE_GRID = {"load_kwh": None, "pv_kwh": None}


def hourly(values):
    return values.reshape(-1, 12).sum(axis=1)


BOTH_WAYS = {header: hourly(own) for header, own in FINE.grid(FINE.net).items()}
HOURLY_OWN = {"Load (kWh)": hourly(FINE.load), "PV (kWh)": hourly(FINE.pv)}


@pytest.mark.parametrize("blank", ["", "unavailable"])
@pytest.mark.parametrize(
    ("columns", "header"),
    [
        ({"Load (kWh)": HOME.load}, "PV (kWh)"),
        ({"Import (kWh)": HOME.load}, "Export (kWh)"),
        ({"Load (kWh)": HOME.load, "PV1 (kWh)": 0 * HOME.pv}, "PV2 (kWh)"),
        ({"Flat 1 load (kWh)": HOME.load}, "Flat 2 load (kWh)"),
    ],
)
def test_an_empty_column_is_a_gap(tmp_path, columns, header, blank):
    path = write_table(tmp_path / "home.csv", columns | {header: blank})
    for keys in ({}, {"gaps": "day_before"}, {"ignore": "*"}, {"pv": header}):
        with pytest.raises(UserError, match=r"holds no reading at all.*\.ignore"):
            totals_of(path, **keys)
    for keys in ({"ignore": header}, {"gaps": "zero"}):
        found = totals_of(path, **keys)
        assert (found["import_kwh"], found["export_kwh"]) == pytest.approx((HOME.load.sum(), 0))


def test_a_pv_that_is_empty_in_every_days_file_is_a_gap(tmp_path):
    whole = write_table(tmp_path / "whole.csv", OWN | {"PV (kWh)": ""})
    header, *rows = whole.read_text().splitlines()
    files = [tmp_path / f"home_2024-01-0{day + 1}.csv" for day in range(HOME.days)]
    for day, path in enumerate(files):
        path.write_text("\n".join([header, *rows[24 * day : 24 * day + 24]]))
    with pytest.raises(UserError, match=r"'PV \(kWh\)' holds no reading"):
        totals_of(*files)
    assert totals_of(*files, ignore="PV")["import_kwh"] == pytest.approx(HOME.load.sum())


def test_an_empty_register_is_a_gap(tmp_path):
    times = pd.date_range("2024-01-01", periods=len(HOME.load), freq="h")
    rows = (
        f"{t},Import,{own}\n{t},Export,unavailable" for t, own in zip(times, HOME.load, strict=True)
    )
    (path := tmp_path / "home.csv").write_text("\n".join(["time,Register,Value (kWh)", *rows]))
    with pytest.raises(UserError, match="'Export' holds no reading"):
        totals_of(path)
    assert totals_of(path, ignore="Export")["import_kwh"] == pytest.approx(HOME.load.sum())


def test_an_empty_column_that_the_others_make_needless_stops_nothing(tmp_path):
    path = write_table(tmp_path / "home.csv", GRID | {"PV (kWh)": ""})
    assert totals_of(path, gaps="zero") == pytest.approx(HOME.totals | AT_THE_GRID)
    assert totals_of(write_table(path, OWN | {"Export (kWh)": ""})) == pytest.approx(HOME.totals)


def test_a_pv_that_starts_late_is_not_filled_with_zeros_as_from_the_day_before(tmp_path):
    late = np.where(np.arange(len(HOME.pv)) < 48, np.nan, HOME.pv)
    path = write_table(tmp_path / "home.csv", OWN | {"PV (kWh)": late})
    for keys in ({}, {"gaps": "day_before"}):
        with pytest.raises(UserError, match="delete the rows before 2024-01-03"):
            totals_of(path, **keys)


def test_a_status_in_an_unknown_language_can_be_ignored(tmp_path):
    codes = np.where(np.arange(len(HOME.net)) % 9, "", "1.5.300")
    columns = dict(zip(("A+ kWh", "A- kWh"), GRID.values(), strict=True))
    path = write_table(tmp_path / "home.csv", columns | {"Status odčitka A-": codes})
    assert totals_of(path) == pytest.approx(HOME.totals | AT_THE_GRID)
    with pytest.raises(UserError, match=r"ignore to \['Tila A-'\]"):
        totals_of(write_table(path, columns | {"Tila A-": codes}))
    assert totals_of(path, ignore="Tila A-") == pytest.approx(HOME.totals | AT_THE_GRID)


def test_a_production_that_may_be_an_export_is_asked_about(tmp_path):
    small = [hourly(own) for own in FINE.grid(FINE.load - FINE.pv / 4).values()]
    columns = dict(zip(("Consumption (kWh)", "Production (kWh)"), small, strict=True))
    path = write_table(tmp_path / "home.csv", columns)
    with pytest.raises(UserError, match="as at a grid meter"):
        totals_of(path)
    found = totals_of(path, **{"import": "Consumption", "export": "Production"})
    assert [found["import_kwh"], found["export_kwh"]] == pytest.approx(np.sum(small, axis=1))


def test_the_grids_flows_both_ways_are_kept_beside_the_load_and_pv(tmp_path):
    path = write_table(tmp_path / "home.csv", HOURLY_OWN | BOTH_WAYS)
    assert totals_of(path) == pytest.approx(FINE.totals)
    grid = read_exports([path], Meters()).meters["home"].grid
    np.testing.assert_allclose([each.values for each in grid], list(BOTH_WAYS.values()), atol=1e-6)
    assert np.minimum(*BOTH_WAYS.values()).sum() > 0.3


def test_longer_rows_of_the_grid_add_nothing_that_the_shorter_steps_explain(tmp_path):
    own = {"Load (kWh)": FINE.load, "PV (kWh)": FINE.pv}
    files = write_table(tmp_path / "a.csv", own, 5), write_table(tmp_path / "b.csv", BOTH_WAYS)
    keys = {"load": "Load", "pv": "PV", "import": "Import", "export": "Export"}
    (meter,) = read_exports(files, Meters.parse({"buildings": {"home": keys}}, "")).meters.values()
    expected = [12 * each for each in FINE.grid(FINE.net).values()]
    np.testing.assert_allclose([each.values for each in meter.grid], expected, atol=1e-4)


@pytest.mark.parametrize(
    "grid",
    [
        HOME.grid(HOME.net + HOME.battery(capacity=1)),
        GRID | {"Export (kWh)": np.where(HOME.pv > 2, np.nan, GRID["Export (kWh)"])},
        GRID | {"Import (kWh)": np.where(HOME.pv > 2, "error", GRID["Import (kWh)"])},
    ],
    ids=["behind a battery", "gaps", "faults"],
)
def test_a_grid_that_does_not_fit_leaves_the_load_and_pv_as_they_are(tmp_path, grid):
    assert totals_of(write_table(tmp_path / "home.csv", OWN | grid)) == pytest.approx(HOME.totals)
