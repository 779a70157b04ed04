"""Files on a clock other than the home's, and files with 24 hours on every day."""

import re
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import meter_layouts as layouts
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from meter_layouts import Home
from metered import export, read

from rlyard.readers.meters.config import SeriesFile
from rlyard.readers.meters.side_series import SeriesRequest, read_one
from rlyard.readers.meters.summary import summarise_meters
from rlyard.system.errors import UserError
from rlyard.tasks.site.config import Meters, SiteConfig
from rlyard.tasks.site.reading import read_files, site_data

BY_HOUR = {"00:00": 0.25, "15:00": 0.6, "21:00": 0.25}
US_RULES = {"dstOffset": 3600, "dstStartRule": "360E2000", "dstEndRule": "B40E2000"}
EU_RULES = {"dstOffset": 3600, "dstStartRule": "3E0E2000", "dstEndRule": "AE0E3000"}
NO_RULES = {"dstOffset": 3600, "dstStartRule": "ffffffff", "dstEndRule": "ffffffff"}
SPRING, AUTUMN = "2024-03-28", "2024-10-24"  # Europe's clocks change on the fourth day.
AMSTERDAM = "Europe/Amsterdam"


def price_at(time):
    return 0.6 if 15 <= time.hour < 21 else 0.25


def site(path, import_price=BY_HOUR, **meters):
    values = {"data": str(path), "meters": meters, "battery": {"capacity": 5, "power": 3}}
    if isinstance(import_price, str):
        import_price = {"file": import_price, "published": "13:00"}
    config = SiteConfig.parse(values | {"import_price": import_price}, "params")
    return site_data(config, *read_files(config))


def assert_bills(data, home, zone):
    """The site's bill is that of the home's own intervals, on the days that the site keeps."""
    days = {datetime.fromtimestamp(int(each), UTC).date() for each in data.period.clock}
    local = (time.astimezone(ZoneInfo(zone)) for time in home.starts)
    costs = [price_at(t) * e for t, e in zip(local, home.bought, strict=True) if t.date() in days]
    bought = np.maximum(data.period.load - data.period.pv, 0)[:, 0] * data.step / 3600
    assert len(days) >= home.days - 2 and len(bought) == len(costs)
    assert bought @ data.period.import_price == pytest.approx(sum(costs) / 1000)


def hours_of(first_day, days=7, zone=None):
    """Every hour on a zone's clock, or with no zone 24 for each day."""
    if zone:
        return Home(minutes=60, first_day=first_day, zone=zone, days=days).starts
    return [datetime.fromisoformat(first_day) + timedelta(hours=n) for n in range(24 * days)]


def price_file(path, times, header="time,price (EUR/kWh)"):
    return str(export(path, [(time, price_at(time)) for time in times], header))


@pytest.mark.parametrize("first_day", ["2025-04-04", "2025-10-03"])
@pytest.mark.parametrize("city", ["Sydney", "Adelaide", "Brisbane", "Perth"])
def test_nem12_with_a_tariff_by_the_hour_needs_the_home_s_zone(tmp_path, city, first_day):
    home, zone = Home(first_day=first_day, zone="Etc/GMT-10", days=5), f"Australia/{city}"
    home.bought, home.sold = home.load, 0 * home.sold
    path = layouts.write(tmp_path, layouts.nem12, home)
    prices = price_file(tmp_path / "prices.csv", hours_of(first_day, 6, zone))
    for tariff in (BY_HOUR, {"weekday": 0.3, "weekend": 0.2}):
        with pytest.raises(UserError, match=r"in UTC\+10:00, but .* Set site\.meters\.timezone"):
            site(path, tariff)
        with pytest.raises(UserError, match=r"in UTC\+10:00, but .* district\.meters\.timezone"):
            read(path, tariff=tariff)
    with pytest.raises(UserError, match="timezone"):
        site(path, prices)
    for tariff in (BY_HOUR, prices):
        assert_bills(site(path, tariff, timezone=zone), home, zone)
    district = read(path, tariff=BY_HOUR, timezone=zone)
    local = [time.astimezone(ZoneInfo(zone)) for time in home.starts]
    expected = [price_at(time) for time in local[:-1] if time.minute == 0]
    assert district.series("electricity_pricing")[:, 0].tolist() == expected


def test_nem12_with_a_flat_tariff_needs_no_zone_and_says_its_clock(tmp_path):
    path = layouts.write(tmp_path, layouts.nem12, Home(zone="Etc/GMT-10"))
    data = site(path, 0.3)
    assert data.timezone == "Etc/GMT-10" and read(path, tariff=0.3).rows == 96
    assert [note for note in data.notes if "UTC" in note] == [
        "Hours and days go by UTC+10:00, since site.meters.timezone is not set."
    ]


def test_the_market_operator_s_prices_are_on_nem12_s_clock(tmp_path):
    home, zone = Home(first_day="2025-01-06", zone="Etc/GMT-10"), "Australia/Sydney"
    lines = ["REGION,SETTLEMENTDATE,TOTALDEMAND,RRP,PERIODTYPE"]
    for start, end in zip(home.starts, home.ends, strict=True):
        price = 1000 * price_at(start.astimezone(ZoneInfo(zone)))
        lines.append(f"NSW1,{end:%Y/%m/%d %T},7000.5,{price},TRADE")
    (prices := tmp_path / "prices.csv").write_text("\n".join(lines))
    tariff = {"file": str(prices), "column": "RRP", "unit": "AUD/MWh", "published": "13:00"}
    path = layouts.write(tmp_path, layouts.nem12, home)
    assert_bills(site(path, tariff, timezone=zone), home, zone)


@pytest.mark.parametrize("length", ["05", "005"])
def test_nem12_may_lack_its_first_record_and_pad_its_interval_length(tmp_path, length):
    home = Home(minutes=5, zone="Etc/GMT-10")
    text = "\n".join(list(layouts.nem12(home))[1:-1])
    (path := tmp_path / "home.csv").write_text(re.sub(r"(?i)(h),5,", rf"\1,{length},", text))
    figures = summarise_meters([path], Meters()).figures
    assert (figures["hours"], figures["import_kwh"]) == (96, home.bought.sum() / 1000)


@pytest.mark.parametrize(
    ("first_day", "hours_ahead", "zone", "asks"),
    [
        (SPRING, 1, "Europe/Berlin", True),
        ("2024-11-01", -8, "America/Los_Angeles", True),
        ("2024-01-10", 1, "Europe/Berlin", False),
        ("2024-07-10", 2, "Europe/Berlin", False),
        (SPRING, 5.5, "Asia/Kolkata", False),
        (AUTUMN, 3, "Europe/Istanbul", False),
    ],
)
def test_one_offset_through_a_clock_change_needs_the_zone(
    tmp_path, first_day, hours_ahead, zone, asks
):
    home = Home(first_day=first_day, zone=zone, days=6)
    clock = timezone(timedelta(hours=hours_ahead))
    rows = [(start.astimezone(clock), bought, sold) for start, _, bought, sold, _ in home.rows()]
    path = export(tmp_path / "home.csv", rows, "time,import (kWh),export (kWh)", "%FT%R%z")
    if asks:
        with pytest.raises(UserError, match=re.escape(f"in UTC{hours_ahead:+03}:00, but")):
            site(path)
    assert_bills(site(path, timezone=zone if asks else None), home, zone)


def green_button(folder, home, **local_time):
    (path := folder / "home.xml").write_text(
        "\n".join(layouts.green_button_xml(home, **local_time))
    )
    return path


@pytest.mark.parametrize(
    ("zone", "first_day", "local_time"),
    [
        ("America/Los_Angeles", "2025-03-07", US_RULES | {"tzOffset": -28800}),
        ("America/New_York", "2025-10-31", US_RULES | {"tzOffset": -18000}),
        ("America/St_Johns", "2025-03-07", US_RULES | {"tzOffset": -12600}),
        (
            "America/Chicago",
            "2025-03-07",
            US_RULES | {"tzOffset": -21600, "dstStartRule": "328E2000"},
        ),
        ("Europe/London", AUTUMN, EU_RULES | {"tzOffset": 0}),
        (
            "Australia/Sydney",
            "2025-04-04",
            {"tzOffset": 36000, "dstOffset": 3600}
            | {"dstStartRule": "A40E2000", "dstEndRule": "440E3000"},
        ),
        ("Etc/GMT+7", "2025-03-07", US_RULES | {"tzOffset": -25200, "dstOffset": 0}),
        ("Etc/GMT+10", "2025-07-07", NO_RULES | {"tzOffset": -36000}),
    ],
)
def test_green_button_s_own_zone_is_used(tmp_path, zone, first_day, local_time):
    home = Home(first_day=first_day, zone=zone, days=5)
    path = green_button(tmp_path, home, **local_time)
    assert_bills(data := site(path), home, zone)
    assert data.timezone == zone
    prices = read(path, tariff=BY_HOUR).series("electricity_pricing")[:, 0]
    assert prices.tolist() == [price_at(time) for time in home.starts[::2]]
    outranked = site(path, timezone="America/Halifax", **{"import": "import"})
    assert_bills(outranked, home, "America/Halifax")


def test_green_button_s_net_flow_needs_no_hint(tmp_path):
    home = Home(first_day="2025-06-01", zone="America/Los_Angeles")
    bought, sold = home.bought.sum() / 1000, home.sold.sum() / 1000
    home.bought, home.sold = home.bought - home.sold, 0 * home.sold
    home_lines = layouts.green_button_xml(home, tzOffset=-28800, **US_RULES)
    text = "\n".join(home_lines).replace("flowDirection>1<", "flowDirection>4<")
    text = text.replace("19</e:flowDirection><e:uom>72", "19</e:flowDirection><e:uom>73")  # VArh.
    (path := tmp_path / "home.xml").write_text(text)
    figures = summarise_meters([path], Meters()).figures
    assert (figures["import_kwh"], figures["export_kwh"]) == pytest.approx((bought, sold))


@pytest.mark.parametrize(
    "local_time",
    [
        {},
        {"tzOffset": 0, "dstOffset": 0},
        {"tzOffset": -28800, "dstOffset": 3600},
        US_RULES | {"tzOffset": 28800},
        US_RULES | {"tzOffset": -480},
    ],
)
def test_green_button_without_a_true_zone_needs_one_for_a_tariff_by_the_hour(tmp_path, local_time):
    home = Home(zone=(zone := "America/Los_Angeles"))
    home.bought, home.sold = home.load, 0 * home.sold
    path = green_button(tmp_path, home, **local_time)
    with pytest.raises(UserError, match=r"Set site\.meters\.timezone"):
        site(path)
    assert_bills(site(path, timezone=zone), home, zone)


@settings(max_examples=20)
@given(
    offset=st.integers(-60, 60).map(lambda quarters: 900 * quarters) | st.text("-0 9e", max_size=6),
    rule=st.integers(0, 2**32 - 1).map("{:08X}".format),
)
def test_any_local_time_parameters_leave_the_totals_as_they_are(tmp_path, offset, rule):
    home = Home(minutes=15, days=2)
    path = green_button(tmp_path, home, **US_RULES | {"tzOffset": offset, "dstEndRule": rule})
    figures = summarise_meters([path], Meters(**{"import": "import"})).figures
    assert figures["import_kwh"] == pytest.approx(home.bought.sum() / 1000)


def prices_in(path):
    wanted = SeriesRequest("tariff", "site.import_price", SeriesFile(file=path), "import")
    return read_one(wanted, Meters(timezone=AMSTERDAM), [])


def with_header_from(error, path):
    """Follow the message's advice for a clock that never changes."""
    header = re.search(r"'(time \(UTC\+01:00\))'", str(error.value))[1]
    path.write_text(path.read_text().replace("time", header, 1))


@pytest.mark.parametrize("first_day", [SPRING, AUTUMN])
@pytest.mark.parametrize("minutes", [60, 15])
def test_prices_with_24_hours_on_every_day_follow_the_local_clock(tmp_path, first_day, minutes):
    times = [t + timedelta(minutes=m) for t in hours_of(first_day) for m in range(0, 60, minutes)]
    rows = [(time, (time.hour + time.minute / 100) / 100) for time in times]
    series = prices_in(str(export(tmp_path / "prices.csv", rows, "time,price")))
    local = Home(minutes=minutes, first_day=first_day, zone=AMSTERDAM, days=7).starts
    assert series.starts.tolist() == [time.timestamp() for time in local]
    assert series.values == pytest.approx([(t.hour + t.minute / 100) / 100 for t in local])


@pytest.mark.parametrize("first_day", [SPRING, AUTUMN])
def test_prices_whose_pattern_shows_a_fixed_clock_are_not_shifted(tmp_path, first_day):
    local = hours_of(first_day, zone=AMSTERDAM)
    rows = [(time.astimezone(ZoneInfo("Etc/GMT-1")), price_at(time)) for time in local]
    path = export(tmp_path / "prices.csv", rows, "time,price")
    with pytest.raises(UserError, match="clock never changes") as error:
        prices_in(str(path))
    with_header_from(error, path)
    series = prices_in(str(path))
    assert series.starts.tolist() == [time.timestamp() for time in local]
    assert series.values.tolist() == [price_at(time) for time in local]


@pytest.mark.parametrize("first_day", [SPRING, AUTUMN])
@pytest.mark.parametrize("stamps", ["start", "end"])
def test_a_meter_on_winter_time_is_asked_about_and_the_advice_is_right(tmp_path, first_day, stamps):
    home = Home(first_day=first_day, zone=AMSTERDAM, days=7)
    times = home.starts if stamps == "start" else home.ends
    winter = (time.astimezone(ZoneInfo("Etc/GMT-1")) for time in times)
    rows = zip(winter, home.bought, home.sold, strict=True)
    path = export(tmp_path / "home.csv", rows, "time,import (Wh),export (Wh)")
    with pytest.raises(UserError, match="clock never changes") as error:
        site(path, timezone=AMSTERDAM, stamps=stamps)
    with_header_from(error, path)
    assert_bills(site(path, timezone=AMSTERDAM, stamps=stamps), home, AMSTERDAM)


@pytest.mark.parametrize("stamps", ["start", "end"])
@pytest.mark.parametrize(
    ("first_day", "advice", "hints"),
    [
        (SPRING, "doubles to first", {"doubles": "first"}),
        (AUTUMN, "zero if this row holds the energy of both hours", {"gaps": "zero"}),
    ],
)
def test_a_meter_with_24_local_hours_is_asked_about_and_the_advice_is_right(
    tmp_path, stamps, first_day, advice, hints
):
    home, by_clock = Home(first_day=first_day, zone=AMSTERDAM, days=7), {}
    for time, bought in zip(home.starts, home.bought, strict=True):
        by_clock[time.replace(tzinfo=None)] = by_clock.get(time.replace(tzinfo=None), 0) + bought
    times = [time + timedelta(minutes=m) for time in hours_of(first_day) for m in (0, 30)]
    late = timedelta(minutes=30 * (stamps == "end"))
    rows = [(time + late, by_clock.get(time, 999)) for time in times]
    path = export(tmp_path / "home.csv", rows, "time,import (Wh)")
    with pytest.raises(UserError, match=advice):
        site(path, timezone=AMSTERDAM, stamps=stamps)
    assert_bills(site(path, timezone=AMSTERDAM, stamps=stamps, **hints), home, AMSTERDAM)


def test_the_advice_for_winter_time_holds_for_a_row_for_each_day(tmp_path):
    home = Home(minutes=60, first_day=SPRING, zone="Etc/GMT-1", days=7)
    home.bought = home.load
    lines = ["time,Direction," + ",".join(f"{hour}:00" for hour in range(24))]
    for start, day in zip(home.starts[::24], home.bought.reshape(7, 24), strict=True):
        lines.append(f"{start:%F},import Wh,{','.join(map(str, day))}")
    (path := tmp_path / "home.csv").write_text("\n".join(lines))
    with pytest.raises(UserError, match="clock never changes") as error:
        site(path, timezone=AMSTERDAM)
    with_header_from(error, path)
    assert_bills(site(path, timezone=AMSTERDAM), home, AMSTERDAM)
