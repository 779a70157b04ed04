"""The report's money, from made-up homes whose right figures are known."""

import json

import numpy as np
import pytest
from browser import opened
from made_up_sites import task_of, times, write_home, write_table

from rlyard.agents.loading import make_policy
from rlyard.agents.rules.site.targets import TargetRule, TargetSearch
from rlyard.evaluation.leaderboard import rank
from rlyard.evaluation.report.page import Origin, TaskResults, render
from rlyard.evaluation.scoring import Entrant, chosen_entrant, score_entrants
from rlyard.learning.fit import fit
from rlyard.tasks.loading import scorer_for
from rlyard.tasks.site.config import SiteConfig
from rlyard.tasks.site.inverter import SETTING
from rlyard.tasks.site.report.figures import Figures


def evaluated(task, rule=None, **scoring):
    rule, outcomes = rule or fit(TargetSearch(task.make_env("train"))), []
    scorer, entrants = scorer_for(task), [Entrant("hourly_rule", lambda _: rule)]
    entrants += [
        Entrant(n, lambda _, n=n: make_policy(n)) for n in ("no_battery", "self_consumption")
    ]
    records = list(score_entrants(task, entrants, outcomes))
    chosen = chosen_entrant("site", entrants, records, True)
    details = scorer.describe() | {"outcomes": outcomes}
    details |= scorer.conclude(SiteConfig(**scoring), lambda: chosen.make_policy("test"))
    return rank("site", records, lambda *_: None), json.loads(json.dumps(details))


def page_of(rows, details, folder):
    html = render([TaskResults("site", rows, {}, details)], Origin(None, False, "", []))
    (folder / "report.html").write_text(html)
    return folder / "report.html"


def test_598_days_give_the_last_year_s_bill_and_saving(tmp_path):
    """The load is high in winter, which the data has once, and low in summer, had twice."""
    stamps = times(598, 60, "2022-03-01")
    load = (0.3 + 0.25 * np.cos((np.arange(len(stamps)) / 24 + 45) / 365 * 2 * np.pi)).round(4)
    battery = {"capacity": 20, "power": 20, "efficiency": 1, "initial": 0}
    task = task_of(write_table(tmp_path / "a.csv", stamps, load=load), battery=battery)
    figures = Figures(evaluated(task)[1], "hourly_rule")
    year = load[-365 * 24 :].reshape(365, 24)
    assert figures.total("no_battery", "cost") == pytest.approx(
        0.1 * year.sum() + 0.2 * year[:, 6:].sum()
    )
    assert figures.saving == pytest.approx(0.2 * year[:, 6:].sum(), rel=0.03)
    low, high = figures.certainty().interval
    assert 0 < low < figures.saving < high < 2 * figures.saving
    months = figures.months()
    assert sum(m.costs["no_battery"] for m in months) == pytest.approx(
        figures.total("no_battery", "cost")
    )


def test_the_page_opens_with_money_and_sizes_the_battery(tmp_path):
    # 1 kW at all hours. A kWh that is bought at night in place of the day saves 0.20.
    stamps = times(365, 60)
    write_table(tmp_path / "homes/<b>&.csv", stamps, load=np.ones(len(stamps)))
    write_table(tmp_path / "homes/c.csv", stamps, load=np.ones(len(stamps)))
    task = task_of(
        str(tmp_path / "homes"), battery={"capacity": 5, "power": 9, "efficiency": 1, "initial": 0}
    )
    sizing = {"capacities": [10, 2], "cost_per_kwh": 292, "fixed_cost": 730}
    with opened(page_of(*evaluated(task, currency="€", sizing=sizing), tmp_path), 400) as page:
        assert page.inner_text("h1") == "Hourly rule saves about €730 a year over self-consumption"
        assert page.locator(".card b").all_inner_texts() == ["€4,380", "€4,380", "€3,650"]
        assert "€730 and €730" in page.inner_text("#certainty")
        assert "no interval" not in page.inner_text("main")
        # Each battery draws 0.96 kWh a day for 0.24, and each of its kWh wears 0.05 off it.
        typical = " ".join(page.inner_text("#typical").split())
        assert "standby loss of 40 W and wear of €0.05" in typical
        assert "self-consumption loses €175 a year" in typical and "rule saves €548" in typical
        assert page.locator("#sizes tbody tr").last.inner_text().split() == [
            "10",
            "€7,300",
            *("€0.00", "(\N{MINUS SIGN}€175)", "never", "(never)"),
            *("€1,460", "(€920)", "5.0", "(7.9)"),
        ]
        assert "10 kWh pays back soonest, in 5.0 years" in page.inner_text("#best-size")
        assert "<b>&" in page.inner_text("#homes")


def test_sizing_counts_neither_the_initial_charge_nor_a_home_with_no_battery(tmp_path):
    for name in "ab":
        write_table(tmp_path / f"{name}.csv", times(7, 60), load=np.ones(168))
    task = task_of(str(tmp_path), import_price=0.3, batteries={"b": {"capacity": 0, "power": 0}})
    details = evaluated(task, sizing={"capacities": [20], "cost_per_kwh": 100})[1]
    figures = Figures(details, "self_consumption")
    assert figures.total("self_consumption", "cost") == pytest.approx(2 * 0.3 * 168)
    assert [(s.price, s.own["unaided"].saving) for s in figures.sizes()] == [(2000, 0)]


def test_self_consumption_is_the_recommendation_when_nothing_beats_it(tmp_path):
    rows, details = evaluated(task_of(write_home(tmp_path / "home.csv"), import_price=0.3))
    assert [row["agent"] for row in rows[::3]] == ["self_consumption", "hourly_rule", "no_battery"]
    assert rows[0]["score"] == pytest.approx(rows[3]["score"])
    assert "Leave the inverter on self-consumption" in page_of(rows, details, tmp_path).read_text()


def steady_home(folder, days, start="2022-01-01", **columns):
    stamps = times(days, 60, start)
    return write_table(folder / "home.csv", stamps, load=np.ones(len(stamps)), **columns)


def schedule(**by_hour):
    """A rule that is self-consumption but for these columns of the setting."""
    table = np.tile([0.0, 1e9, 1e9, 1e9, 1e9], (24, 1))
    for name, values in by_hour.items():
        table[:, SETTING.index(name)] = values
    return TargetRule({"home": table})


LOSSLESS = {"capacity": 5, "power": 9, "efficiency": 1, "initial": 0}
SIZING = {"capacities": [5], "cost_per_kwh": 365}
AT_NIGHT = np.where(np.arange(24) < 6, 1e9, 0)


def test_test_weeks_before_the_last_year_count_for_nothing(tmp_path):
    """Prices swing in the first 355 days, and are flat in the year that the page is about."""
    hours = np.arange(720 * 24)
    prices = np.where((hours < 355 * 24) & (hours % 24 < 6), 0.1, 0.3)
    file = steady_home(tmp_path, 720, **{"day-ahead price (EUR/kWh)": prices})
    task = task_of(file, battery=LOSSLESS, import_price=file)
    figures = Figures(evaluated(task, schedule(floor=AT_NIGHT), sizing=SIZING)[1], "hourly_rule")
    assert figures.saving == pytest.approx(0, abs=1e-6)
    assert figures.certainty().interval == pytest.approx((0, 0), abs=1e-6)
    assert figures.sizes()[0].own["chosen"].payback == np.inf
    assert figures.homes()[0][1] == pytest.approx([0.3 * 8760] * 3)


def test_one_season_gives_its_own_figures_and_no_payback(tmp_path):
    task = task_of(steady_home(tmp_path, 91), battery=LOSSLESS)
    with opened(page_of(*evaluated(task, currency="€", sizing=SIZING), tmp_path)) as page:
        assert page.inner_text("h1").startswith("Hourly rule saves about €91 in 91 days")
        assert page.locator(".card b").all_inner_texts() == ["€546", "€546", "€455"]
        assert "No payback can be given from 91 days" in page.inner_text("#best-size")
        assert "Payback" not in page.inner_text("#sizes")


def test_a_test_of_one_season_gives_a_payback_for_self_consumption_alone(tmp_path):
    pv = np.where(np.arange(400 * 24) % 24 == 12, 6.0, 0)
    split = {"validation": "2022-11-01", "test": "2023-01-01"}
    task = task_of(steady_home(tmp_path, 400, pv=pv), battery=LOSSLESS, split=split)
    rows, details = evaluated(task, sizing=SIZING)
    figures = Figures(details, "hourly_rule")
    assert figures.total("no_battery", "cost") == pytest.approx(35 * 5.7)
    assert figures.saving == pytest.approx(35 * 1.0)
    assert {key: each.payback for key, each in figures.sizes()[0].own.items()} == pytest.approx(
        {"unaided": 5 / 1.5}
    )
    assert "its test doesn't cover a year" in page_of(rows, details, tmp_path).read_text()


@pytest.mark.parametrize(
    ("days", "losses", "plays"),
    [
        (16, {}, 4),  # Two sizes, with and without losses. One is the home's own battery.
        (16, {"standby": 10, "wear": 0.01}, 2),
        (400, {}, 1),  # The test is no year, so only the home's own battery is played.
    ],
)
def test_sizing_plays_the_controller_only_for_figures_that_are_shown(tmp_path, days, losses, plays):
    split = {"split": {"validation": "2022-11-01", "test": "2023-01-01"}} if days > 365 else {}
    task, made = task_of(steady_home(tmp_path, days), battery=LOSSLESS | losses, **split), []

    def make_chosen():
        made.append(schedule())
        return made[-1]

    sizing = SIZING | {"capacities": [2, LOSSLESS["capacity"]]}
    scorer_for(task).conclude(SiteConfig(sizing=sizing), make_chosen)
    assert len(made) == plays


def test_the_payback_is_not_credited_with_curtailment(tmp_path):
    """Each noon has 25 spare kWh at -0.10. The battery takes 5, which saves 0.30 on each."""
    pv = np.where(np.arange(365 * 24) % 24 == 12, 26.0, 0)
    task = task_of(
        steady_home(tmp_path, 365, pv=pv), battery=LOSSLESS, import_price=0.3, export_price=-0.1
    )
    figures = Figures(evaluated(task, schedule(export_limit=0), sizing=SIZING)[1], "hourly_rule")
    (size,) = figures.sizes()
    assert figures.saving == pytest.approx(365 * 2.0)
    assert size.curtailing == pytest.approx(365 * 2.5)
    assert size.own["chosen"].saving == pytest.approx(365 * 1.5)
    assert size.own["chosen"].payback == pytest.approx(5 / 1.5)


def test_a_home_with_no_battery_can_t_curtail_by_a_price_that_is_not_known_yet(tmp_path):
    """Exports earn 0.10, but cost 0.10 at noon on one test day, which no forecast foresees."""
    hours = np.arange(16 * 24)
    pv, prices = np.where(hours % 24 == 12, 26.0, 0), np.where(hours == 15 * 24 + 12, -0.1, 0.1)
    file = steady_home(tmp_path, 16, pv=pv, **{"price (EUR/kWh)": prices})
    free = {}
    for published in ("13:00", "never"):
        tariff = {"file": file, "published": published}
        task = task_of(file, battery=LOSSLESS, import_price=0.3, export_price=tariff)
        details = scorer_for(task).conclude(
            SiteConfig(sizing=SIZING), lambda: schedule(export_limit=0)
        )
        free[published] = details["sizes"][0]["curtailing"] * len(task.days["test"])
    assert free == pytest.approx({"13:00": 2.5, "never": 0})


def test_one_box_gives_the_assumptions(tmp_path):
    battery = LOSSLESS | {"efficiency": 0.88, "wear": 0.025, "standby": 25, "export_to_grid": False}
    tariff = {"weekday": {"00:00": 0.2, "06:30": 0.3}, "weekend": 0.2, "tax_factor": 1.19}
    task = task_of(
        steady_home(tmp_path, 8), battery=battery, import_price=tariff, export_price=0.08
    )
    with opened(page_of(*evaluated(task, currency="€"), tmp_path), 400) as page:
        cells = (page.locator(f"#assumptions {tag}").all_inner_texts() for tag in ("dt", "dd"))
        assert dict(zip(*cells, strict=True)) == {
            "Imports": "Weekdays: €0.238 a kWh from 00:00, €0.357 from 06:30. "
            "Weekends: €0.238 a kWh",
            "Exports": "€0.08 a kWh",
            "Battery": "5 kWh and 9 kW",
            "Efficiency": "88% for the round trip",
            "Standby loss": "25 W",
            "Wear": "€0.025 for each kWh delivered",
            "Trade": "The battery may charge from the grid, but not export to it",
        }
        assert not page.locator("#typical").count()
