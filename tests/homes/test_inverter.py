"""The inverter's model and the bill, by hand and as properties."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from made_up_sites import random_task, task_of, times, write_table

from rlyard.agents.apg.site.policy import bounds_of
from rlyard.agents.apg.site.simulation import Controls, simulate
from rlyard.agents.loading import make_policy
from rlyard.system.errors import UserError
from rlyard.tasks.loading import scorer_for
from rlyard.tasks.rollout import Replay, play
from rlyard.tasks.site.actions import actions_of, settings_of
from rlyard.tasks.site.bills import unaided_amounts
from rlyard.tasks.site.inverter import step

seeds, OFF = st.integers(0, 10**6), np.inf


def random_actions(seed, steps):
    rng = np.random.default_rng([seed, 1])
    return rng.uniform(-1, 1, (steps, 1, 5)) * (rng.random((steps, 1, 5)) < 0.7) * 1.3


@pytest.mark.parametrize(
    ("setting", "load", "pv", "expected"),
    [  # The grid, the battery, curtailed PV and the charge, after half an hour from 5 kWh.
        ((0, OFF, OFF, OFF, OFF), 1.8, 0, (0, -1.8, 0, 4)),
        ((0, OFF, OFF, OFF, OFF), 1, 3, (0, 2, 0, 5.9)),
        ((0, OFF, OFF, OFF, OFF), 7, 0, (3, -4, 0, 5 - 2 / 0.9)),
        ((0, OFF, OFF, OFF, OFF), 0, 9, (-2, 4, 3, 6.8)),
        ((5, OFF, OFF, OFF, OFF), 1, 0, (1, 0, 0, 5)),
        ((5.9, OFF, OFF, OFF, OFF), 1, 0, (3, 2, 0, 5.9)),
        ((10, OFF, OFF, OFF, OFF), 3, 0, (5, 2, 0, 5.9)),
        ((10, OFF, 1.2, OFF, OFF), 3, 0, (1.2, -1.8, 0, 4)),
        ((0, 4, OFF, OFF, OFF), 1, 0, (-0.8, -1.8, 0, 4)),
        ((0, OFF, OFF, 0, OFF), 0, 5, (0, 4, 1, 6.8)),
        ((5, OFF, OFF, OFF, 0), 1, 3, (1, 0, 3, 5)),
    ],
)
def test_a_step_by_hand(setting, load, pv, expected):
    home = np.array([10, 4, 0.9, 0, 5, 0, 1, 1, 5, 2.0, 0])  # It may import 5 kW, and export 2.
    found = step(home, np.array(setting, float), 5.0, float(load), float(pv), 0.5)
    np.testing.assert_allclose(found, expected, atol=1e-12)


@given(seeds)
def test_energy_balances_and_limits_hold_whatever_the_actions(seed):
    task = random_task(seed, steps=24)
    site, battery, env = task.site, task.site.homes[0].battery, task.make_env("test")
    play(env, Replay(actions := random_actions(seed, 24)))
    (grid, power, curtailed, charge), tiny = env.flows[:, 0].T, 1e-9
    load, pv = task.period.load[:, 0] + battery.standby / 1000, task.period.pv[:, 0]

    np.testing.assert_allclose(grid, load - (pv - curtailed) + power, atol=tiny)
    stored = np.where(power > 0, power, power / battery.efficiency) * battery.efficiency**0.5
    changes = np.diff(charge, prepend=battery.initial * battery.capacity)
    np.testing.assert_allclose(changes, stored * site.hours, atol=tiny)
    assert (battery.reserve * battery.capacity <= charge).all() and (
        charge <= battery.capacity
    ).all()
    assert (np.abs(power) <= (battery.power or OFF) + tiny).all()
    assert (-tiny <= curtailed).all() and (curtailed <= pv + tiny).all()

    most_export = OFF if site.export_limit is None else site.export_limit
    assert (-grid <= most_export + tiny).all()
    is_asked = (actions[:, 0, 3:] > 0).any(axis=1)
    assert (is_asked | (curtailed < tiny) | np.isclose(-grid, most_export)).all()
    is_empty = np.isclose(charge, battery.reserve * battery.capacity)
    is_spent = (is_empty | np.isclose(-power, battery.power or OFF)) & (curtailed < tiny)
    assert ((grid <= (site.import_limit or OFF) + tiny) | is_spent).all()
    assert battery.charge_from_grid or not ((power > tiny) & (grid > tiny)).any()
    assert battery.export_to_grid or not ((power < -tiny) & (grid < -tiny)).any()


@given(seeds)
def test_zeros_and_negative_actions_are_self_consumption(seed):
    task = random_task(seed)
    unaided = unaided_amounts(task.site, task.period)["cost"].sum()
    for actions in (np.zeros((12, 1, 5)), -np.abs(random_actions(seed, 12))):
        assert play(task.make_env("test"), Replay(actions)).results[0]["score"] == pytest.approx(
            unaided
        )


@given(seeds)
def test_settings_survive_as_actions(seed):
    actions, capacity = random_actions(seed, 5).clip(0, 1), np.array([seed % 20 + 0.5])
    np.testing.assert_allclose(
        actions_of(settings_of(actions, capacity), capacity), actions, atol=1e-12
    )


@given(seeds)
def test_apg_s_differentiable_inverter_is_the_same_one(seed):
    task, rng = random_task(seed), np.random.default_rng(seed)
    env, (home,) = task.make_env("test"), task.site.equipment()
    levels = torch.tensor(rng.uniform(-0.2, 1.2, (4, 12, 1)) * home[0])
    limit, stopped = torch.tensor(rng.uniform(0, 9, (12, 1))), rng.random((12, 1)) < 0.3
    controls = Controls(levels, limit, torch.zeros(12, 1), torch.tensor(stopped).double())
    powers = torch.tensor(task.period.load), torch.tensor(task.period.pv)
    homes = torch.tensor(home[:, None]).clamp(max=1e7)
    grid, battery = simulate(homes, controls, homes[4], *powers, task.site.hours)
    env.reset()
    for t in range(12):
        bounds = bounds_of(levels[:, t], torch.tensor(env.reading.charge))
        env.step_with(np.c_[*bounds, limit[t], [OFF], np.where(stopped[t], 0, OFF)])
    np.testing.assert_allclose(torch.stack([grid, battery], -1), env.flows[..., :2], atol=1e-9)


def scores(task, *names):
    scorer = scorer_for(task)
    return [
        scorer.play(task.make_env("test"), make_policy(n), "test").measures["score"] for n in names
    ]


def test_the_bill_is_signed_and_has_its_peak_wear_and_carbon(tmp_path):
    # Each day: 4 kW of spare PV from 12:00 to 13:00, and a load of 2 kW from 18:00 to 20:00.
    hour = np.arange(len(stamps := times(4, 30, "2024-04-01"))) % 48 / 2
    columns = {"load (kW)": 2.0 * ((hour >= 18) & (hour < 20)), "pv (kW)": 4.0 * (hour // 1 == 12)}
    task = task_of(
        write_table(tmp_path / "home.csv", stamps, **columns),
        battery={"capacity": 10, "power": 3, "efficiency": 0.81, "initial": 0, "wear": 0.02},
        import_price={"00:00": 0.2, "19:30": -0.1},
        export_price=-0.05,
        **{"peak_price": 6, "carbon": 0.5, "carbon_price": 0.1},
    )
    none = 3 * 0.2 - 1 * 0.1 + 4 * 0.05 + 6 * 2 / 30 + 4 * 0.5 * 0.1
    # The battery takes 3 kWh and gives 2.43, which lasts into the third half hour.
    unaided = 0.57 * 0.2 - 1 * 0.1 + 1 * 0.05 + 6 * 2 / 30 + 1.57 * 0.5 * 0.1 + 2.43 * 0.02
    assert scores(task, "no_battery", "self_consumption") == pytest.approx([none, unaided])


def test_standby_is_billed_for_each_battery_and_not_without_one(tmp_path):
    for name in "abc":
        write_table(tmp_path / f"{name}.csv", times(4, 60), load=np.ones(96))
    values = {"battery": {"capacity": 5, "power": 3, "initial": 0, "standby": 40}}
    values["import_price"] = 0.25
    alone = task_of(
        str(tmp_path), batteries={"c": {"capacity": 0, "power": 0, "standby": 40}}, **values
    )
    together = task_of(str(tmp_path), billing="together", **values)
    names = "no_battery", "self_consumption"
    assert scores(alone, *names) == pytest.approx([18, 18 + 2 * 0.24])
    assert scores(together, *names) == pytest.approx([18, 18 + 3 * 0.24])
    with pytest.raises(UserError, match="should be in watts"):
        task_of(str(tmp_path), battery={"capacity": 5, "power": 3, "standby": 0.04})


def test_meters_are_billed_alone_or_together(tmp_path):
    ones = np.ones(len(stamps := times(4, 60)))
    write_table(tmp_path / "a.csv", stamps, **{"load (kW)": ones, "pv (kW)": 3 * ones})
    write_table(tmp_path / "b.csv", stamps, **{"load (kW)": 2 * ones})
    values = {"import_price": 0.3, "export_price": 0.1}
    alone = task_of(str(tmp_path), batteries={"B": {"capacity": 0, "power": 0}}, **values)
    together = task_of(str(tmp_path), billing="together", **values)
    assert scores(alone, "no_battery") == pytest.approx([24 * 2 * (0.3 - 0.1)])
    assert scores(together, "no_battery") == [0]
    assert alone.site.equipment()[:, 0].tolist() == [6, 0]
    assert together.site.equipment()[:, :2].tolist() == [[12, 6]]


def test_no_battery_gets_no_help_at_the_import_limit():
    task = random_task(0)
    task = replace(task, site=task.site.model_copy(update={"import_limit": 0.1}))
    without = unaided_amounts(task.site.without_batteries(), task.period)["cost"].sum()
    assert scores(task, "no_battery") == pytest.approx([without])
