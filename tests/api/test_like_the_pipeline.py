"""`rlyard.train` has the pipeline's defaults, and gives its weights and scores."""

import json
import shutil
from pathlib import Path

import pytest
from api_toys import SHORT, by_hand
from in_process import run_stages
from made_up import write_splits

import rlyard
from rlyard.agents.registry import trainable
from rlyard.api.collecting import collect_config
from rlyard.api.settings import RunOptions, plan_for
from rlyard.api.sources import Source
from rlyard.pipeline.params import by_task, task_learners
from rlyard.pipeline.params.file import ParamsEdit, read_params
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.files import folder_hash

EPISODES = {"train": 2, "validation": 2, "test": 3}
MIX = {
    "hourly": {"policy": "hourly_rule", "noise": 0.1},
    "greedy": {"policy": "greedy_rule", "weight": 2},
}


def study(root, values, preset=None):
    create_workspace(root, preset)
    ParamsEdit(root, values).write()
    return root


def block(key, values):
    return {f"{key}.{name}": value for name, value in values.items()}


@pytest.mark.parametrize(
    ("preset", "task"),
    [(None, "district"), ("heat", "district"), ("site", "site"), (None, "Pendulum-v1")],
)
def test_the_defaults_are_those_of_a_new_workspace(preset, task, tmp_path):
    listed = ["ppo", "sac", "bc", "iql"]
    values = {"tasks": [task], "train.learners": listed}
    params = read_params(study(tmp_path / "study", values, preset))
    kind, compared = params.kind_of(task), set()
    for learner in task_learners.learners_of(params, task):
        if not learner.lacking:
            plan = plan_for(learner.name, kind, task, {}, RunOptions())
            assert (plan.algorithm, plan.config) == (learner.algorithm, learner.config)
            compared.add(learner.name)
    assert compared >= {*listed, "dt", "dreamer", "mbmpo"}
    assert (compared >= {"apg", "hourly_rule"}) == (task != "Pendulum-v1")
    assert ("mappo" in compared) == ("team" in kind.provides) and compared <= trainable().keys()
    source = Source(task, kind, None, Path())
    assert collect_config(source, {}) == by_task.collect_config(params, task)


def assert_same_folder(policy, stored, scratch):
    policy.save(scratch / "saved")
    assert folder_hash(scratch / "saved") == folder_hash(stored)
    shutil.rmtree(scratch / "saved")


def stored_test_score(root, task, agent):
    records = json.loads((root / "results" / task / "evaluation.json").read_text())
    return next(r["score"] for r in records if (r["agent"], r["split"]) == (agent, "test"))


def test_a_gymnasium_task_gets_the_stage_s_policies_and_scores(tmp_path):
    task, mbmpo = "CartPole-v1", SHORT["mbmpo"] | {"steps": 32, "learns_from": "none"}
    values = {"tasks": [task], "seeds": [3], "gymnasium.episodes": EPISODES}
    values |= {"train.learners": ["ppo"], "train.ppo": SHORT["ppo"], "train_marl.tasks": []}
    values |= block("train_dt", SHORT["dt"]) | block("train_mbmpo", mbmpo)
    values |= block("train_world_model", SHORT["dreamer"])
    run_stages(root := study(tmp_path / "study", values), "evaluate")
    env = rlyard.make_env(task, episodes=EPISODES)
    ways = [("ppo", {}), ("mbmpo", {}), ("dreamer", {"collect": {}}), ("dt", {})]
    ways += [("dt", {"data": root / "data" / task / "offline"})]
    for name, more in ways:
        policy = rlyard.train(name, env, seed=3, progress=False, **SHORT[name], **more)
        assert_same_folder(policy, stored := root / "models" / task / name / "seed-3", tmp_path)
        returns = rlyard.evaluate(policy, env)
        assert returns.mean() == stored_test_score(root, task, name)
        assert by_hand(rlyard.load_policy(stored), env, 3) == returns.tolist()


@pytest.mark.system
def test_the_district_gets_the_stage_s_policies_and_scores(tmp_path):
    splits, collect = write_splits(tmp_path / "splits"), {"mix": MIX, "episodes": 3}
    values = block("district", splits) | block("collect", collect) | block("train_dt", SHORT["dt"])
    unused = ("fit_mpc", "train_apg", "solve_oracle", "train_world_model", "train_mbmpo")
    values |= {f"{stage}.enabled": False for stage in unused}
    values |= {"train_marl.tasks": [], "evaluate.referee": False}
    run_stages(root := study(tmp_path / "study", values), "evaluate")
    env = rlyard.make_env("district", **splits)
    for more in ({"collect": collect}, {"data": root / "data/district/offline"}):
        policy = rlyard.train("dt", env, progress=False, **SHORT["dt"], **more)
        assert_same_folder(policy, root / "models/district/dt/seed-0", tmp_path)
    expected = stored_test_score(root, "district", "dt")
    for each in (env, root / "data/district/prepared"):
        assert rlyard.evaluate(policy, each, measure="score").tolist() == [expected]
