"""Steps in which a home both imports and exports."""

import numpy as np
import pytest
from made_up_sites import home_series, task_of, times, write_table

from rlyard.agents.loading import make_policy
from rlyard.system.errors import UserError
from rlyard.tasks.loading import scorer_for
from rlyard.tasks.rollout import Replay, play
from rlyard.tasks.site.bills import unaided_amounts
from rlyard.tasks.site.oracle import solve
from rlyard.tasks.site.period import Period

PRICES = {"import_price": 0.3, "export_price": 0.08}


def restless_home(days=28, seed=0):
    """Load and PV for each five minutes, with a kettle and passing clouds."""
    rng, stamps = np.random.default_rng(seed), times(days, 5)
    load, pv = home_series(stamps, seed)
    load = load + 2.0 * (rng.random(len(load)) < 0.08)
    return stamps, load.round(3), (2 * pv * rng.choice([0.3, 1], len(pv))).round(3)


def hourly_meter(path, stamps, load, pv):
    flows = {"import (kWh)": load - pv, "export (kWh)": pv - load}
    sums = {name: each.clip(0).reshape(-1, 12).mean(1).round(6) for name, each in flows.items()}
    return write_table(path, stamps[::12], **sums), *sums.values()


def bills(task):
    sites = task.site.without_batteries(), task.site
    return [unaided_amounts(site, task.period)["bill"].sum() for site in sites]


def test_the_bill_with_no_battery_is_the_supplier_s(tmp_path):
    file, imported, exported = hourly_meter(tmp_path / "grid.csv", *restless_home())
    assert np.minimum(imported, exported).sum() > 0.03 * imported.sum()
    task = task_of(file, peak_price=3.1, **PRICES)
    supplier = 0.3 * imported.sum() - 0.08 * exported.sum() + 2.8 * imported.max()
    assert bills(task)[0] == pytest.approx(supplier)

    task, rows = task_of(file, **PRICES), task.rows("test")
    played = scorer_for(task).play(task.make_env("test"), make_policy("no_battery"), "test")
    assert played.measures["bill"] == pytest.approx((0.3 * imported - 0.08 * exported)[rows].sum())


def test_a_supplier_that_nets_each_step_bills_the_difference(tmp_path):
    file, imported, exported = hourly_meter(tmp_path / "grid.csv", *restless_home())
    net = imported - exported
    expected = (net * np.where(net > 0, 0.3, 0.08)).sum()
    assert bills(task_of(file, netted=True, **PRICES))[0] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_a_battery_saves_about_what_it_does_at_a_finer_step(tmp_path, seed):
    stamps, load, pv = restless_home(seed=seed)
    fine = write_table(tmp_path / "fine.csv", stamps, **{"load (kW)": load, "pv (kW)": pv})
    coarse = hourly_meter(tmp_path / "grid.csv", stamps, load, pv)[0]
    without, truth = bills(task_of(fine, **PRICES))
    for task in (task_of(coarse, **PRICES), task_of(fine, step=60, **PRICES)):
        found = bills(task)
        assert found[0] == pytest.approx(without)
        assert found[0] - found[1] == pytest.approx(without - truth, rel=0.05)


def test_meters_billed_together_offset_each_other_at_the_data_s_own_step(tmp_path):
    stamps, load, pv = restless_home(8)
    write_table(tmp_path / "a.csv", stamps, **{"load (kW)": load, "pv (kW)": pv})
    write_table(tmp_path / "b.csv", stamps, **{"load (kW)": load[::-1]})
    net = load + load[::-1] - pv
    task = task_of(str(tmp_path), billing="together", step=60, **PRICES)
    assert bills(task)[0] == pytest.approx((net * np.where(net > 0, 0.3, 0.08)).sum() / 12)


@pytest.mark.xdist_group("site_oracle")
def test_they_are_stored_and_every_copy_and_the_oracle_are_billed_for_them(tmp_path):
    task = task_of(hourly_meter(tmp_path / "grid.csv", *restless_home(8))[0], export_price=0.05)
    task.period.write(tmp_path / "period")
    np.testing.assert_array_equal(Period.read(tmp_path / "period").both_ways, task.period.both_ways)
    actions, score = solve(task, "test")
    results = play(task.make_env("test", copies=2), Replay(actions.repeat(2, axis=1))).results
    assert [each["score"] for each in results] == pytest.approx([score, score])


def test_a_second_meter_hides_only_the_flows_that_it_could_offset(tmp_path):
    """The home imports 1 kWh and exports 2 in each hour, and the shed takes 0.5 of that export."""
    stamps, one = times(8, 60), np.ones(8 * 24)
    write_table(tmp_path / "home.csv", stamps, **{"import (kWh)": one, "export (kWh)": 2 * one})
    write_table(tmp_path / "shed.csv", stamps, **{"import (kWh)": 0.5 * one})
    task = task_of(str(tmp_path), billing="together", **PRICES)
    assert bills(task)[0] == pytest.approx(8 * 24 * (0.3 * 1 - 0.08 * 1.5))


@pytest.mark.parametrize("layout", ["files", "columns"])
def test_phases_that_flow_opposite_ways_are_billed_as_the_supplier_s_meter_counts(tmp_path, layout):
    """The PV feeds one phase, and the load draws on another."""
    stamps = times(8, 15)
    load, pv = home_series(stamps)
    nets = {"L1": (0.2 * load - pv).round(4), "L2": (0.8 * load).round(4)}
    tables = {
        phase: {f"import {phase} (kW)": net.clip(0), f"export {phase} (kW)": (-net).clip(0)}
        for phase, net in nets.items()
    }
    if layout == "columns":
        tables = {"home": tables["L1"] | tables["L2"]}
    for name, columns in tables.items():
        write_table(tmp_path / f"{name}.csv", stamps, **columns)
    with pytest.raises(UserError, match=r"Set site\.phases to summed"):
        task_of(str(tmp_path), **PRICES)
    for phases, billed in {"summed": [sum(nets.values())], "separate": nets.values()}.items():
        expected = sum((net * np.where(net > 0, 0.3, 0.08)).sum() / 4 for net in billed)
        task = task_of(str(tmp_path), phases=phases, step=60, **PRICES)
        assert bills(task)[0] == pytest.approx(expected)
