"""A file for each day, month or phase, read as one meter."""

import itertools
from datetime import UTC, timedelta
from zoneinfo import ZoneInfo

import meter_layouts as layouts
import numpy as np
import openpyxl
import pytest
from metered import BATTERY, assert_holds, export, read, readings

from rlyard.readers.meters.files import tables_at
from rlyard.readers.meters.summary import summarise_meters
from rlyard.system.errors import UserError
from rlyard.tasks.district.meters.config import MetersConfig
from rlyard.tasks.site.config import SiteConfig
from rlyard.tasks.site.reading import read_files

HOME, OTHER = (readings(36, start="2024-01-28", seed=seed) for seed in (0, 1))
BERLIN = "Europe/Berlin"


def split(rows, form="%m"):
    return [list(own) for _, own in itertools.groupby(rows, lambda row: row[0].strftime(form))]


JANUARY, FEBRUARY, MARCH = MONTHS = split(HOME)


def save(folder, name, parts, **options):
    """Write each part under `name`, which may hold strftime's codes and the part's number."""
    for number, rows in enumerate(parts, start=1):
        export(folder / rows[0][0].strftime(name).format(number), rows, **options)


def summary(folder, **settings):
    config = MetersConfig.parse({"battery": BATTERY} | settings, "params")
    return summarise_meters(tables_at(str(folder)), config)


def assert_is_home(folder, rows=HOME, **settings):
    district = read(*tables_at(str(folder)), **settings)
    assert len(district.buildings) == 1
    assert_holds(district, rows)


def total(rows, column=1):
    return pytest.approx(sum(row[column] for row in rows))


@pytest.mark.parametrize(
    "name",
    [
        *("%Y-%m.csv", "%b %Y.csv", "usage_%Y%m%d_%Y%m28.csv", "export ({}).csv", "export_{}.csv"),
        *("home_%m.csv", "flat 2 %B.csv", "%Y/%m/usage.csv", "meter_7_%d.%m.%Y.csv", "%m-%Y.csv"),
        "9f3c{0}a77be{0}.csv",
    ],
)
def test_monthly_files_are_one_meter_under_any_usual_name(tmp_path, name):
    save(tmp_path, name, MONTHS)
    assert_is_home(tmp_path)


def test_the_site_reads_a_folder_as_one_home_and_says_so_in_one_note(tmp_path):
    save(tmp_path / "cottage", "%Y-%m.csv", MONTHS)
    block = {"data": str(tmp_path / "cottage"), "import_price": 0.3, "battery": BATTERY}
    found, _ = read_files(SiteConfig.parse(block, "params"))
    assert list(found.names.values()) == ["cottage"]
    assert found.energy["cottage", "load"].values.sum() == total(HOME)
    assert [note for note in found.notes if ".csv" in note] == [
        f"cottage: joined 3 files, {tmp_path / 'cottage' / '2024-01.csv'} to 2024-03.csv."
    ]


def with_semicolons(text):
    return text.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    "options",
    [
        {"edit": with_semicolons, "form": "%d/%m/%Y %H:%M"},
        {"form": "%-m/%-d/%y %-I:%M %p"},
        {"form": "%Y-%m-%dT%H:%M:%S+01:00"},
        {"form": "%Y-%m-%dT%H:%M:%SZ"},
        {"edit": lambda text: f"Usage in February\n\n{text.upper()}Total,1,2\n"},
        {"edit": lambda text: "\n".join(",".join(x.split(",")[::-1]) for x in text.splitlines())},
        {"edit": lambda text: "\n".join([text.splitlines()[0], *text.splitlines()[:0:-1]])},
        {"header": "Zeit,Verbrauch,Erzeugung"},
        {"header": "time,load (kW),pv (kW)"},
    ],
)
def test_it_makes_no_difference_how_one_month_was_saved(tmp_path, options):
    save(tmp_path, "%Y-%m.csv", MONTHS)
    save(tmp_path, "%Y-%m.csv", [FEBRUARY], **options)
    assert_is_home(tmp_path)


def test_a_month_may_be_a_workbook_or_have_another_unit_or_step(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["time", "load (Wh)", "pv (Wh)"])
    for time, load, pv in JANUARY:
        book.active.append([time.replace(tzinfo=None), 1000 * load, 1000 * pv])
    book.save(tmp_path / "Jan 2024.xlsx")
    export(tmp_path / "Feb 2024.csv", [*FEBRUARY, *MARCH[:30]])  # It overlaps the finer rows.
    export(tmp_path / "Mar 2024.csv", split(readings(36, 15, "2024-01-28"))[2])
    assert_is_home(tmp_path)


@pytest.mark.parametrize("name", ["%Y-%m-%d.csv", "export ({}).csv"])
@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M", "%m/%d/%y %H:%M"])
def test_the_other_days_settle_a_date_that_may_be_either_way_round(tmp_path, name, form):
    days = split(HOME, "%j")[4:9]  # From 1 to 5 February, so that none is settled alone.
    save(tmp_path, name, days, form=form)
    assert_is_home(tmp_path, FEBRUARY[: 5 * 24])


def test_days_in_another_spelling_settle_a_date_and_a_decimal_mark(tmp_path):
    rows = [(time, load + 1, pv) for time, load, pv in HOME[: 8 * 24]]
    save(tmp_path, "export ({}).csv", days := split(rows, "%j"))
    padded = [(time, f"{load:.3f}") for time, load, _ in days[5]]  # 1,250 may be over a thousand.
    options = {"form": "%d/%m/%Y %H:%M", "edit": with_semicolons}
    export(tmp_path / "export (6).csv", padded, "time,load (kWh)", **options)
    assert summary(tmp_path, gaps="zero").figures["load_kwh"] == total(rows)


def test_a_date_that_nothing_settles_is_asked_for(tmp_path):
    export(tmp_path / "export (1).csv", FEBRUARY[:24], form="%d/%m/%Y %H:%M")
    export(tmp_path / "export (2).csv", FEBRUARY[:24], form="%d/%m/%Y %H:%M")
    with pytest.raises(UserError, match="date_order"):
        summary(tmp_path)


def test_overlaps_and_second_downloads_count_once(tmp_path):
    time, load, pv = FEBRUARY[36]
    export(tmp_path / "2024-01.csv", [*JANUARY, *FEBRUARY[:36], (time, load / 2, pv / 2)])
    export(tmp_path / "2024-02.csv", FEBRUARY)
    export(tmp_path / "2024-02 (1).csv", FEBRUARY)
    export(tmp_path / "2024-03 (1).csv", MARCH[:10] + [(row[0], 0, 0) for row in MARCH[10:24]])
    export(tmp_path / "2024-03.csv", MARCH)
    export(tmp_path / "2024-04.csv", [])
    assert_is_home(tmp_path)


def test_overlaps_that_disagree_stop_until_doubles_settles_them(tmp_path):
    revised = [(time, load + 1, pv) for time, load, pv in JANUARY[-24:]]
    save(tmp_path, "%Y-%m.csv", MONTHS)
    export(tmp_path / "2024-02.csv", revised + FEBRUARY)
    with pytest.raises(UserError, match=r"01.csv, .* row 74 and .*02.csv, .* row 2 .*\.doubles"):
        summary(tmp_path)
    assert_is_home(tmp_path, doubles="first")
    assert_is_home(tmp_path, JANUARY[:-24] + revised + FEBRUARY + MARCH, doubles="last")


def test_a_missing_file_is_a_gap_and_a_fault_names_its_own_file(tmp_path):
    days = split(HOME[: 6 * 24], "%j")
    save(tmp_path, "%Y-%m-%d.csv", days[:2] + days[3:])
    with pytest.raises(UserError, match=r"2024-01-31.csv, .* row 2: 1440 minutes .*\.gaps"):
        summary(tmp_path)
    found = summary(tmp_path, gaps="day_before").figures
    assert found["load_kwh"] == total(HOME[:48] + days[1] + HOME[72 : 6 * 24])
    export(tmp_path / "2024-01-30.csv", [*days[2][:3], (days[2][3][0], "1x", 0), *days[2][4:]])
    with pytest.raises(UserError, match=r"2024-01-30.csv, column 'load \(kWh\)', row 5: '1x'"):
        summary(tmp_path)


@pytest.mark.parametrize("shared_rows", [0, 1, 30])
def test_running_totals_lose_nothing_between_files(tmp_path, shared_rows):
    counted = 5000 + np.cumsum([0] + [row[1] for row in HOME[:-1]])
    rows = [(row[0], round(each, 2)) for row, each in zip(HOME, counted, strict=True)]
    parts = [rows[: 96 + shared_rows], rows[96 : 500 + shared_rows], rows[500:]]
    save(tmp_path, "export ({}).csv", parts, header="time,Import (kWh)")
    assert summary(tmp_path).figures["import_kwh"] == total(HOME[:-1])


@pytest.mark.parametrize("start", ["2024-03-29", "2024-10-25"])
@pytest.mark.parametrize("seed", range(3))
def test_rows_may_be_cut_anywhere_around_a_change_of_the_clocks(tmp_path, start, seed):
    rows, rng = readings(5, 30, start, BERLIN), np.random.default_rng(seed)
    cuts = [0, 96, 100 + seed * 2, int(rng.integers(110, 200)), len(rows)]
    overlaps = [0, 0, 0, int(rng.integers(6))]
    parts = [
        rows[a - back : b] for (a, b), back in zip(itertools.pairwise(cuts), overlaps, strict=True)
    ]
    save(tmp_path, "export ({}).csv", parts)
    export(
        tmp_path / "export (1).csv", [(t.astimezone(UTC), *v) for t, *v in parts[0]], form="%FT%TZ"
    )
    assert_is_home(tmp_path, readings(5, 60, start, BERLIN), timezone=BERLIN)


def test_daily_files_may_be_stamped_at_their_ends_and_have_23_rows(tmp_path):
    rows = readings(4, start="2024-03-29", zone=BERLIN)
    for day in split(rows, "%j"):
        ends = (time.astimezone(UTC) + timedelta(hours=1) for time, *_ in day)
        own = [(t.astimezone(ZoneInfo(BERLIN)), *row[1:]) for t, row in zip(ends, day, strict=True)]
        export(tmp_path / f"{day[0][0]:%F}.csv", own)
    assert_is_home(tmp_path, rows, timezone=BERLIN, stamps="end")


def grid(rows):
    return [(t, round(max(load - pv, 0), 2), round(max(pv - load, 0), 2)) for t, load, pv in rows]


def test_a_month_without_exports_is_read_as_the_others_are(tmp_path):
    rows = grid([(time, load, 0) for time, load, _ in JANUARY] + FEBRUARY + MARCH)
    save(tmp_path, "%Y-%m.csv", split(rows), header="time,Consumption (kWh),Export (kWh)")
    found = summary(tmp_path).figures
    assert (found["import_kwh"], found["export_kwh"]) == (total(rows), total(rows, 2))
    assert found["load_kwh"] is None


def test_import_and_export_may_each_have_their_own_monthly_files(tmp_path):
    rows = grid(HOME)
    for column, name in ((1, "import"), (2, "export")):
        own = split([(row[0], row[column]) for row in rows])
        save(tmp_path / "named", f"{name}_%Y-%m.csv", own, header=f"time,{name} (kWh)")
        save(tmp_path / "numbered", f"data ({column}{{}}).csv", own, header=f"time,{name} (kWh)")
        save(tmp_path / "bare", f"{name}_%Y-%m.csv", own, header="time,kWh")
    by_name = {"import": "import_*.csv", "export": "export_2024-01.csv"}
    for folder, settings in (("named", {}), ("numbered", {}), ("bare", by_name)):
        found = summary(tmp_path / folder, **settings).figures
        assert (found["import_kwh"], found["export_kwh"]) == (total(rows), total(rows, 2))


def test_nem12_may_come_in_pieces(tmp_path):
    for part in (JANUARY + FEBRUARY[:48], FEBRUARY, MARCH):
        lines = ["100,NEM12,202404010000,A,B", "200,4100000001,E1,1,E1,N1,1,kWh,60,"]
        for day in split(part, "%j"):
            lines.append(f"300,{day[0][0]:%Y%m%d},{','.join(str(row[1]) for row in day)},A,,,,")
        name = f"4100000001_{part[0][0]:%Y%m%d}_{part[-1][0]:%Y%m%d}_20240401093000.csv"
        (tmp_path / name).write_text("\n".join([*lines, "900"]))
    found = summary(tmp_path, timezone="Australia/Brisbane").figures
    assert (found["buildings"], found["import_kwh"]) == (1, total(HOME))


@pytest.mark.parametrize(
    "name", ["flat{}_%Y-%m.csv", "flat{}/%Y-%m.csv", "flat{}/export (%m).csv", "%Y-%m/flat{}.csv"]
)
def test_two_buildings_may_each_come_in_pieces(tmp_path, name):
    for number, rows in enumerate((HOME, OTHER), start=1):
        save(tmp_path, name.format(number), split(rows))
    district = read(*tables_at(str(tmp_path)), buildings={"flat2": {"pv_power": 1}})
    assert list(district.buildings) == ["flat1", "flat2"]
    assert_holds(district, HOME, 0)
    assert_holds(district, OTHER, 1)


@pytest.mark.parametrize("name", ["export ({}).csv", "{}.csv", "202{}.csv", "home_0{}.csv"])
def test_two_homes_with_one_period_stay_two(tmp_path, name):
    save(tmp_path, name, [FEBRUARY, split(OTHER)[1]])
    assert summary(tmp_path, doubles="first").figures["buildings"] == 2


def test_two_homes_under_one_name_are_asked_about(tmp_path):
    save(tmp_path, "export ({}).csv", MONTHS + split(OTHER))
    with pytest.raises(UserError, match="several meters"):
        summary(tmp_path, doubles="first")
    names = [f"export ({number}).csv" for number in range(1, 7)]
    buildings = {"a": {"load": names[:3]}, "b": {"load": names[3:]}}
    district = read(*tables_at(str(tmp_path)), buildings=buildings)
    assert_holds(district, HOME, 0)
    assert_holds(district, OTHER, 1)


@pytest.mark.parametrize(
    "names", [("smith", "jones"), ("flat1_jan", "flat2_feb", "flat3_mar"), ("40017", "40018")]
)
def test_files_with_other_names_are_joined_only_when_params_list_them(tmp_path, names):
    for name, rows in zip(names, MONTHS, strict=False):
        export(tmp_path / f"{name}.csv", rows)
    with pytest.raises(UserError, match=r"names don't show .*\.buildings"):
        summary(tmp_path)
    buildings = {"home": {"load": [f"{name}.csv" for name in names]}}
    assert_is_home(tmp_path, [*itertools.chain(*MONTHS[: len(names)])], buildings=buildings)


PHASES = [grid(readings(8, start="2024-01-28", seed=seed)) for seed in range(3)]


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("L{n}.csv", "time,import (kWh),export (kWh)"),
        ("shelly_phase{letter}_%Y-%m.csv", "time,import (kWh),export (kWh)"),
        ("Phase {n}/%Y-%m.csv", "time,Import L{n} (kWh),Export L{n} (kWh)"),
        ("em_data ({n}).csv", "time,Active energy kWh ({letter}),Returned energy kWh ({letter})"),
    ],
)
def test_a_file_for_each_phase_is_one_home_like_a_column_for_each(tmp_path, name, header):
    for n, (letter, rows) in enumerate(zip("ABC", PHASES, strict=True), start=1):
        own_name, own_header = (each.format(n=n, letter=letter) for each in (name, header))
        save(
            tmp_path / "files", own_name, split(rows) if "%" in name else [rows], header=own_header
        )
    wide = [(a[0], *a[1:], *b[1:], *c[1:]) for a, b, c in zip(*PHASES, strict=True)]
    columns = ",".join(f"import L{n} (kWh),export L{n} (kWh)" for n in "123")
    found = summary(tmp_path / "files")
    assert found.figures == summary(export(tmp_path / "wide.csv", wide, f"time,{columns}")).figures
    assert found.figures["buildings"] == 1
    assert found.figures["import_kwh"] == total(itertools.chain(*PHASES))
    assert sum("are one home" in line for line in found.lines) == 1


def test_numbered_inputs_are_asked_about(tmp_path):
    save(tmp_path, "channel_{}.csv", PHASES, header="time,import (kWh),export (kWh)")
    with pytest.raises(UserError, match="may be the phases of one home"):
        summary(tmp_path)
    buildings = {f"channel_{n}": {} for n in "123"}
    assert summary(tmp_path, buildings=buildings).figures["buildings"] == 3


def test_a_phase_that_equals_the_other_two_is_not_their_total(tmp_path):
    for name, share in (("L1", 0.5), ("L2", 0.3), ("L3", 0.2)):
        rows = [(time, round(load * share, 4)) for time, load, _ in JANUARY]
        export(tmp_path / f"{name}.csv", rows, "time,load (kWh)")
    assert summary(tmp_path).figures["load_kwh"] == total(JANUARY)
    export(tmp_path / "total.csv", [row[:2] for row in JANUARY], "time,load (kWh)")
    assert summary(tmp_path).figures["load_kwh"] == total(JANUARY)


def test_each_home_may_have_a_folder_with_files_for_its_load_and_its_pv(tmp_path):
    for name, rows in (("anna", HOME), ("bob", OTHER)):
        load, pv = [row[:2] for row in rows], [(time, pv) for time, _, pv in HOME]
        save(tmp_path / name, "load_%b%y.csv", split(load), header="time,load (kWh)")
        save(tmp_path / name, "pv_%b%y.csv", split(pv), header="time,pv (kWh)")
    district = read(*tables_at(str(tmp_path)))
    assert list(district.buildings) == ["anna", "bob"]
    assert_holds(district, HOME, 0)


def test_the_other_files_show_that_a_point_separates_thousands(tmp_path):
    rows = [(time, round(1000 * (load + 1))) for time, load, _ in HOME]
    save(tmp_path, "%Y-%m.csv", split(rows), header="time,load (Wh)")
    grouped = [(time, f"{watt_hours / 1000:.3f}") for time, watt_hours in split(rows)[1]]
    export(tmp_path / "2024-02.csv", grouped, "time,load (Wh)")
    assert 1000 * summary(tmp_path).figures["load_kwh"] == total(rows)


def test_a_total_may_count_from_zero_in_each_file(tmp_path):
    for day in split(FEBRUARY[:96], "%j"):
        times = [row[0] for row in day] + [day[-1][0] + timedelta(hours=1)]
        counted = np.cumsum([0] + [row[1] for row in day]).round(2)
        export(tmp_path / f"{times[0]:%F}.csv", zip(times, counted, strict=True), "time,import kWh")
    assert summary(tmp_path).figures["import_kwh"] == total(FEBRUARY[:96])


@pytest.mark.parametrize(
    "layout", [layouts.day_rows, layouts.rows_by_direction, layouts.green_button_xml]
)
def test_a_layout_may_have_a_file_for_each_day_as_the_clocks_go_back(tmp_path, layout):
    days = [layouts.Home(day, 15, f"2024-10-{day}", days=1) for day in (26, 27, 28)]
    for day in days:
        path = layouts.write(tmp_path, layout, day)
        path.rename(path.with_stem(day.first_day))
    found = summary(tmp_path, timezone=days[0].zone).figures
    assert found["import_kwh"] == pytest.approx(sum(day.bought.sum() for day in days) / 1000)


def test_the_question_about_a_date_offers_every_order_that_fits(tmp_path):
    export(tmp_path / "home.csv", FEBRUARY[:24], form="%m/%d/%y %H:%M")
    with pytest.raises(UserError, match="date_order to ymd or dmy or mdy"):
        summary(tmp_path)


def test_a_day_that_corrects_its_month_is_no_second_home(tmp_path):
    revised = [(time, load + 1, pv) for time, load, pv in JANUARY[-24:]]
    export(tmp_path / "2024-01.csv", JANUARY)
    export(tmp_path / "2024-01-31.csv", revised)
    with pytest.raises(UserError, match=r"\.doubles"):
        summary(tmp_path)
    assert_is_home(tmp_path, JANUARY[:-24] + revised, doubles="last")


def test_a_month_with_an_empty_pv_column_is_a_gap(tmp_path):
    save(tmp_path, "%Y-%m.csv", [[(time, load, "") for time, load, _ in JANUARY], FEBRUARY, MARCH])
    with pytest.raises(UserError, match=r"\.gaps"):
        summary(tmp_path)
    assert summary(tmp_path, gaps="zero").figures["pv_kwh"] == total(FEBRUARY + MARCH, 2)
