"""The report's money, and self-consumption beside it, against values worked out by hand."""

import re
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest
from metered import export

from rlyard.agents.rules.simple import NoControl
from rlyard.evaluation.leaderboard import print_tables, rank
from rlyard.evaluation.report.page import Origin, TaskResults, render
from rlyard.evaluation.scoring import Entrant, score_entrants
from rlyard.system.errors import UserError
from rlyard.tasks.district.config import DistrictConfig
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.preparing import prepare
from rlyard.tasks.district.savings import amounts, setting_of
from rlyard.tasks.district.task import DistrictTask
from rlyard.tasks.rollout import Replay

# By hour: load and PV in kWh. The home exports 3, 3 and 3, and then imports 3 and 3.
HOME = {10: (0, 3), 11: (1, 4), 12: (0, 3), 18: (3, 0), 19: (3, 0)}
BATTERY = {"capacity": 4.5, "power": 2, "efficiency": 0.81}  # 0.9 each way


def task_of(tmp_path, tariff, homes=(HOME,), rules="challenge-2022", battery=BATTERY):
    """Each split is the same day twice."""
    times = [datetime(2024, 5, 1) + timedelta(hours=hour) for hour in range(6 * 24)]
    for number, home in enumerate(homes):
        rows = [(time, *home.get(time.hour, (0, 0))) for time in times]
        export(tmp_path / "meters" / f"home {number}.csv", rows)
    values = {"data": str(tmp_path / "meters"), "rules": rules, "split": {"shares": [1, 1, 1]}}
    values["meters"] = {"battery": battery, "tariff": tariff, "carbon": 0.5}
    prepare(DistrictConfig.parse(values, "district"), tmp_path / "task")
    return DistrictTask.load(tmp_path / "task")


def evaluated(task, policy=NoControl):
    """The leaderboard's rows and the amounts, through the calls that the stages make."""
    stored = setting_of(task.make_env("test")) | {"outcomes": []}
    entrants = [Entrant("mine", lambda split: policy())]
    records = list(score_entrants(task, entrants, stored["outcomes"]))
    return rank("district", records, lambda agent, seed: None), stored


def text_of(rows, stored):
    page = render([TaskResults("district", rows, {}, stored)], Origin(None, False, "", []), "€")
    text = re.sub("<.*?>", "", page.partition("<main>")[2]).replace("\N{MINUS SIGN}", "-")
    return " ".join(text.split())


def charge_at(hour, action):
    """Under challenge-2022 rules, an action falls on the next row."""
    actions = np.zeros((47, 1, 1))
    actions[hour - 1] = action
    return lambda: Replay(actions)


def test_imports_are_billed_at_a_price_of_either_sign_and_exports_are_free(tmp_path):
    neighbour = {10: (1, 0), 13: (2, 0)}
    env = task_of(tmp_path, {0: 0.25, 10: -0.1, 14: 0.25}, (HOME, neighbour)).make_env("test")
    found = amounts(env, env.scorer.idle_net)
    # Each day: 6 kWh at 0.25, and 2 at -0.1. The neighbour's 1 kWh at 10:00 is the home's PV.
    assert found["money"] == pytest.approx(2 * (1.5 - 0.2))
    assert found["buildings"]["money"] == pytest.approx([2 * 1.5, 2 * -0.3])
    assert found["carbon"] == pytest.approx(2 * 9 * 0.5)
    # The challenge charges for the 8 kWh of exports, and gives nothing for the imports.
    assert env.scorer.idle.price == pytest.approx(2 * (1.5 + 0.8))


def test_only_buildings_that_share_a_tariff_are_billed_together(schema):
    district = DistrictEnv(schema).district.first_days(2)
    district.buildings["Building_3"]["pricing"] = "other.csv"
    flat = {name: np.full(96, 2.0) for name in district.tables["pricing", "pricing.csv"]}
    env = DistrictEnv(replace(district, tables=district.tables | {("pricing", "other.csv"): flat}))
    net = np.zeros((48, 3))
    net[0] = 5, -1, -3
    assert amounts(env, net)["money"] == pytest.approx(4 * 0.22)
    assert setting_of(env)["self_consumption"] is None  # These are no meter exports.


def test_a_negative_bill_keeps_its_sign_and_has_no_share(tmp_path):
    text = text_of(*evaluated(task_of(tmp_path, -0.1), charge_at(3, 1)))
    # 12 kWh in two days, and 2 more for the battery: -1.20 and -1.40, times 182.5.
    assert re.search("€3[67] less than with no control: -€25[56] in place of -€219 €", text)
    assert "No data" not in text and "Some prices are negative" in text


def test_a_bill_of_zero_is_not_missing_data(tmp_path):
    text = text_of(*evaluated(task_of(tmp_path, {0: 0.5, 6: 0}), charge_at(3, 1)))
    assert re.search("€18[23] more than with no control: €18[23] in place of €0.00 €", text)


@pytest.mark.parametrize("rules", ["challenge-2022", "citylearn-3"])
def test_self_consumption_has_the_battery_s_limits_and_losses_and_no_delay(tmp_path, rules):
    stored = setting_of(task_of(tmp_path, 0.25, (HOME, {11: (1, 0)}), rules).make_env("test"))
    # It draws 2, 2 and 1 kWh, and is full at 4.5. Of the 4.05 that this gives back, its power
    # allows 2 and 2, so the home buys 2 kWh a day. The neighbour has no PV to store.
    unaided = stored["self_consumption"]
    assert unaided["buildings"]["money"] == pytest.approx([1.0, 0.5], abs=1e-4)
    assert unaided["money"] == pytest.approx(1.0, abs=1e-4)  # The home's export covers it.


def test_the_page_and_the_terminal_say_when_self_consumption_is_cheaper(tmp_path, capsys):
    rows, stored = evaluated(task_of(tmp_path, 0.25, battery=BATTERY | {"power": 5}))
    # The battery gives back 4.05 kWh of each evening's 6, so two days cost 3.9 * 0.25.
    assert stored["self_consumption"]["money"] == pytest.approx(0.975, abs=1e-4)
    text = text_of(rows, stored)
    assert text.startswith("rlyard report Self-consumption has a lower bill than the best")
    assert "2 test days is €0.98, against €3.00" in text and "Best for" not in text
    assert "€370 more than with self-consumption (€178)" in text
    print_tables(rows)
    said = capsys.readouterr().out
    assert "has the lower bill" in said and "0.98 with self-consumption, and 3.00 with mine" in said


def test_the_headline_stays_when_the_controller_is_cheaper(tmp_path, capsys):
    tariff = {0: 0.25, 3: -2, 4: 0.25}
    rows, stored = evaluated(task_of(tmp_path, tariff), charge_at(3, 1))
    text = text_of(rows, stored)
    assert text.startswith("rlyard report Best for the batteries: mine")
    assert "is €1.00, against -€1.00" in text and "saves €2.00 against it" in text
    print_tables(rows)
    assert "The bill on test is 1.00 with self-consumption, and -1.00" in capsys.readouterr().out


def test_with_no_tariff_the_page_asks_for_one(tmp_path):
    assert "Set district.meters.tariff" in text_of(*evaluated(task_of(tmp_path, None)))


def test_amounts_of_version_1_open_and_those_of_a_later_release_are_refused(tmp_path):
    rows, stored = evaluated(task_of(tmp_path, 0.5))
    added = ("has_data", "has_negative_prices", "tariffs", "self_consumption")
    old = {key: value for key, value in stored.items() if key not in added}
    text = text_of(rows, old | {"format_version": 1})
    assert "€1,095 in place of €1,095" in text and "wrong if any price is negative" in text
    with pytest.raises(UserError, match="Upgrade rlyard"):
        text_of(rows, stored | {"format_version": 3})
