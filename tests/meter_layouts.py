"""One made-up home, written in each layout in which suppliers hand out readings."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import groupby, pairwise
from zoneinfo import ZoneInfo

import numpy as np


@dataclass
class Home:
    """Its energies are whole Wh in each interval, so that every layout can write them exactly."""

    seed: int = 0
    minutes: int = 30
    first_day: str = "2024-05-13"
    zone: str = "Europe/Brussels"
    days: int = 4

    def __post_init__(self):
        clock, rng = ZoneInfo(self.zone), np.random.default_rng(self.seed)
        first = datetime.fromisoformat(self.first_day).replace(tzinfo=clock)
        step, end = timedelta(minutes=self.minutes), first + timedelta(days=self.days)
        count = int(end.timestamp() - first.timestamp()) // (60 * self.minutes)
        edges = [(first.astimezone(UTC) + i * step).astimezone(clock) for i in range(count + 1)]
        self.starts, self.ends = edges[:-1], edges[1:]
        hour = np.array([time.hour + time.minute / 60 for time in self.starts])
        sun = np.maximum(np.sin((hour - 6) / 13 * np.pi), 0) * (hour > 6) * (hour < 19)
        self.load = rng.integers(3, 20, count) * self.minutes
        self.pv = np.round(sun * rng.integers(30, 60, count)).astype(int) * self.minutes
        self.bought, self.sold = (np.maximum(s * (self.load - self.pv), 0) for s in (1, -1))
        self.is_day = (hour >= 7) & (hour < 22)

    def rows(self):
        """Each interval's start, end, import and export in kWh, and whether it has the day rate."""
        columns = self.starts, self.ends, self.bought / 1000, self.sold / 1000, self.is_day
        return list(zip(*columns, strict=True))

    def kilowatts(self, watt_hours):
        return watt_hours * 0.06 / self.minutes


def comma(value):
    return f"{value:.3f}".replace(".", ",")


def import_and_export(home):
    yield "Interval start,Grid import (kWh),Grid export (kWh),Cost ($)"
    yield from (f"{t:%F %R},{bought},{sold},0.31" for t, _, bought, sold, _ in home.rows())


def signed_power(home):
    yield "time;Power (W)"
    watts = (home.load - home.pv) * 60 // home.minutes
    yield from (f"{t:%d.%m.%Y %R};{each}" for t, each in zip(home.starts, watts, strict=True))


def rows_by_direction(home):
    yield "MPRN,Meter Serial Number,Read Value,Read Type,Read Date and End Time"
    for _, end, *energies, _ in home.rows()[::-1]:
        for way, energy in zip(("Import", "Export"), energies, strict=True):
            power = energy * 60 / home.minutes
            yield f"10001234567,34996871,{power:.4f},Active {way} Interval (kW),{end:%d-%m-%Y %R}"


def rows_by_register(home):
    times = "Van (datum);Van (tijdstip);Tot (datum);Tot (tijdstip)"
    yield f"{times};EAN-code;Meter;Register;Volume;Eenheid;Status"
    for row, (start, end, *energies, is_day) in enumerate(home.rows()):
        serial = "1SAG1" if row < 40 else "1SAG2"  # The meter is replaced.
        for way, energy in zip(("Afname", "Injectie"), energies, strict=True):
            yield (
                f'{start:%d-%m-%Y;%T};{end:%d-%m-%Y;%T};="5414";{serial};'
                f"{way} {'Dag' if is_day else 'Nacht'};{comma(energy) if energy else ''};kWh;"
                f"{'Uitgelezen' if energy else 'Geen verbruik'}"
            )


def _by_rate(home):
    return np.stack(
        [e * own for e in (home.bought, home.sold) for own in (home.is_day, ~home.is_day)]
    )


def rate_columns(home):
    yield "Datum,Bezug HT (Wh),Bezug NT (Wh),Einspeisung HT (Wh),Einspeisung NT (Wh),Bezug (Wh),Gas"
    for time, own, whole in zip(home.starts, _by_rate(home).T, home.bought, strict=True):
        yield f"{time.isoformat()},{','.join(map(str, own))},{whole},0.02"


def running_totals(home):
    yield "time,Import T1 kWh,Import T2 kWh,Export T1 kWh,Export T2 kWh,L1 max W"
    totals = np.cumsum(np.pad(_by_rate(home), ((0, 0), (1, 0))), axis=1) / 1000 + 5200
    for time, own in zip([home.starts[0], *home.ends], totals.T, strict=True):
        yield f"{time:%F %R},{','.join(f'{each:.3f}' for each in own)},812"


def totals_reset_each_day(home):
    yield "time,Import today (Wh),Export today (Wh)"
    yield f"{home.starts[0].isoformat()},9000,9000"
    for _, own in groupby(home.rows(), lambda row: row[0].date()):
        _, ends, *energies, _ = zip(*own, strict=True)
        for end, (bought, sold) in zip(ends, np.cumsum(energies, axis=1).T * 1000, strict=True):
            yield f"{end.isoformat()},{bought:.0f},{sold:.0f}"


def history_of_changes(home):
    """Readings at uneven times besides each interval's end, with a logger's faults."""
    yield "entity_id,state,last_changed"
    rng = np.random.default_rng(home.seed)
    edges = np.array([time.timestamp() for time in (home.starts[0], *home.ends)])
    for name, energy in (("imported", home.bought), ("exported", home.sold)):
        times = np.union1d(edges, np.round(rng.uniform(edges[0], edges[-1], len(edges) // 3), 3))
        totals = np.interp(times, edges, np.r_[0, np.cumsum(energy)]) / 1000 + 731
        for place, (time, total) in enumerate(zip(times, totals, strict=True)):
            states = [f"{total:.6f}", *[["unavailable"], ["0.0"], []][min(place % 41, 2)]]
            for late, state in enumerate(states[: 1 + (0 < place < len(times) - 1)]):
                stamp = datetime.fromtimestamp(time + late / 1000, UTC).isoformat(
                    "T", "milliseconds"
                )
                yield f"sensor.p1_energy_{name},{state},{stamp.replace('+00:00', 'Z')}"
    yield f"sensor.hall_temperature,21.5,{home.starts[0].astimezone(UTC):%FT%T.000Z}"


def day_rows(home):
    """A day that is short or long fills its row from the left."""
    clocks = [f"{m // 60 % 24:02}:{m % 60:02}" for m in range(0, 1441, home.minutes)]
    yield "Giorno;Direction;" + ";".join(map("-".join, pairwise(clocks)))
    for day, own in groupby(home.rows(), lambda row: row[0].date()):
        _, _, *energies, _ = zip(*own, strict=True)
        for way, values in zip(("Prelevata kWh", "Immessa kWh"), energies, strict=True):
            yield f'"{day:%d/%m/%Y}";{way};' + "".join(f'"{comma(each)}";' for each in values)


def nem12(home):
    yield "100,NEM12,202405140900,MDP,RETAILER"
    market = [row[0].astimezone(ZoneInfo("Etc/GMT-10")) for row in home.rows()]
    assert market[0].hour == 0
    streams = {"E1": home.bought * home.is_day, "E2": home.bought * ~home.is_day, "B1": home.sold}
    for suffix, energy in (streams | {"Q1": home.load}).items():
        unit = "VArh" if suffix == "Q1" else "WH"
        yield f"200,6001234567,E1E2B1Q1,{suffix},{suffix},N1,123,{unit},{home.minutes},"
        for day, own in enumerate(energy.reshape(home.days, -1)):
            values = ",".join(map(str, own))
            yield f"300,{market[day * len(own)]:%Y%m%d},{values},V,,,20240514090000,"
            yield f"400,1,{len(own)},A,,"
    yield "900"


def green_button_csv(home):
    yield from ("Energy Usage Information", '"For location: 1 Main St, Town"', "")
    for day, own in groupby(home.rows(), lambda row: row[0].date()):
        own = list(own)
        for way, column in (("Delivered", 2), ("Received", 3)):
            yield f"Data for period starting: {day} 00:00:00  for 24 hours"
            yield f"Energy {way} time period,Usage {way}(Real energy in kilowatt-hours),Quality"
            yield from (f'"{r[0]:%F %T}\u00a0to\u00a0{r[1]:%F %T}","{r[column]}",""' for r in own)
            yield ""


def green_button_xml(home, **local_time):
    def entry(content, **links):
        pairs = ((rel, href) for rel, own in links.items() for href in own.split())
        named = "".join(f'<link rel="{rel}" href="{href}"/>' for rel, href in pairs)
        return f"<entry>{named}<content>{content}</content></entry>"

    yield '<?xml version="1.0"?>'
    yield '<feed xmlns="http://www.w3.org/2005/Atom" xmlns:e="http://naesb.org/espi">'
    if fields := "".join(f"<e:{name}>{text}</e:{name}>" for name, text in local_time.items()):
        yield entry(f"<e:LocalTimeParameters>{fields}</e:LocalTimeParameters>")
    for flow, unit in ((19, 72), (1, 72), (0, 169)):
        yield entry(
            f"<e:ReadingType><e:flowDirection>{flow}</e:flowDirection><e:uom>{unit}</e:uom>"
            "<e:powerOfTenMultiplier>-3</e:powerOfTenMultiplier></e:ReadingType>",
            self=f"/ReadingType/{flow}",
        )
    for flow, energy in ((1, home.bought), (19, home.sold), (0, home.load)):
        own = f"/UsagePoint/{min(flow, 1)}/MeterReading/{flow}"
        yield entry(
            "<e:MeterReading/>", self=own, related=f"{own}/IntervalBlock /ReadingType/{flow}"
        )
        readings = (
            f"<e:IntervalReading><e:timePeriod><e:duration>{60 * home.minutes}</e:duration>"
            f"<e:start>{time.timestamp():.0f}</e:start></e:timePeriod>"
            f"<e:value>{1000 * each}</e:value></e:IntervalReading>\n"
            for time, each in zip(home.starts, energy, strict=True)
        )
        block = f"<e:IntervalBlock>{''.join(readings)}</e:IntervalBlock>"
        yield entry(block, up=f"{own}/IntervalBlock")
    yield "</feed>"


def ranges(home):
    yield '"MTU (CET/CEST)","Import [kWh]","Export [kWh]","Area"'
    for start, end, bought, sold, _ in home.rows():
        yield f'"{start:%d.%m.%Y %R} - {end:%d.%m.%Y %R}","{bought}","{sold}"'


def changing_steps(home):
    """The last day has rows of 5 minutes."""
    yield "Date/time UTC,Active energy Wh (1),Returned energy Wh (1),Min V,Max V"
    for start, _, bought, sold, _ in home.rows():
        parts = home.minutes // 5 if start.date() == home.starts[-1].date() else 1
        for part in range(parts):
            time = start.astimezone(UTC) + timedelta(minutes=5 * part)
            yield f"{time:%F %R},{1000 * bought / parts:.2f},{1000 * sold / parts:.2f},229.5,233.1"


def preamble_and_signs(home):
    yield "Identifiant;Date de debut;Date de fin;Grandeur metier;Unite;Pas en minutes"
    yield f"00000000000000;{home.starts[0]:%d/%m/%Y};{home.ends[-1]:%d/%m/%Y};Consommation;Wh;30"
    yield "Horodate de fin;A+;A-;R+;Bloc"
    for end, bought, sold in zip(home.ends, home.bought, home.sold, strict=True):
        yield f"{end.isoformat()};{bought};{sold};17;3"


def one_header_thrice(home):
    yield "Start,Usage,Units,Usage,Units,Usage,Units"
    for start, _, bought, sold, _ in home.rows():
        yield f"{start:%m/%d/%Y %I:%M %p},{bought - sold},kWh,{bought},kWh,{-1000 * sold:.0f},Wh"


LAYOUTS = [
    *(import_and_export, signed_power, rows_by_direction, rows_by_register, rate_columns),
    *(running_totals, totals_reset_each_day, history_of_changes, day_rows, nem12),
    *(green_button_csv, green_button_xml, ranges, changing_steps, preamble_and_signs),
    one_header_thrice,
]


def write(folder, layout, home):
    path = folder / ("home.xml" if layout is green_button_xml else "home.csv")
    path.write_text("\n".join(layout(home)) + "\n")
    return path
