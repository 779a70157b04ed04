"""Meter exports, as people save them."""

import contextlib
from datetime import UTC, timedelta

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from metered import COLUMNS, assert_holds, export, read, readings

from rlyard.system.errors import UserError
from rlyard.tasks.district.env import DistrictEnv

CLEAN, QUARTERS = readings(), readings(minutes=15)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "home.csv"


@pytest.mark.parametrize("minutes", [15, 30, 60])
@pytest.mark.parametrize("unit", ["kWh", "kW", "Wh", "W"])
def test_any_step_and_unit_gives_the_same_hours(file, minutes, unit):
    factor = (1 if "k" in unit else 1000) * (1 if "h" in unit else 60 / minutes)
    rows = [(t, load * factor, pv * factor) for t, load, pv in readings(minutes=minutes)]
    assert_holds(read(export(file, rows, f"Time,Consumption [{unit}],Solar [{unit}]")), CLEAN)
    assert_holds(read(export(file, rows, "time,load,pv"), unit=unit), CLEAN)


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S.000Z", "%Y/%m/%d %H:%M:%S%z", "%Y%m%d%H%M"),
        *("%d.%m.%Y %H:%M", "%d/%m/%y %H:%M", "%-m/%-d/%Y %-I:%M %p", "%y-%m-%d %H:%M"),
        *("%d-%b-%Y %H:%M", '"%a, %B %-d, %Y %I:%M:%S %p"', "%d %B %Y %H:%M UTC"),
    ],
)
def test_dates_may_be_spelt_in_any_way(file, form):
    assert_holds(read(export(file, QUARTERS, form=form)), CLEAN)


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n").upper(),
        lambda text: "Energy usage, by date\n\nMeter 7\n" + text + "Total,1,2\n",
        lambda text: "\n".join(",".join(line.split(",")[::-1]) for line in text.splitlines()),
        lambda text: "\n".join([text.splitlines()[0], *text.splitlines()[:0:-1]]),
        lambda text: text.replace(" (kWh)", "").replace("\n", "\n,kWh,kWh\n", 1),
        lambda text: (
            text.replace("timestamp", "Date,Time")
            .replace(" 0", ",0")
            .replace(" 1", ",1")
            .replace(" 2", ",2")
        ),
        lambda text: text.replace(" 00:00", ""),
    ],
    ids=["semicolons", "windows", "title", "columns", "newest first", "units", "apart", "midnight"],
)
def test_a_file_as_people_save_it_gives_the_clean_result(file, edit):
    assert_holds(read(export(file, QUARTERS, edit=edit)), CLEAN)


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%dT%H", "%Y-%m-%d %H", "%Y-%m-%d %-H", "%Y%m%dT%H", "%Y%m%d%H", "%d.%m.%Y %H"),
        *("%Y-%m-%dT%H+01", "%Y-%m-%d %H -0530", "%Y%m%dT%H%M+01", "%Y-%m-%dT%H\u221205"),
        *("%G-W%V-%uT%H", "%Y-%jT%H:%M", "%Y-%m-%dT%H.0", "\u200e%d/%m/\u200e%Y\u202f%H:%M"),
    ],
)
def test_a_time_may_stop_at_the_hour_and_have_a_short_offset(file, form):
    assert_holds(read(export(file, CLEAN, form=form)), CLEAN)
    assert_holds(read(export(file, CLEAN, "time,load,pv", form=form)), CLEAN)


def test_a_short_offset_puts_prices_in_their_hours(file, tmp_path):
    export(file, CLEAN, form="%Y-%m-%dT%H+01")
    rows = [(time - timedelta(hours=1), time.hour / 100) for time, *_ in CLEAN]
    prices = export(tmp_path / "prices.csv", rows, "time,price", form="%Y-%m-%dT%HZ")
    found = read(file, tariff=str(prices)).series("electricity_pricing")[:24, 0]
    np.testing.assert_allclose(found, np.arange(24) / 100)


def test_fractions_of_an_hour_are_read_and_ranges_of_hours_are_no_offsets(file):
    def in_fractions(text):
        for minutes, fraction in (("00", "0"), ("15", "25"), ("30", "5"), ("45", "75")):
            text = text.replace(f":{minutes},", f".{fraction},")
        return text

    assert_holds(read(export(file, QUARTERS, form="%Y-%m-%dT%H:%M", edit=in_fractions)), CLEAN)
    rows = [f"{time:%Y-%m-%d %H}-{time.hour + 1:02},{load}" for time, load, _ in CLEAN]
    file.write_text("\n".join(["time,load", *rows]))
    assert_holds(read(file), [(time, load, 0) for time, load, _ in CLEAN])


@pytest.mark.parametrize(
    "spelling",
    ["Flat\u00a0one", "Flat  one", "\ufeffFlat\u2009one", "Fl\u00adat one\u200b", "FLAT ONE"],
)
def test_odd_white_space_in_a_name_makes_no_second_building(file, spelling):
    rows = [(t, spelling if i == 30 else "Flat one", *rest) for i, (t, *rest) in enumerate(CLEAN)]
    district = read(export(file, rows, "time,building,load,pv"))
    assert list(district.buildings) == ["Flat one"]
    assert_holds(district, CLEAN)


def test_a_mistyped_building_is_pointed_at(file):
    rows = [(t, "Falt" if i == 30 else "Flat", *rest) for i, (t, *rest) in enumerate(CLEAN)]
    with pytest.raises(UserError, match="row 32: the building 'Falt' has too few rows"):
        read(export(file, rows, "time,building,load,pv"))


@pytest.mark.parametrize("label", ["Totale", "Average per day", "合計", "All", ""])
def test_a_total_under_any_label_is_left_out(file, label):
    load, pv = (sum(row[column] for row in CLEAN) for column in (1, 2))
    export(file, CLEAN, edit=lambda text: f"{text}{label},{load:.1f},{pv:.1f}\n")
    assert_holds(read(file), CLEAN)


def test_readings_that_resemble_a_total_are_not_left_out(file):
    rows = [f"Max,{time:%Y-%m-%d %H},{load},{pv}" for time, load, pv in CLEAN]
    file.write_text("\n".join(["building,time,load,pv", *rows]))
    assert_holds(read(file), CLEAN)
    with pytest.raises(UserError, match=f"row {len(CLEAN) + 2}: '' is not a date"):
        read(export(file, CLEAN, edit=lambda text: f"{text},0.5,0\n"))


def test_a_workbook_s_dates_and_numbers_are_read(tmp_path):
    book, file = openpyxl.Workbook(), tmp_path / "home.xlsx"
    book.active.append(["Notes on the load"])
    for name, factor in (("2023", 2), ("2024", 1)):
        sheet = book.create_sheet(name)
        for row in (["Export"], [], ["Date", "Time", "Load kWh", "PV kWh"]):
            sheet.append(row)
        for time, load, pv in CLEAN:
            sheet.append([time.date(), time.time(), load * factor, pv])
    book.save(file)
    with pytest.raises(UserError, match=r"2 sheets .* district\.meters\.sheet"):
        read(file)
    assert_holds(read(file, sheet="2024"), CLEAN)
    file.write_bytes(file.read_bytes()[:900])
    with pytest.raises(UserError, match="not a readable xlsx"):
        read(file)


def test_unix_time_and_a_spreadsheet_s_day_numbers(file):
    for number in (lambda t: f"{t:.0f}", lambda t: f"{t:.0f}000", lambda t: t / 86400 + 25569):
        lines = [f"{number(time.timestamp())},{load},{pv}" for time, load, pv in CLEAN]
        file.write_text("\n".join(["timestamp,load,pv", *lines]))
        assert_holds(read(file), CLEAN)


@pytest.mark.parametrize("minutes", [15, 60])
@pytest.mark.parametrize(
    ("zone", "start", "fault"),
    [
        (
            "Europe/Berlin",
            "2024-03-20",
            "60 minutes are missing before this, from 2024-03-31 02:00",
        ),
        ("America/New_York", "2024-10-25", r"row \d+ has this time too"),
    ],
)
def test_clock_changes_need_a_timezone_or_offsets(file, minutes, zone, start, fault):
    rows, hourly = (readings(14, step, start, zone) for step in (minutes, 60))
    with pytest.raises(
        UserError, match=rf"home.csv, column 'timestamp', row \d+: {fault}.*timezone"
    ):
        read(export(file, rows))
    assert_holds(read(file, timezone=zone), hourly)
    assert_holds(read(export(file, rows[::-1]), timezone=zone), hourly)
    assert_holds(read(export(file, rows, form="%Y-%m-%dT%H:%M%z")), hourly)
    in_utc = [(time.astimezone(UTC), *values) for time, *values in rows]
    assert_holds(read(export(file, in_utc, form="%Y-%m-%dT%H:%MZ"), timezone=zone), hourly)
    with pytest.raises(UserError, match=r"in UTC, but .*tariff goes by the local clock"):
        read(file, tariff={7: 0.3, 22: 0.1})
    step = timedelta(minutes=minutes)
    by_new_clock = [((t + step).astimezone(rows[0][0].tzinfo), *v) for t, *v in in_utc]
    for ends in (by_new_clock, [(time + step, *values) for time, *values in rows]):
        assert_holds(read(export(file, ends), timezone=zone, stamps="end"), hourly)


def test_hours_follow_a_clock_that_is_half_an_hour_off_utc(file):
    rows, hourly = (readings(3, step, zone="Asia/Kolkata") for step in (15, 60))
    assert_holds(read(export(file, rows[1:], form="%Y-%m-%d %H:%M%z")), hourly[1:])


def changed(row, column, value):
    rows = [list(each) for each in QUARTERS]
    rows[row][column] = value
    return rows


ENDS = [(time + timedelta(minutes=15), *values) for time, *values in QUARTERS]


@pytest.mark.parametrize(
    ("rows", "options", "message", "cure"),
    [
        (
            QUARTERS[:200] + QUARTERS[202:],
            {},
            "'timestamp', row 202: 30 minutes .*gaps",
            {"gaps": "zero"},
        ),
        (changed(200, 1, "NaN"), {}, r"'load \(kWh\)', row 202: no value.*gaps", {"gaps": "zero"}),
        (
            QUARTERS[:9] + QUARTERS[8:],
            {},
            "row 11: row 10 has this time too.*doubles",
            {"doubles": "last"},
        ),
        (
            changed(5, 2, -0.01),
            {},
            "row 7: .* negative pv of 0.01.*negatives",
            {"negatives": "keep"},
        ),
        (QUARTERS, {"header": "time,load,pv"}, "'load', row 2: .*kW or kWh.*unit", {"unit": "kWh"}),
        (ENDS, {}, "row 2: .*the end of its interval.*stamps", {"stamps": "end"}),
        (
            readings(1, start="2024-05-01"),
            {"form": "%d/%m/%Y %H:%M"},
            "row 2: '01/05/2024' may have the day first or the month first.*date_order",
            None,
        ),
        (changed(5, 1, "12 kWh"), {}, "row 7: '12 kWh' is not a finite number", None),
        (changed(7, 0, QUARTERS[7][0].replace(year=2042)), {}, "row 9: .*half of the period", None),
        (
            changed(7, 0, QUARTERS[7][0].replace(minute=7)),
            {},
            "row 9: .*off the others' steps",
            None,
        ),
        (CLEAN[::2], {}, "120 minutes apart", None),
        (
            CLEAN,
            {"header": "time,a,b"},
            r"no header among 'a', 'b' says load.*district\.meters\.load",
            {"buildings": {"home": {"load": "a", "pv": "b"}}},
        ),
    ],
)
def test_what_is_ambiguous_is_located_with_the_parameter_that_settles_it(
    file, rows, options, message, cure
):
    with pytest.raises(UserError, match=f"home.csv.*{message}"):
        read(export(file, rows, **options))
    if cure:
        assert read(file, **cure).rows == len(CLEAN)


@pytest.mark.parametrize(
    ("header", "form", "extra"),
    [
        ("Date and time,Energy Consumed (kilowatt-hours),Energy Produced (kW h)", "%F %R", ()),
        (",load,pv", "%F %T", ()),
        ("Date,Hour,load,pv", "%F,%-H", ()),
        ("Datum,Zeit,Verbrauch,Erzeugung", "%d.%m.%Y,%H:00-%H:59", ()),
        ("Time (GMT+01:00),Usage,Solar,Usage cost ($),Max Demand (kW),PV (V)", "%F %R", (1, 2, 3)),
        ("time,load,pv,Direct consumption,Solar export,Feed-in tariff", "%F %R", (1, 2, 3)),
    ],
)
def test_other_columns_are_not_taken_for_load_or_pv(file, header, form, extra):
    rows = [(*row, *extra) for row in CLEAN]
    district = read(export(file, rows, header, form), timezone="Etc/GMT-1")
    assert_holds(district, CLEAN)
    assert len(district.buildings) == 1 and not district.series("electricity_pricing").any()


@pytest.mark.parametrize(
    ("rows", "header", "message"),
    [
        (
            [(t, a, a, 2 * a) for t, a, _ in CLEAN],
            "time,A load,B load,Total load",
            "names no building",
        ),
        (CLEAN, "time,Grid consumption,PV", "which has no load and no export"),
        ([(t, a * 1000, b) for t, a, b in CLEAN], "time,load,pv", "kWh or Wh"),
        ([(t, t.hour % 6 + a / 9) for t, a, _ in CLEAN], "time,load", "running total"),
        (CLEAN[:48:2] + QUARTERS[192:], "time,load kWh,pv kWh", "row 2: .*120 minutes apart, and"),
        ([(t, n, a) for t, a, _ in CLEAN for n in "ab"], "time,LCLid,load", "building_column"),
    ],
)
def test_what_would_be_misread_is_refused_even_when_lenient(file, rows, header, message):
    with pytest.raises(UserError, match=message):
        read(export(file, rows, header), gaps="day_before", doubles="first")


def test_a_header_s_word_on_stamps_beats_the_parameter_which_is_for_other_files(tmp_path, file):
    export(prices := tmp_path / "prices.csv", [(t, t.hour / 16) for t, *_ in CLEAN], "start,price")
    district = read(export(file, ENDS), stamps="end", tariff=str(prices))
    assert district.series("electricity_pricing")[:3, 0].tolist() == [0, 1 / 16, 2 / 16]
    lines = [f"{t:%F},{(t.hour + 1) % 24:02}:00,{load},{pv}" for t, load, pv in CLEAN]
    file.write_text("\n".join(["date,time,load,pv", *lines]))  # A day ends on its own 00:00.
    assert_holds(read(file), CLEAN)


def test_a_gap_is_filled_from_the_past_and_negatives_keep_the_net(file):
    district = read(export(file, CLEAN[:100] + CLEAN[130:]), gaps="day_before")
    filled = [(CLEAN[i][0], *CLEAN[76 + (i - 100) % 24][1:]) for i in range(100, 130)]
    assert_holds(district, CLEAN[:100] + filled + CLEAN[130:])
    net = [(time, round(load - pv, 2)) for time, load, pv in CLEAN]
    env = DistrictEnv(read(export(file, net, "time,kWh"), negatives="keep"))
    np.testing.assert_allclose(env.scorer.idle_net[:, 0], [value for _, value in net], atol=1e-9)


@given(
    edits=st.lists(
        st.tuples(
            st.integers(0, 1500), st.integers(0, 12), st.text('0123459:-+/.,;" \nTZe', max_size=9)
        ),
        min_size=1,
        max_size=3,
    ),
    lenient=st.booleans(),
)
def test_any_damage_gives_finite_hours_or_a_user_error(file, edits, lenient):
    text = export(file, CLEAN[:60]).read_text()
    for place, length, new in edits:
        text = text[:place] + new + text[place + length :]
    file.write_text(text)
    settings = {"gaps": "day_before", "doubles": "first", "timezone": "Europe/London"}
    with contextlib.suppress(UserError):
        district = read(file, **settings if lenient else {})
        assert all(np.isfinite(district.series(name)).all() for name in COLUMNS)
        assert (np.diff(district.series("hour")[:, 0]) % 24 == 1).all()
