"""The site's controllers gain what they should, and see nothing of the future."""

from dataclasses import replace

import numpy as np
import pytest
from made_up_sites import task_of, write_home, write_prices

from rlyard.agents.loading import make_policy
from rlyard.agents.registry import find_algorithm
from rlyard.learning.fit import fit
from rlyard.learning.job import TrainingJob
from rlyard.tasks.rollout import mean_score, play, transitions
from rlyard.tasks.site.oracle import solve

pytestmark = pytest.mark.xdist_group("site_oracle")
SETTINGS = {
    "site_rule": {},
    "site_mpc": {},
    "site_apg": {"updates": 120, "batch_size": 48, "width": 24, "learning_rate": 0.01},
}


def trained(name, task, **changes):
    algorithm = find_algorithm(name)
    config = algorithm.Config(**SETTINGS[name] | (changes if name == "site_apg" else {}))
    return fit(algorithm.trainer(config, TrainingJob(0, "cpu", task, None, None, None)))


def day_ahead(folder, **values):
    prices = write_prices(folder / "prices.csv", 32)
    values = {"import_price": {"file": prices, "markup": 0.04}, "export_price": prices} | values
    return task_of(write_home(folder / "home.csv", 32), **values)


def share_of_the_gain(task, policy):
    unaided = mean_score(task.make_env("test"), make_policy("self_consumption"))
    gain = unaided - mean_score(task.make_env("test"), policy)
    return gain / (unaided - solve(task, "test")[1])


@pytest.mark.parametrize(("name", "least"), [("site_mpc", 0.8), ("site_apg", 0.6)])
def test_day_ahead_prices_with_negative_hours(tmp_path, name, least):
    task = day_ahead(tmp_path)
    assert (task.period.import_price < 0).any()
    assert least < share_of_the_gain(task, trained(name, task)) < 1


@pytest.mark.parametrize(
    "values",
    [
        {"export_price": 0.1},  # More than imports cost in some hours.
        {"battery": {"capacity": 6, "power": 3, "wear": 0.03, "export_to_grid": False}},
        {"import_limit": 2.5, "export_limit": 1},
    ],
)
def test_mpc_under_other_terms(tmp_path, values):
    task = day_ahead(tmp_path, **values)
    assert 0.7 < share_of_the_gain(task, trained("site_mpc", task)) < 1


@pytest.mark.parametrize("name", SETTINGS)
def test_a_peak_charge_is_shaved(tmp_path, name):
    task = task_of(write_home(tmp_path / "home.csv", 32), import_price=0.2, peak_price=15)
    assert 0.2 < share_of_the_gain(task, trained(name, task)) < 1


def test_apg_starts_level_with_self_consumption(tmp_path):
    task, algorithm = day_ahead(tmp_path), find_algorithm("site_apg")
    trainer = algorithm.trainer(algorithm.Config(), TrainingJob(0, "cpu", task, None, None, None))
    assert not play(task.make_env("test"), trainer.current_policy()).actions.any()


@pytest.mark.parametrize("name", SETTINGS)
def test_the_future_changes_nothing_that_a_controller_has_seen_or_done(tmp_path, name):
    split = {"validation": "2024-01-20", "test": "2024-01-28"}
    task = day_ahead(tmp_path, split=split, carbon=0.3, carbon_price=0.1)
    policy, first = trained(name, task, updates=20), task.rows("test")[0]

    def played(column=None, since=0):
        changes = {column: getattr(task.period, column).copy()} if column else {}
        for values in changes.values():
            values[first + since :] += 0.5
        env = replace(task, period=replace(task.period, **changes)).make_env("test")
        return np.array([np.c_[t.observations, t.actions][0] for t in transitions(env, policy)])

    unchanged = played()

    def first_difference(column, since):
        return next(iter(np.flatnonzero((played(column, since) != unchanged).any(axis=1))), None)

    assert first_difference("load", 30) == first_difference("pv", 30) == 31
    # The third day's prices are published at 13:00 on the second.
    assert first_difference("import_price", 48) == first_difference("export_price", 48) == 24 + 13
    assert first_difference("carbon", 0) is None


def test_mpc_does_not_look_up_the_weeks_after_a_test_block(tmp_path):
    task = task_of(write_home(tmp_path / "home.csv", 63))
    end = task.days["test"][13]
    is_after = ((end < task.period.day) & (task.period.day <= end + 21))[:, None]
    other = replace(task, period=replace(task.period, pv=task.period.pv * np.where(is_after, 3, 1)))
    one, two = (play(t.make_env("test"), trained("site_mpc", t)).actions for t in (task, other))
    np.testing.assert_array_equal(one[7 * 24 : 14 * 24], two[7 * 24 : 14 * 24])


def test_training_reads_nothing_of_the_other_splits(tmp_path):
    task = day_ahead(tmp_path)
    is_train = np.isin(task.period.day, task.days["train"])[:, None]
    other = replace(task, period=replace(task.period, load=np.where(is_train, task.period.load, 9)))
    for name in SETTINGS:
        one, two = (play(task.make_env("test"), trained(name, t, updates=3)) for t in (task, other))
        np.testing.assert_array_equal(one.actions, two.actions)
