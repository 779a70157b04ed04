"""Multi-agent PPO on the real RLlib."""

import os
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
from commands import LOOPBACK, addresses_in, call
from made_up import BATTERIES, edit_json, write_district
from team_toys import CREW, MENAGERIE, RECALL, Crew, Recall, assert_the_menagerie_has_learned

import rlyard
from rlyard.agents.marl.config import RLlibConfig
from rlyard.agents.marl.cross_play_agents import line_ups
from rlyard.agents.marl.rllib.policy import TeamPolicy
from rlyard.agents.marl.rllib.training import train
from rlyard.learning.validation import Judge
from rlyard.system.errors import UserError
from rlyard.system.local_ray import local_ray
from rlyard.tasks.district.adapters import DistrictParallelEnv
from rlyard.tasks.district.env import DistrictEnv
from rlyard.tasks.district.schema import read_district
from rlyard.tasks.district.sources import find_schema
from rlyard.tasks.district.team import DistrictTeam
from rlyard.tasks.parallel import ParallelTeam, environment_factory
from rlyard.tasks.rollout import mean_score, play
from rlyard.tasks.teams import episode_returns

pytestmark = pytest.mark.xdist_group("ray")
TESTS = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def ray():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(TESTS))  # For Ray's workers.
        with local_ray(cpus=4):
            yield


def assert_the_crew_has_learned(policy):
    team = ParallelTeam(Crew(), policy.config.shared)
    returns = episode_returns(team, policy.acts(team.roles), 2**31)
    assert (returns["early"], returns["late"]) == (4, 8) and returns["dial"] > -3


@pytest.mark.parametrize(("algorithm", "policies"), [("mappo", 2), ("ippo", 3)])
def test_unlike_agents_learn_and_their_saved_policies_play(ray, tmp_path, algorithm, policies):
    logged = {}
    config = RLlibConfig(algorithm=algorithm, **CREW)
    policy, progress = train(Crew, config, log=logged.__setitem__)
    policy.save(tmp_path / "policy")
    assert_the_crew_has_learned(rlyard.load_policy(tmp_path / "policy"))
    assert len(policy.actors) == policies
    assert progress.env_steps == max(logged) == (12 + 1) * 4 * (32 + 32 + 16)
    first, *_, last = logged.values()
    assert last["policy_0/entropy"] < first["policy_0/entropy"] <= np.log(2) + 1e-6


def test_a_stopped_run_goes_on_and_one_seed_gives_one_result(ray, tmp_path):
    def stop(env_steps, metrics):
        if len(logged) == 9:
            raise KeyboardInterrupt
        logged.append(metrics)

    config, file, logged, again = RLlibConfig(**CREW), tmp_path / "run.safetensors", [], []
    with pytest.raises(KeyboardInterrupt):
        train(Crew, config, log=stop, checkpoint=file)
    policy, _ = train(Crew, config, log=lambda _, each: again.append(each), checkpoint=file)
    assert len(again) == 12 - 8 and again[0] == logged[8]
    assert_the_crew_has_learned(policy)
    with pytest.raises(UserError, match="another seed"):
        train(Crew, config, seed=1, checkpoint=file)
    train(Crew, config.model_copy(update={"iterations": 1}), log=lambda _, each: again.append(each))
    assert again[-1] == logged[0]


def test_agents_of_every_action_space_learn_from_their_own_rewards(ray):
    make, logged = environment_factory("team_toys:Menagerie-v0"), []
    policy, _ = train(make, RLlibConfig(**MENAGERIE), log=lambda _, each: logged.append(each))
    assert_the_menagerie_has_learned(logged, policy.acts)


def assert_a_killed_run_ends_as_an_unbroken_one(config, file):
    def stop(env_steps, metrics):
        if len(stopped) == 6:
            raise KeyboardInterrupt
        stopped.append(metrics)

    unbroken, stopped, resumed = [], [], []
    first, _ = train(Recall, config, log=lambda _, each: unbroken.append(each))
    with pytest.raises(KeyboardInterrupt):
        train(Recall, config, log=stop, checkpoint=file)
    second, _ = train(Recall, config, log=lambda _, each: resumed.append(each), checkpoint=file)
    assert stopped[:4] + resumed == unbroken
    np.testing.assert_equal(
        *([w.numpy() for w in p.networks.state_dict().values()] for p in (first, second))
    )
    return second


def test_a_memory_is_learned_across_a_kill_and_used_in_cross_play(ray, tmp_path):
    config = RLlibConfig(**RECALL)
    assert_a_killed_run_ends_as_an_unbroken_one(config, tmp_path / "run").save(tmp_path / "policy")
    matches = line_ups("team_toys:Recall", [(0, str(tmp_path / "policy"))], 20)
    means = {(m["learned"], m["agent"]): np.mean(m["returns"]) for m in matches}
    assert means["all", "early"] == means["all", "late"] == means["only late", "late"] == 1
    assert means["only late", "early"] < 0.8


@pytest.mark.system
def test_remote_runners_and_learners_resume_their_memories_too(ray, tmp_path):
    config = RLlibConfig(env_runners=2, learners=2, **RECALL | {"iterations": 7})
    assert_a_killed_run_ends_as_an_unbroken_one(config, tmp_path / "run")


def test_a_shared_policy_beats_idle_batteries_on_a_district_of_another_size(ray, tmp_path):
    schema = write_district(tmp_path / "train", BATTERIES[:1] * 3)
    other = DistrictEnv(write_district(tmp_path / "other", BATTERIES[:1] * 5, seed=1))
    settings = {"iterations": 24, "environments": 2, "steps": 48, "initial_deviation": 0.1}
    settings |= {"discount": 0.95, "checkpoint_every": 8}
    config = RLlibConfig(observations=["hour", "electrical_storage_soc"], **CREW | settings)
    judge, logged = Judge(partial(mean_score, other), lower_is_better=True), {}
    make_env = partial(DistrictEnv, schema, copies=8)
    policy, _ = train(make_env, config, judge=judge, log=logged.__setitem__)
    scores = [each["validation/score"] for each in logged.values() if "validation/score" in each]
    assert mean_score(other, policy) == min(scores) < 0.9 and len(scores) == 3

    policy.save(tmp_path / "policy")
    command = ["-m", "rlyard", "simulate", "other", "--policy", "policy"]
    printed = call(tmp_path, "python", "-X", "importtime", *command)
    imported = {line.rpartition("|")[2].strip() for line in printed.splitlines()}
    assert f"{min(scores):.4f}" in printed and "torch" in imported and "ray" not in imported


def test_the_2021_set_s_unlike_buildings_train_on_the_real_citylearn(ray):
    district = read_district(find_schema("citylearn_challenge_2021")).first_days(1)

    def make_env():
        return DistrictParallelEnv(DistrictEnv(district, engine="citylearn"))

    policy, _ = train(make_env, RLlibConfig(iterations=1, environments=1, steps=30, width=8))
    assert {len(role.action_names) for role in policy.roles} == {2, 3}
    with DistrictEnv(district, engine="citylearn") as env:
        actions = play(env, policy).actions
        assert actions.any(axis=0).tolist() == (env.engine.action_high > 0).tolist()


def test_a_new_building_gets_the_mean_of_the_independent_learners(schema, tmp_path):
    roles = DistrictTeam(DistrictEnv(schema), share=False).roles
    policy = TeamPolicy(roles, RLlibConfig(algorithm="ippo"))
    env = DistrictEnv(write_district(tmp_path / "larger", [*BATTERIES, BATTERIES[0]]))
    policy.reset(env.context)
    actions = policy.act(env.reset()[[0, 0, 0, 0]]).ravel()
    assert len(set(actions)) == 4 and actions[3] == pytest.approx(actions[:3].mean())
    edit_json(schema, lambda s: s["buildings"]["Building_2"].update(inactive_observations=["hour"]))
    with pytest.raises(UserError, match="observations and actions of Building_2"):
        policy.reset(DistrictEnv(schema).context)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"observations": ["hor"]}, "Did you mean hour"),
        ({"env_runners": 9}, "more than environments"),
        ({"gpus_per_learner": 64}, "more GPUs than"),
    ],
)
def test_what_can_t_work_is_refused_before_ray_starts(schema, monkeypatch, settings, message):
    monkeypatch.delattr("rlyard.agents.marl.rllib.training.local_ray")
    with pytest.raises(UserError, match=message):
        train(partial(DistrictEnv, schema), RLlibConfig(**settings))


def test_an_environment_s_own_error_ends_the_run(ray):
    broken = type("Broken", (Crew,), {"step": lambda self, actions: 1 / 0})
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        train(broken, RLlibConfig(**CREW))


@pytest.mark.system
def test_one_seed_gives_one_result_in_processes_that_order_sets_differently():
    code = "from team_toys import Crew; from rlyard.agents.marl.rllib.training import *\n"
    code += "train(Crew, RLlibConfig(iterations=1, algorithm='ippo'), log=print)"
    first, second = (call(TESTS, "env", f"PYTHONHASHSEED={n}", "python", "-c", code) for n in "12")
    assert first == second and "policy_2/value_loss" in first


def test_ray_listens_on_loopback_alone_with_a_home_of_its_own(ray):
    (server,) = (p for p in psutil.Process().children(recursive=True) if p.name() == "raylet")
    home = Path(server.environ()["HOME"])
    assert home != Path.home() and (home / "ray_bootstrap_config.yaml").read_text() == "{}\n"
    assert server.environ()["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] == "0"
    (store,) = (part for part in server.cmdline() if part.startswith("--object_store_memory="))
    assert int(store.partition("=")[2]) < 2**30  # Not a share of the machine's memory.
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    addresses = {each.laddr.ip for process in family for each in process.net_connections()}
    assert addresses and addresses <= LOOPBACK


@pytest.mark.system
def test_remote_runners_and_learners_learn_too(ray):
    assert_the_crew_has_learned(train(Crew, RLlibConfig(env_runners=2, learners=2, **CREW)).policy)


@pytest.mark.system
@pytest.mark.skipif(not shutil.which("strace") or os.geteuid(), reason="needs strace, and root")
def test_training_tries_no_address_but_loopback_and_leaves_the_home_alone(tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "run.py").write_text(
        "from team_toys import Crew\n"
        "from rlyard.agents.marl.rllib.training import RLlibConfig, train\n"
        "train(Crew, RLlibConfig(iterations=1, env_runners=1, learners=2))"
    )
    traced = "ip link set lo up && strace -f --seccomp-bpf -e connect,sendto -o trace python run.py"
    variables = f"HOME={tmp_path / 'home'}", f"PYTHONPATH={TESTS}"
    call(tmp_path, "env", *variables, "unshare", "--net", "sh", "-c", traced)
    assert addresses_in(tmp_path / "trace") <= LOOPBACK
    assert not list((tmp_path / "home").glob("*ray*"))


@pytest.mark.parametrize("module", ["agents.marl.rllib.algorithm", "compat.rllib_mbmpo"])
@pytest.mark.system
def test_an_optimiser_can_be_made_after_rllib_has_loaded_a_renderer(module, tmp_path):
    code = f"import rlyard.{module}, torch; torch.optim.Adam([torch.ones(1)]); print('made')"
    assert "made" in call(tmp_path, "env", "MUJOCO_GL=osmesa", "python", "-c", code)
