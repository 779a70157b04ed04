"""From files and params to a site's steps, prices and splits."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_sites import day_ahead_prices, task_of, times, write_home, write_prices, write_table

from rlyard.pipeline.params.by_task import collect_config
from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.params.task_learners import learner_named
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.errors import UserError
from rlyard.tasks.rollout import Replay, transitions
from rlyard.tasks.site.calendar import month_of
from rlyard.tasks.site.config import STEPS, SiteConfig
from rlyard.tasks.site.preparing import site_task
from rlyard.tasks.site.splitting import split_days


@pytest.mark.parametrize(
    ("minutes", "step", "expected"), [(1, None, 5), (5, 15, 15), (15, None, 15), (20, "60 min", 60)]
)
def test_steps_are_the_data_s_own_or_coarser_and_keep_its_energy(tmp_path, minutes, step, expected):
    stamps = times(6, minutes)[60 // minutes * 5 :]  # The first day lacks its first hours.
    energy = np.random.default_rng(0).random(len(stamps)).round(3)
    task = task_of(write_table(tmp_path / "a.csv", stamps, **{"load (kWh)": energy}), step=step)
    assert (task.site.step, len(task.period)) == (60 * expected, 5 * 1440 // expected)
    assert task.period.load.sum() * task.site.hours == pytest.approx(
        energy[-7200 // minutes :].sum()
    )


@given(st.sampled_from(STEPS), st.data())
def test_a_tariff_s_time_may_fall_on_any_step(minutes, data):
    start = data.draw(st.integers(1, 1440 // minutes - 1))
    time = f"{start * minutes // 60}:{start * minutes % 60:02}"
    tariff = SiteConfig(import_price={"weekday": {0: 0.1, time: -0.2}, "weekend": 0.3}).import_price
    weekday, weekend = tariff.on_schedule(60 * minutes)
    assert weekday.tolist() == [0.1] * start + [-0.2] * (len(weekday) - start)
    assert set(weekend) == {0.3}


def test_prices_follow_the_local_clock_through_both_of_its_changes(tmp_path):
    stamps = times(240, 60, "2024-03-20")
    data = write_table(tmp_path / "a.csv", [f"{t}Z" for t in stamps], load=np.ones(len(stamps)))
    task = task_of(data, meters={"timezone": "Europe/Berlin"})
    assert {23, 24, 25} == set(np.diff(task.period.day_starts))
    utc = (datetime.fromtimestamp(t * 60, UTC) for t in stamps.astype(int)[23:].tolist())
    expected = [0.1 if t.astimezone(ZoneInfo("Europe/Berlin")).hour < 6 else 0.3 for t in utc]
    assert task.period.import_price.tolist() == expected[: len(task.period)]


def test_a_file_s_prices_take_a_markup_and_tax_and_are_known_from_their_publication(tmp_path):
    raw = np.arange(8 * 24) * 37 % 101 - 20
    file = write_table(tmp_path / "p.csv", times(8, 60), **{"price (EUR/MWh)": raw})
    price = {"file": file, "markup": 0.1, "tax_factor": 1.2, "published": "14:00"}
    split = {"validation": "2024-01-03", "test": "2024-01-05"}
    task = task_of(write_home(tmp_path / "a.csv", 8, 30), import_price=price, split=split)
    charged = (raw / 1000 + 0.1) * 1.2
    np.testing.assert_allclose(task.period.import_price, np.repeat(charged, 2))
    env = task.make_env("train")
    seen = [each.observations[0] for each in transitions(env, Replay(np.zeros((96, 1, 5))))]
    names = env.context.observation_names
    ahead = slice(names.index("import_price"), names.index("export_price"))
    np.testing.assert_allclose(seen[27][ahead], np.roll(charged[:24], -13), rtol=1e-6)
    np.testing.assert_allclose(seen[28][ahead], charged[14:38], rtol=1e-6)


@given(st.integers(4, 1200), st.integers(10_000, 20_000))
def test_the_splits_share_out_the_days_and_the_test_has_every_season(count, first):
    days = np.arange(first, first + count)
    splits = split_days(days, None)
    assert all(map(len, splits.values()))
    assert sorted(np.concatenate([*splits.values()])) == days.tolist()
    if count >= 730:
        assert splits["test"].tolist() == days[-365:].tolist()
    else:
        months, lengths = np.unique(month_of(days), return_counts=True)
        assert set(months[lengths >= 28]) <= set(month_of(splits["test"]))


def test_a_split_s_end_is_exclusive_and_each_split_starts_at_the_initial_charge(tmp_path):
    split = {"validation": "2024-01-05", "test": "2024-01-08", "end": "2024-01-10"}
    battery = {"capacity": 6, "power": 3, "initial": 0.25}
    task = task_of(write_home(tmp_path / "a.csv"), split=split, battery=battery)
    assert [len(days) for days in task.days.values()] == [4, 3, 2]
    assert [task.make_env(split).reset()[0, 5] for split in task.days] == [0.25] * 3


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"import_price": None}, "import_price is missing"),
        ({"battery": None}, "battery is missing"),
        ({"battery": {"capacity": 0, "power": 5}}, "nothing to control"),
        ({"battery": {"capacity": 5, "power": 5, "reserve": 0.6}}, "at least the reserve"),
        ({"battery": {"capacity": 5, "power": 5, "efficiency": 90}}, "at most 1"),
        ({"import_price": "0,3"}, "decimal point"),
        ({"import_price": {"25:00": 0.3}}, "25:00 is not a time of day"),
        ({"import_price": {7: 0.3, "07:00": 0.2}}, "one time twice"),
        ({"import_price": {"file": "p.csv", "mark_up": 1}}, "Did you mean markup"),
        ({"export_price": {"weekday": 0.1}}, "both weekday and weekend"),
        ({"carbon": 380}, "kg for a kWh"),
        ({"carbon_price": 0.1}, "needs carbon"),
        ({"step": 15}, "steps of 30 minutes. Choose from: 30, 60"),
        ({"step": 7}, "numbers of minutes"),
        ({"meters": {"tariff": 0.3}}, "site.import_price"),
        ({"batteries": {"hom": {"capacity": 1, "power": 1}}}, "Did you mean home"),
        ({"split": {"validation": "2024-01-05", "test": "2024-02-01"}}, "2024-01-01 to 2024-01-08"),
        ({"split": {"validation": "2024-01-05", "test": "2024-01-04"}}, "before test"),
        ({"split": {"validation": 0.2, "test": 0.2}}, "a date such as"),
    ],
)
def test_a_mistake_is_named(tmp_path, values, message):
    with pytest.raises(UserError, match=message):
        task_of(write_home(tmp_path / "home.csv", 8, 30), **values)


def test_a_reading_error_names_the_site_s_own_key(tmp_path):
    stamps = times(5, 15)
    with pytest.raises(UserError, match=r"Set site\.meters\.unit"):
        task_of(write_table(tmp_path / "a.csv", stamps, load=np.ones(len(stamps))))
    with pytest.raises(UserError, match="covers 2024-01-01 00:00 to 2024-01-01 23:00"):
        task_of(write_home(tmp_path / "b.csv"), import_price=write_prices(tmp_path / "p.csv", 1))


@pytest.mark.parametrize(
    ("bought", "sold", "columns"),
    [
        ("import price", "export price", {}),
        ("buy price", "sell price", {}),
        ("price", "feed-in", {"column": "feed-in"}),
    ],
)
def test_one_file_may_hold_both_prices(tmp_path, bought, sold, columns):
    prices = {bought: np.full(192, 0.3), sold: np.full(192, 0.08)}
    file, data = (
        write_table(tmp_path / "p.csv", times(8, 60), **prices),
        write_home(tmp_path / "a.csv", 8),
    )
    price = {"file": file, "published": "13:00"}
    period = task_of(data, import_price=price, export_price=price | columns).period
    assert (set(period.import_price), set(period.export_price)) == ({0.3}, {0.08})
    if columns:
        with pytest.raises(UserError, match="which of 'price', 'feed-in' is the price"):
            task_of(data, import_price=file, export_price=file)


def test_a_lone_import_price_is_not_taken_for_the_export_price(tmp_path):
    file = write_table(tmp_path / "p.csv", times(8, 60), **{"import price": np.ones(192)})
    with pytest.raises(UserError, match=r"Set site\.export_price\.column"):
        task_of(write_home(tmp_path / "a.csv", 8), import_price=file, export_price=file)


def test_a_meter_s_end_stamps_are_not_a_price_file_s(tmp_path):
    data = write_table(tmp_path / "a.csv", times(8, 60) + 60, load=np.ones(192))
    file, meters = write_prices(tmp_path / "p.csv", 8), {"stamps": "end"}
    with pytest.raises(UserError, match="stamps: start"):
        task_of(data, meters=meters, import_price=file)
    task = task_of(data, meters=meters, import_price={"file": file, "stamps": "start"})
    assert task.period.import_price.tolist() == day_ahead_prices(8).tolist()


def test_with_a_peak_charge_the_blocks_are_whole_months():
    test = split_days(np.arange(366) + 19_723, None, by_month=True)["test"]  # The year 2024.
    months, lengths = np.unique(month_of(test) % 12 + 1, return_counts=True)
    assert (months.tolist(), lengths.tolist()) == ([3, 6, 9, 12], [31, 30, 30, 31])


def test_with_no_data_it_is_one_of_citylearn_s_homes():
    task = site_task(SiteConfig())
    hour = task.period.clock % 86_400 // 3600
    assert (len(task.period.days), task.site.homes[0].name) == (364, "Building_1")
    assert 10 <= np.bincount(hour, task.period.pv[:, 0]).argmax() <= 13
    assert task.period.import_price[hour == 18].min() > task.period.import_price[hour == 3].max()


def test_the_site_s_own_controllers_take_the_district_s_stages(tmp_path):
    create_workspace(tmp_path)
    params = ParamsEdit(tmp_path, {"tasks": ["district", "site"], "fit_mpc.scenarios": 9}).params
    for name, own in {"hourly_rule": "site_rule", "mpc": "site_mpc", "apg": "site_apg"}.items():
        assert learner_named(params, "site", name).reference == own
        assert learner_named(params, "district", name).reference == name
    assert learner_named(params, "site", "mpc").config.scenarios == 9
    assert {each.policy for each in collect_config(params, "site").mix.values()} == {
        "apg",
        "mpc",
        "hourly_rule",
    }


def test_names_that_users_had_before_stay_theirs(tmp_path):
    create_workspace(tmp_path)
    values = {"tasks": ["district", "site"], "evaluate.controllers": {"self_consumption": "a:b"}}
    own = values | {"gymnasium.environments": {"site": "Pendulum-v1"}}
    assert ParamsEdit(tmp_path, own).params.kind_of("site").name == "gymnasium"
    logs = values | {"logs": {"site": "inputs/log.csv"}}
    assert ParamsEdit(tmp_path, logs).params.kind_of("site").name == "logs"
