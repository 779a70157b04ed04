"""`rlyard control`: the simulator's own settings, across restarts, and safe on bad readings."""

import json
import os
import runpy
import threading
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_sites import (
    day_ahead_prices,
    home_series,
    real_time_prices,
    task_of,
    times,
    write_home,
    write_prices,
    write_table,
)

from rlyard.agents.apg.site.config import SiteAPGConfig
from rlyard.agents.apg.site.training import SiteAPGTrainer
from rlyard.agents.loading import make_policy
from rlyard.agents.mpc.site.config import SiteMPCConfig
from rlyard.agents.mpc.site.fitting import SiteMPCTrainer
from rlyard.agents.rules.site.targets import TargetSearch
from rlyard.learning.fit import fit
from rlyard.system.errors import UserError
from rlyard.tasks.rollout import mean_score
from rlyard.tasks.site.control.controller import Controller
from rlyard.tasks.site.control.journal import open_journal
from rlyard.tasks.site.control.serving import serve

example = runpy.run_path(str(Path(__file__).parents[2] / "examples/replay_on_site.py"))
GOOD = {"time": "2024-01-20T03:00", "load_kw": 0.4, "pv_kw": 0, "charge_kwh": 1.0}
UNAIDED = {"floor_kwh": 0.6, "ceiling_kwh": 6, "import_limit_kw": 4} | dict.fromkeys(
    ("export_limit_kw", "pv_limit_kw")
)
TRAINERS = {
    "rule": lambda task: TargetSearch(task.make_env("train")),
    "mpc": lambda task: SiteMPCTrainer(task, SiteMPCConfig(scenarios=8, horizon=12)),
    "apg": lambda task: SiteAPGTrainer(
        task.make_env("train"), SiteAPGConfig(updates=25, batch_size=16), 0, "cpu"
    ),
}


@contextmanager
def running(site, policy, folder, **options):
    with open_journal(folder / "state.jsonl", "home", site.steps_a_day) as journal:
        controller = Controller(site, policy, journal, **options)
        yield lambda line: controller.answer(
            line if isinstance(line, bytes) else json.dumps(line).encode()
        )


def replayed_score(task, policy, folder, restarts):
    """The test's score with the example's bridge, and a restart at each of these steps."""
    env, sent = task.make_env("test"), set()
    env.reset()
    for steps in np.diff([0, *restarts, len(env.period)]):
        with running(task.site, policy, folder) as ask:
            for _ in range(steps):
                news = dict(example["new_prices"](task, env.reading.clock, sent))
                answer = ask(example["line_of"](env, 0) | news)
                assert answer["mode"] == "control", answer
                env.step_with(np.array([example["setting_of"](answer)]))
    return env.results()[0]["score"]


@pytest.fixture(scope="module")
def rule(tmp_path_factory):
    battery = {"capacity": 6, "power": 3, "reserve": 0.1}
    task = task_of(
        write_home(tmp_path_factory.mktemp("rule") / "home.csv"), battery=battery, import_limit=4
    )
    return task.site, fit(TRAINERS["rule"](task))


@pytest.mark.parametrize(("name", "peak_price"), [("rule", 3), ("mpc", 0), ("apg", 3)])
def test_a_replay_with_restarts_gives_the_simulator_s_bill(tmp_path, name, peak_price):
    """Through autumn's repeated hour, and for longer than the state file keeps."""
    stamps = times(56, 60, "2024-09-10")
    (load, pv), utc = home_series(stamps), [f"{stamp}Z" for stamp in stamps]
    prices = write_table(tmp_path / "prices.csv", utc, price=day_ahead_prices(56))
    task = task_of(
        write_table(tmp_path / "home.csv", utc, load=load, pv=pv),
        meters={"timezone": "Europe/Berlin"},
        import_price={"file": prices, "markup": 0.05, "tax_factor": 1.2, "published": "13:00"},
        export_price={"file": prices, "published": "13:00"},
        split={"validation": "2024-09-18", "test": "2024-09-20"},
        peak_price=peak_price,
    )
    policy = fit(TRAINERS[name](task))
    expected = mean_score(task.make_env("test"), policy)
    assert replayed_score(task, policy, tmp_path, [1, 40, 1000]) == pytest.approx(
        expected, abs=1e-6
    )
    assert expected != mean_score(task.make_env("test"), make_policy("self_consumption"))


@pytest.mark.parametrize(
    ("start", "step", "interval"), [("2024-10-14", 30, 30), ("2024-03-18", 30, 60)]
)
def test_real_time_prices_that_come_step_by_step_give_the_simulator_s_bill(
    tmp_path, start, step, interval
):
    """Over a test in blocks, whose last has a change of the clocks."""
    stamps = times(15, step, start)
    load, pv = home_series(stamps)
    prices = write_table(
        tmp_path / "prices.csv",
        [f"{stamp}Z" for stamp in times(15, interval, start)],
        price=real_time_prices(15, interval),
    )
    task = task_of(
        write_table(tmp_path / "home.csv", [f"{stamp}Z" for stamp in stamps], load=load, pv=pv),
        meters={"timezone": "Europe/Berlin", "unit": "kW"},
        import_price={"file": prices, "markup": 0.05, "published": "never"},
        export_price={"file": prices, "published": "never"},
    )
    task = replace(task, days=task.days | {"test": task.period.days[[2, -2, -1]]})
    policy = fit(TRAINERS["mpc"](task))
    expected = mean_score(task.make_env("test"), policy)
    assert replayed_score(task, policy, tmp_path, [70]) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b"", "not a JSON object"),
        (b"\xff{", "not a JSON object"),
        (b"[" * 100_000, "not a JSON object"),
        ({"time": GOOD["time"]}, "load_kw is missing"),
        (GOOD | {"pv_kw": None}, "pv_kw"),
        (GOOD | {"pv_kw": float("nan")}, "finite"),
        (GOOD | {"load_kw": "unavailable"}, "load_kw"),
        (GOOD | {"load_kw": 400}, "load_kw is 400"),
        (GOOD | {"load_kw": -3}, "load_kw is -3"),
        (GOOD | {"charge_kwh": 55}, "charge_kwh is 55"),
        (GOOD | {"time": 1705719600}, "local time"),
        (GOOD | {"time": "2024-01-20T01:00"}, "late"),
        (GOOD | {"time": "2024-01-20T03:00Z"}, "time zone is not known"),
        (GOOD | {"time": "2021-01-20T01:00"}, "late"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_reading_gives_self_consumption_and_the_next_is_controlled(
    rule, tmp_path, line, reason
):
    with running(*rule, tmp_path) as ask:
        assert ask(GOOD | {"time": "2024-01-20T02:00"})["mode"] == "control"
        answer = ask(line)
        assert reason in answer.pop("reason")
        assert answer == pytest.approx({"mode": "fallback"} | UNAIDED)
        after = ask(GOOD | {"time": "2024-01-20T05:00:04"})
    assert (after["time"], after["until"]) == ("2024-01-20T05:00", "2024-01-20T06:00")
    assert after["floor_kwh"] > 1


values = st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=20)
values |= st.datetimes().map(datetime.isoformat)


@given(st.dictionaries(st.sampled_from([*GOOD, "grid_kw", "import_price"]), values))
def test_any_line_gets_a_legal_setting(rule, tmp_path, changes):
    with running(*rule, tmp_path) as ask:
        answer = json.loads(json.dumps(ask(GOOD | changes), allow_nan=False))
    assert 0.6 <= answer["floor_kwh"] <= answer["ceiling_kwh"] <= 6


def test_a_reading_that_is_sent_again_after_a_crash_gets_the_same_answer(rule, tmp_path):
    with running(*rule, tmp_path) as ask:
        first = ask(GOOD)
    with (tmp_path / "state.jsonl").open("a") as file:
        file.write('{"time": "2024-01-2')
    for _ in range(2):
        with running(*rule, tmp_path) as ask:
            assert "late" in ask(GOOD | {"time": "2024-01-20T02:00"})["reason"]
            assert ask(GOOD) == ask(GOOD | {"time": "2024-01-20T03:20", "load_kw": 1}) == first
    assert (tmp_path / "state.jsonl").read_text().count("load_kw") == 1


@pytest.mark.parametrize("wrong", ["2042-01-20T03:00", "2024-01-20T15:00"])
def test_one_wrong_time_costs_one_more_step(rule, tmp_path, wrong):
    with running(*rule, tmp_path) as ask:
        ask(GOOD | {"time": "2024-01-20T02:00"})
        stamps = [wrong, "2024-01-20T04:00", "2024-01-20T05:00"]
        assert [ask(GOOD | {"time": t})["mode"] for t in stamps] == [
            "control",
            "fallback",
            "control",
        ]


def test_live_readings_must_be_for_the_present_step(rule, tmp_path):
    now = datetime.now() + timedelta(seconds=20)
    with running(*rule, tmp_path, live=True) as ask:
        late, early, present = (
            ask(GOOD | {"time": (now + timedelta(hours=hours)).isoformat()}) for hours in (-2, 2, 0)
        )
    assert "late" in late["reason"] and "ahead" in early["reason"] and present["mode"] == "control"


def test_day_ahead_prices_must_have_been_given_whole(tmp_path):
    prices = write_prices(tmp_path / "prices.csv", 8)
    site = task_of(write_home(tmp_path / "home.csv", 8), import_price=prices).site
    day = {f"2024-01-20T{hour:02}:00": 0.1 for hour in range(24)}
    with running(site, make_policy("self_consumption"), tmp_path) as ask:
        assert "No import_price has been given for the whole of 2024-01-20" in ask(GOOD)["reason"]
        assert "the whole of" in ask(GOOD | {"import_price": dict([*day.items()][1:])})["reason"]
        assert "load_kw" in ask(GOOD | {"import_price": day, "load_kw": None})["reason"]
    with running(site, make_policy("self_consumption"), tmp_path) as ask:
        assert (answer := ask(GOOD))["mode"] == "control"
        assert ask({"import_price": day | {"2024-01-21T00:00": 0.1}}) == answer


def test_another_file_or_controller_is_left_alone(rule, tmp_path):
    with running(*rule, tmp_path), pytest.raises(UserError, match="Another controller"):
        running(*rule, tmp_path).__enter__()
    (tmp_path / "state.jsonl").write_text("my notes\n")
    with pytest.raises(UserError, match="not a controller's state"):
        running(*rule, tmp_path).__enter__()
    assert (tmp_path / "state.jsonl").read_text() == "my notes\n"


def test_silence_gives_self_consumption(rule, tmp_path):
    (source, sender), (receiver, sink) = os.pipe(), os.pipe()
    with (
        open_journal(tmp_path / "state.jsonl", "home", 24) as journal,
        os.fdopen(sink, "w") as output,
        os.fdopen(receiver) as answers,
    ):
        serving = threading.Thread(
            target=serve, args=(Controller(*rule, journal), source, output, 0.05)
        )
        serving.start()
        answer = json.loads(answers.readline())
        os.close(sender)
        serving.join()
    os.close(source)
    assert answer["mode"] == "fallback" and "No reading has come" in answer["reason"]


def test_without_grid_kw_a_policy_is_rewarded_as_in_the_simulator(tmp_path):
    """The import is then worked out, with the battery's losses and its standby use."""

    class Recorder:
        def reset(self, context):
            self.rewards = []

        def act(self, observations, rewards):
            self.rewards.append(rewards[0])
            return np.zeros((1, 5))

    battery = {"capacity": 6, "power": 3, "efficiency": 0.8, "standby": 50}
    task = task_of(write_home(tmp_path / "home.csv"), battery=battery, export_price=0.05)
    env, policy, expected = task.make_env("test"), Recorder(), [0.0]
    env.reset()
    with running(task.site, policy, tmp_path) as ask:
        for _ in range(24):
            ask(example["line_of"](env, 0) | {"grid_kw": None})
            expected.append(env.step(np.zeros((1, 5))).rewards[0])
    assert policy.rewards == pytest.approx(expected[:-1], abs=1e-9)
