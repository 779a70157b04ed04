"""The report's money, from made-up homes whose right figures are known."""

import json

import numpy as np
import pytest
from browser import opened
from made_up_sites import task_of, times, write_home, write_table

from rlyard.agents.loading import make_policy
from rlyard.agents.site_rules.targets import TargetSearch
from rlyard.evaluation.leaderboard import rank
from rlyard.evaluation.report.page import Origin, TaskResults, render
from rlyard.evaluation.scoring import Entrant, chosen_entrant, score_entrants
from rlyard.learning.fit import fit
from rlyard.tasks.loading import scorer_for
from rlyard.tasks.site.config import SiteConfig
from rlyard.tasks.site.report.figures import Figures


def evaluated(task, **scoring):
    rule, outcomes, scorer = fit(TargetSearch(task.make_env("train"))), [], scorer_for(task)
    entrants = [Entrant("hourly_rule", lambda _: rule)]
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
    assert figures.yearly("no_battery", "cost") == pytest.approx(
        0.1 * year.sum() + 0.2 * year[:, 6:].sum()
    )
    assert figures.saving == pytest.approx(0.2 * year[:, 6:].sum(), rel=0.03)
    low, high = figures.certainty().interval
    assert 0 < low < figures.saving < high < 2 * figures.saving
    months = figures.months()
    assert sum(m.costs["no_battery"] for m in months) == pytest.approx(
        figures.yearly("no_battery", "cost")
    )


def test_the_page_opens_with_money_and_sizes_the_battery(tmp_path):
    # 1 kW at all hours. A kWh that is bought at night in place of the day saves 0.20.
    stamps = times(112, 60)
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
        assert "only 112 days, 31% of a year" in page.inner_text("#basis")
        assert page.locator("#sizes tbody tr").last.inner_text().split() == [
            "10",
            "€7,300",
            "€0.00",
            "never",
            "€1,460",
            "5.0",
        ]
        assert "10 kWh pays back soonest, in 5.0 years" in page.inner_text("#best-size")
        assert "<b>&" in page.inner_text("#homes")


def test_sizing_counts_neither_the_initial_charge_nor_a_home_with_no_battery(tmp_path):
    for name in "ab":
        write_table(tmp_path / f"{name}.csv", times(7, 60), load=np.ones(168))
    task = task_of(str(tmp_path), import_price=0.3, batteries={"b": {"capacity": 0, "power": 0}})
    details = evaluated(task, sizing={"capacities": [20], "cost_per_kwh": 100})[1]
    figures = Figures(details, "self_consumption")
    assert figures.yearly("self_consumption", "cost") == pytest.approx(2 * 0.3 * 8760)
    assert [(s["price"], s["savings"]["chosen"]) for s in figures.sizes()] == [(2000, 0)]


def test_self_consumption_is_the_recommendation_when_nothing_beats_it(tmp_path):
    rows, details = evaluated(task_of(write_home(tmp_path / "home.csv"), import_price=0.3))
    assert [row["agent"] for row in rows[::3]] == ["self_consumption", "hourly_rule", "no_battery"]
    assert rows[0]["score"] == pytest.approx(rows[3]["score"])
    assert "Leave the inverter on self-consumption" in page_of(rows, details, tmp_path).read_text()
