"""A washing machine that is never started counts in the score and in the reward."""

import numpy as np
import pytest
from made_up import BATTERIES, edit_json, write_csv, write_district

from rlyard.agents.rules.district.hourly import HourlyRule
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.rollout import play


def with_washing_machine(folder):
    """The episode starts at row 2. Of its four cycles, the first and the third are due."""
    schema = write_district(folder, BATTERIES[:2], days=2)
    header = ["profile_id", "duration_steps", "total_energy_kwh", "load_profile"]
    write_csv(folder / "profiles.csv", header, [["wash", 2, 3, "[2, 1]"]])
    times = [f"{name}_time_step" for name in ("earliest_start", "latest_start", "deadline")]
    cycles = [(8, 12, 14, True), (16, 18, 20, False), (30, 33, 35, True), (47, 47, 49, True)]
    rows = [[f"cycle{n}", "wash", 1, *cycle] for n, cycle in enumerate(cycles)]
    write_csv(
        folder / "cycles.csv", ["cycle_id", "profile_id", "priority", *times, "must_run"], rows
    )

    def add(values):
        files = {"cycle_profiles_file": "profiles.csv", "flexibility_schedule_file": "cycles.csv"}
        values["buildings"]["Building_2"]["deferrable_appliances"] = {"washer": files}
        values["actions"]["deferrable_appliance"] = {"active": True}
        values["simulation_start_time_step"] = 2

    edit_json(schema, add)
    return schema


def test_never_washing_ranks_below_washing_at_once_or_at_the_last_moment(tmp_path):
    with DistrictEnv(with_washing_machine(tmp_path / "district"), "citylearn-3", copies=2) as env:
        at_once = play(env, HourlyRule(np.zeros(24))).results[0]
        starts = np.zeros((4, 2))
        starts[1, env.context.action_names.index("deferrable_appliance_washer")] = 1
        env.reset()
        rewards = [env.step(starts * (row in (10, 31))).rewards for row in range(env.steps)]
        late, never = env.results()
    assert at_once["score"] == pytest.approx(1, abs=1e-5)
    assert [each["cycles_missed"] for each in (at_once, late, never)] == [0, 0, 2]
    assert never["emission"] < late["emission"] and never["score"] > late["score"] + 1
    returns = np.sum(rewards, axis=0)
    assert returns[:2].sum() > returns[2:].sum()
