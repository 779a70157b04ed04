"""One series, written in each layout, is read back."""

import contextlib
from datetime import timedelta

import meter_layouts as layouts
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from meter_layouts import LAYOUTS, Home, write

from rlyard.readers.meters.exports import read_exports
from rlyard.readers.meters.summary import summarise_meters
from rlyard.system.errors import UserError
from rlyard.tasks.site.config import Meters

each_layout = pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.__name__)
SEASONS = ("2024-03-29", "2024-10-25", "2024-05-13")  # Two have a change of the clocks.


def home_for(layout, **values):
    return Home(
        **values, zone="Australia/Brisbane" if layout is layouts.nem12 else "Europe/Brussels"
    )


def assert_reads_back(path, home, **hints):
    read = read_exports([path], Meters.parse({"timezone": home.zone} | hints, "params"))
    assert list(read.names.values()) == ["home"]
    for flow, energy in (("load", home.bought), ("pv", home.sold)):
        series = read.energy["home", flow].at_step(60 * home.minutes)
        assert series.starts.tolist() == [time.timestamp() for time in home.starts]
        assert (series.clock // 3600 % 24).tolist() == [time.hour for time in home.starts]
        np.testing.assert_allclose(series.values, home.kilowatts(energy), atol=1e-3)


@each_layout
@pytest.mark.parametrize("first_day", SEASONS)
@settings(max_examples=3)
@given(seed=st.integers(0, 999), minutes=st.sampled_from([30, 60, 15, 5]))
def test_a_layout_gives_back_the_import_and_export(tmp_path, layout, first_day, seed, minutes):
    home = home_for(layout, seed=seed, minutes=minutes, first_day=first_day)
    assert_reads_back(write(tmp_path, layout, home), home)


@each_layout
@given(
    edits=st.lists(
        st.tuples(st.floats(0, 1), st.integers(0, 40), st.text('0129:-+/.,;" \nTe<>N', max_size=9)),
        min_size=1,
        max_size=3,
    ),
    lenient=st.booleans(),
)
@settings(max_examples=15)
def test_any_damage_gives_finite_totals_or_a_user_error(tmp_path, layout, edits, lenient):
    path = write(tmp_path, layout, home_for(layout, minutes=60, first_day=SEASONS[1], days=3))
    text = path.read_text()
    for share, length, new in edits:
        place = int(share**2 * len(text))
        text = text[:place] + new + text[place + length :]
    path.write_text(text)
    hints = {"gaps": "day_before", "doubles": "first", "timezone": "Europe/Brussels"}
    with contextlib.suppress(UserError):
        figures = summarise_meters([path], Meters(**hints if lenient else {})).figures
        assert figures["import_kwh"] >= 0 and np.isfinite(figures["export_kwh"])


def test_xml_entities_are_never_expanded(tmp_path):
    (secret := tmp_path / "secret").write_text("7")
    path = write(tmp_path, layouts.green_button_xml, Home())
    text = path.read_text().replace("<e:value>", "<e:value>&a;", 1)
    for entity in ('"1"', f'SYSTEM "{secret.as_uri()}"'):
        path.write_text(text.replace("?>", f"?><!DOCTYPE feed [<!ENTITY a {entity}>]>", 1))
        with pytest.raises(UserError, match="has a DOCTYPE"):
            read_exports([path], Meters())


def test_nem12_s_missing_data_is_a_gap_and_each_connection_a_building(tmp_path):
    path = write(tmp_path, layouts.nem12, home := home_for(layouts.nem12))
    text = path.read_text()
    path.write_text(text.replace("900\n", "") + text.replace("6001234567", "6007654321"))
    assert summarise_meters([path], Meters()).figures["import_kwh"] == home.bought.sum() / 500
    path.write_text(text.replace("400,1,48,A", "400,20,21,N", 1))
    with pytest.raises(UserError, match=r"register 'E1', row 3: no value.*gaps"):
        read_exports([path], Meters())


def totals_file(path, totals, minutes=60):
    times = np.datetime64("2024-05-01T00:00") + minutes * np.arange(len(totals))
    lines = (f"{time},{total}" for time, total in zip(times, totals, strict=True) if total >= 0)
    path.write_text("\n".join(["time,Import (kWh)", *lines]))
    return path


@pytest.mark.parametrize(
    ("change", "hints", "expected"),
    [
        (lambda t: np.where(np.arange(97) < 50, t, t - t[49]), {}, 48),  # It restarts at zero.
        (lambda t: np.where(np.arange(97) == 50, 9e4, t), {}, 48),
        (lambda t: np.where(np.arange(97) == 50, t - 0.6, t), {}, 48),
        (lambda t: np.where(abs(np.arange(97) - 50) < 4, -1, t), {}, 48),  # Rows are missing.
        (lambda t: np.where(abs(np.arange(97) - 50) < 15, -1, t), {"gaps": "zero"}, 33),
        (
            lambda t: np.where(np.arange(97) < 50, t, t - 3000),
            {"gaps": "zero"},
            47.5,
        ),  # A new meter.
        (lambda t: np.minimum(t, 5005), {"cumulative": True}, 5),
    ],
)
def test_a_running_total_s_faults_add_no_energy(tmp_path, change, hints, expected):
    path = totals_file(tmp_path / "home.csv", change(5000 + np.arange(97) / 2))
    figures = summarise_meters([path], Meters(**hints)).figures
    assert (figures["hours"], figures["import_kwh"]) == (96, expected)
    if hints:
        with pytest.raises(UserError, match=f"site.meters.{next(iter(hints))}"):
            read_exports([path], Meters())


def test_a_power_holds_until_it_changes(tmp_path):
    home, rng = Home(), np.random.default_rng(0)
    times = np.sort(rng.integers(0, 4 * 86_400, 3000))
    times[[0, -1]] = 0, 4 * 86_400
    watts = rng.integers(-500, 2000, len(times))
    stamps = (home.starts[0] + timedelta(seconds=int(each)) for each in times)
    lines = (f"sensor.grid_power,{w},{t.isoformat()}" for w, t in zip(watts, stamps, strict=True))
    (path := tmp_path / "home.csv").write_text("\n".join(["entity_id,state,last_changed", *lines]))
    with pytest.raises(UserError, match=r"W or kW\. Set site\.meters\.unit"):
        read_exports([path], Meters())
    figures = summarise_meters([path], Meters(unit="W")).figures
    net = watts[:-1] @ np.diff(times) / 3.6e6
    assert figures["import_kwh"] - figures["export_kwh"] == pytest.approx(net)


@pytest.mark.parametrize("first_day", SEASONS[:2])
def test_hours_may_be_numbered_from_1_to_23_or_25(tmp_path, first_day):
    home, lines, hour = Home(minutes=60, first_day=first_day), [], 0
    for start, _, bought, sold, _ in home.rows():
        hour = hour + 1 if start.hour else 1
        lines.append(
            f"ES01;{start:%d/%m/%Y};{hour};{layouts.comma(bought)};{layouts.comma(sold)};R"
        )
    header = "CUPS;Fecha;Hora;Consumo_kWh;Energia_vertida_kWh;Metodo"
    (path := tmp_path / "home.csv").write_text("\n".join([header, *lines]))
    assert_reads_back(path, home)


def test_a_day_s_row_may_hold_zeros_for_the_hour_that_is_skipped(tmp_path):
    home = Home(minutes=60, first_day=SEASONS[0])
    cells = {(t.date(), t.hour): (b, s) for t, _, b, s, _ in home.rows()}
    lines = ["Customer,Category,date," + ",".join(f"{h % 24}:00" for h in range(1, 25)) + ",Total"]
    for day in sorted({day for day, _ in cells}):
        for flow, code in enumerate(("GC", "GG")):
            values = [cells.get((day, hour), (0, 0))[flow] for hour in range(24)]
            lines.append(
                f"home,{code},{day:%d-%b-%y},{','.join(map(str, values))},{sum(values):.3f}"
            )
    (path := tmp_path / "all.csv").write_text("\n".join(lines))
    with pytest.raises(UserError, match="no header among 'GC', 'GG'"):
        read_exports([path], Meters(timezone=home.zone))
    assert_reads_back(path, home, **{"import": "GC", "export": "GG"})
