"""`rlyard control` refuses prices in a wrong unit, and takes true spikes and cheap days."""

import json
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_sites import day_ahead_prices, task_of, times, write_home, write_table

from rlyard.agents.loading import make_policy
from rlyard.tasks.site.control.controller import Controller
from rlyard.tasks.site.control.journal import open_journal
from rlyard.tasks.site.description import Site

ORDINARY = day_ahead_prices(1, seed=5)
NEAR_ZERO_PER_MWH = [0, 0.01, -0.01, -0.1, 0, 0, -0.5, -2, -5, -20, -1, 0, 0, 0, 0, 0, 0, 0.1]
WRONG = {
    "per MWh": (1000 * ORDINARY, "large"),
    "cents": (100 * ORDINARY, "large"),
    "divided twice": (ORDINARY / 1000, "small"),
    "per MWh, near zero": (np.array([*NEAR_ZERO_PER_MWH, 3, 18, 25, 12, 4, 0]), "large"),
    "per MWh, negative": (np.array([0.0] * 10 + [-8.0] * 5 + [0.1] * 9), "large"),
}
TRUE = {
    "2022": 0.55 + 1.5 * ORDINARY,
    "a spike": np.where(np.arange(24) == 18, 15.0, ORDINARY),
    "a long spike": np.where(np.arange(24) // 4 == 4, 12.0, ORDINARY),
    "cheap": np.full(24, 0.002),
    "free": np.zeros(24),
    "negative": np.where(np.arange(24) // 8 == 1, -0.5, 0.001),
}


def site_of(folder, published="13:00", scale=1, prices=None):
    prices = scale * day_ahead_prices(8) if prices is None else prices
    sold = {"file": write_table(folder / "p.csv", times(8, 60), price=prices), "unit": "JPY/kWh"}
    sold["published"] = published
    bought = sold | {"markup": 0.15 * scale, "tax_factor": 1.2}
    split = {"validation": "2024-01-06", "test": "2024-01-07"}
    home = write_home(folder / "home.csv", 8)
    return task_of(home, import_price=bought, export_price=sold, split=split).site


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    """By name: a site, and its prices' size against those in euros."""
    folder = tmp_path_factory.mktemp("sites")
    sites = {"euro": (site_of(folder), 1), "forint": (site_of(folder, scale=400), 400)}
    for name, (site, scale) in list(sites.items()):
        stored = site.model_dump(exclude={"usual_prices", "price_intervals"})
        sites[f"{name}, of an earlier release"] = Site.of_conditions({"site": stored}), scale
    return sites


@pytest.fixture(scope="module")
def real_time(tmp_path_factory):
    return site_of(tmp_path_factory.mktemp("real_time"), "never")


@contextmanager
def running(site, folder):
    with open_journal(folder / "state.jsonl", "home", site.steps_a_day) as journal:
        controller = Controller(site, make_policy("self_consumption"), journal)
        yield lambda line: controller.answer(json.dumps(line).encode())


def at(hour):
    return str(np.datetime64("2024-05-06T00:00") + np.timedelta64(hour, "h"))


def reading(hour):
    return {"time": at(hour), "load_kw": 0.4, "pv_kw": 0, "charge_kwh": 2.0}


def both(prices, first=0):
    by_time = {at(first + hour): float(price) for hour, price in enumerate(prices)}
    return {"import_price": by_time, "export_price": by_time}


def stored_prices(folder):
    entries = map(json.loads, (folder / "state.jsonl").read_text().splitlines())
    return {
        price
        for entry in entries
        for key in ("import_price", "export_price")
        for price in entry.get(key, {}).values()
    }


SITES = ["euro", "forint", "euro, of an earlier release", "forint, of an earlier release"]


@pytest.mark.parametrize("name", SITES)
@pytest.mark.parametrize("key", ["import_price", "export_price"])
def test_a_wrong_unit_falls_back_until_the_day_is_sent_properly(sites, tmp_path, name, key):
    site, scale = sites[name]
    good = both(scale * ORDINARY)
    for kind, (prices, fault) in WRONG.items():
        folder, reason = tmp_path / kind, f"{key} for 2024-05-06 is far too {fault}"
        with running(site, folder) as ask:
            answer = ask(reading(1) | good | {key: both(scale * prices)[key]})
            assert answer["mode"] == "fallback" and reason in answer["reason"], kind
        with running(site, folder) as ask:
            assert reason in ask(reading(2))["reason"]
            assert ask(reading(3) | good)["mode"] == "control"
        assert stored_prices(folder) == set(scale * ORDINARY)


@pytest.mark.parametrize("name", SITES)
def test_true_spikes_and_cheap_days_are_controlled(sites, tmp_path, name):
    site, scale = sites[name]
    with running(site, tmp_path) as ask:
        for hour, (kind, prices) in enumerate(TRUE.items()):
            assert ask(reading(hour) | both(scale * prices))["mode"] == "control", kind


@pytest.mark.parametrize("first", [0, 24], ids=["today's, sent again", "tomorrow's"])
def test_bad_prices_sent_alone_stop_the_control_though_today_s_are_known(sites, tmp_path, first):
    site, _ = sites["euro"]
    with running(site, tmp_path) as ask:
        assert ask(reading(13) | both(ORDINARY))["mode"] == "control"
        assert at(first)[:10] in ask(both(1000 * ORDINARY, first))["reason"]
    with running(site, tmp_path) as ask:
        assert "far too large" in ask(reading(14))["reason"]
        assert "far too large" not in ask(both(ORDINARY, first))["reason"]
    with running(site, tmp_path) as ask:
        assert ask(reading(15))["mode"] == "control"


def test_bad_prices_that_an_earlier_release_stored_leave_the_state(sites, tmp_path):
    site, _ = sites["euro, of an earlier release"]
    lines = [{"format_version": 1, "home": "home"}, reading(1) | both(1000 * ORDINARY), reading(2)]
    (tmp_path / "state.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    for _ in range(2):
        with running(site, tmp_path) as ask:
            assert not stored_prices(tmp_path)
            assert "far too large" in ask(reading(3))["reason"]


def test_the_usual_price_is_the_training_days(tmp_path):
    site = site_of(tmp_path, prices=np.where(np.arange(192) < 5 * 24, -0.1, 0.9))
    assert site.usual_prices == {"import_price": 0.1, "export_price": 0.1}


def test_real_time_prices_may_spike_and_may_be_a_little_late(real_time, tmp_path):
    with running(real_time, tmp_path) as ask:
        assert "No import_price has been given for the last" in ask(reading(0))["reason"]
        ask(both(ORDINARY, -24))
        for hour, price in enumerate([0.1, 15, 15, 0, -0.3, 0.00001, 0.1]):
            assert ask(reading(hour + 1) | both([price], hour))["mode"] == "control"
        assert [ask(reading(hour))["mode"] for hour in (9, 10)] == ["control", "fallback"]


@pytest.mark.parametrize(("price", "noticed"), [(80, 0), (8, 8), (0.00008, 23)])
def test_real_time_prices_that_change_their_unit_are_refused_and_forgotten(
    real_time, tmp_path, price, noticed
):
    """A price in cents looks like a spike, until it has lasted too long."""
    site, modes = real_time, []
    for hours in (range(12), range(12, 30)):
        with running(site, tmp_path) as ask:
            if not modes:
                ask(both([0.08] * 24, -24))
            modes += [ask(reading(hour + 1) | both([price], hour))["mode"] for hour in hours]
    assert modes == ["control"] * noticed + ["fallback"] * (30 - noticed)
    assert stored_prices(tmp_path) == {0.08}
    with running(site, tmp_path) as ask:
        assert ask(reading(31) | both([0.08], 30))["mode"] == "control"


def test_prices_sent_alone_do_not_push_readings_out_of_the_state(tmp_path):
    with open_journal(tmp_path / "state.jsonl", "home", 1) as journal:
        for hour in range(80):
            journal.add(both([0.1], hour))
            journal.add(reading(hour))
    with open_journal(tmp_path / "state.jsonl", "home", 1) as journal:
        assert sum("time" in entry for entry in journal.entries) == 35


@given(st.lists(st.tuples(st.integers(-30, 30), st.lists(st.floats(), max_size=30)), max_size=4))
def test_any_prices_get_an_answer_that_a_restart_repeats(sites, real_time, tmp_path_factory, lines):
    for site in (sites["euro"][0], real_time):
        folder = tmp_path_factory.mktemp("state")
        with running(site, folder) as ask:
            for first, prices in lines:
                ask(both(prices, first))
            answer = ask(reading(5))
        with running(site, folder) as ask:
            assert ask(reading(5)) == answer
