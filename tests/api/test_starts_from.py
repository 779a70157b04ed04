"""`starts_from` in `rlyard.train`. learning/test_contract.py has each algorithm's own part."""

import json
from dataclasses import replace

import numpy as np
import pytest
from team_toys import Crew
from toys import Count, Match, match_data

import rlyard
from rlyard.system.errors import UserError

FEW = {"train": 2, "validation": 5, "test": 5}
QUICK = {
    "bc": {"updates": 4},
    "iql": {"updates": 4},
    "ppo": {"steps": 64, "environments": 2, "rollout_steps": 16, "epochs": 1},
    "sac": {"steps": 20, "random_steps": 4, "batch_size": 4},
}
SEEN = np.float32([[-1], [-0.3], [0.1], [1]])


@pytest.fixture(scope="module")
def env():
    return rlyard.make_env(Match, episodes=FEW)


@pytest.fixture(scope="module")
def source(env):
    data = match_data(episodes=20, skill=0.9)
    return train("bc", env, data=data, updates=30, width=8, layers=1, learning_rate=0.03)


def train(*arguments, **settings):
    return rlyard.train(*arguments, progress=False, **settings)


def data_for(algorithm):
    return {"data": match_data(episodes=3)} if algorithm in ("bc", "iql") else {}


def actions_of(policy):
    policy.reset()
    return np.array([policy.predict(each) for each in SEEN])


def experience_of(policy, folder):
    policy.save(folder)
    return json.loads((folder / "config.json").read_text())["experience"]


@pytest.mark.parametrize("algorithm", QUICK)
def test_any_baseline_takes_over_a_cloned_policy_with_its_sizes(env, source, algorithm):
    nothing = {"steps" if "steps" in QUICK[algorithm] else "updates": 0}
    policy = train(algorithm, env, starts_from=source, **nothing, **data_for(algorithm))
    assert policy.algorithm == algorithm
    np.testing.assert_array_equal(actions_of(policy), actions_of(source))


def test_steps_add_up_along_a_chain_and_the_source_is_left_alone(env, source, tmp_path):
    before = actions_of(source)
    first = train("ppo", env, starts_from=source, **QUICK["ppo"])
    first.save(tmp_path / "first")
    second = train("sac", env, starts_from=tmp_path / "first", **QUICK["sac"])
    counted = {"env_steps": 120 + 64 + 20, "used_data": True, "is_complete": True}
    assert experience_of(second, tmp_path / "second") == counted
    np.testing.assert_array_equal(actions_of(source), before)

    stored = json.loads((file := tmp_path / "first/config.json").read_text())
    del stored["experience"]  # As an earlier release wrote it.
    file.write_text(json.dumps(stored))
    third = train("ppo", env, starts_from=str(file.parent), **QUICK["ppo"])
    counted = {"env_steps": 64, "used_data": False, "is_complete": False}
    assert experience_of(third, tmp_path / "third") == counted


def test_the_start_is_kept_if_training_only_makes_it_worse(env, source):
    wrong = match_data(episodes=20, skill=0.01)
    policy = train(
        "bc", env, data=wrong, starts_from=source, updates=40, validations=1, learning_rate=0.1
    )
    np.testing.assert_array_equal(actions_of(policy), actions_of(source))


def test_new_logs_alone_get_the_policy_s_bounds(source, tmp_path):
    rows = [f"{n},{s},{3 + s * (1 + n / 99)},1,{s > 0}" for n in range(20) for s in (-1, 1)]
    (file := tmp_path / "new.csv").write_text(
        "\n".join(["episode,obs_0,action,reward,done", *rows])
    )
    policy = train("bc", data=file, starts_from=source, updates=0)
    np.testing.assert_array_equal(actions_of(policy), actions_of(source))


def test_what_cannot_work_is_refused(env, source, tmp_path):
    plain = train("ppo", env, width=8, **QUICK["ppo"])
    recurrent = train("ppo", env, width=8, recurrent=True, **QUICK["ppo"])
    source.save(damaged := tmp_path / "damaged")
    (damaged / "weights.safetensors").write_bytes(b"cut")
    discrete = rlyard.make_env(Match, discrete=True, episodes=FEW)
    for message, algorithm, task, start, settings in [
        ("width is 16, but the policy has 8", "ppo", env, source, {"width": 16}),
        ("one of bc, but dt starts only from dt", "dt", env, source, {}),
        ("mpc can't start from a policy", "mpc", "district", source, {}),
        ("SAC squashes them", "sac", env, plain, {}),
        ("is recurrent, so only ppo", "bc", env, recurrent, {}),
        ("other observations", "bc", rlyard.make_env(Count, episodes=FEW), source, {}),
        ("other actions", "ppo", discrete, source, {}),
        ("not a policy's folder", "ppo", env, tmp_path, {}),
        ("weights.safetensors is missing or damaged", "ppo", env, damaged, {}),
        ("not a dict", "ppo", env, {}, {}),
        ("Give models:/MODEL@champion", "ppo", env, "champion", {}),
    ]:
        with pytest.raises(UserError, match=f"^starts_from: .*{message}"):
            train(algorithm, task, starts_from=start, **settings)
    with pytest.raises(UserError, match="updates is 0"):
        train("bc", env, updates=0)


def test_a_decision_transformer_keeps_its_target_and_horizon(env):
    sizes = {"width": 8, "layers": 1, "context": 2, "updates": 5}
    source = train("dt", env, data=match_data(episodes=5), **sizes)
    data = match_data(episodes=4)
    data = replace(data, episodes=[piece for each in data.episodes for piece in each.pieces(3)])
    policy = train("dt", env, data=data, starts_from=source, updates=0)
    assert policy.target_return == source.target_return
    assert rlyard.evaluate(policy, env).tolist() == rlyard.evaluate(source, env).tolist()


@pytest.mark.system
@pytest.mark.parametrize("more", [{}, {"recurrent": True}])
def test_a_team_goes_on_from_its_policy(more, tmp_path):
    sizes = {"environments": 2, "steps_per_iteration": 16}
    source = train("mappo", Crew, iterations=2, width=8, **sizes, **more)
    copied = train("mappo", Crew, starts_from=source, iterations=0)
    assert rlyard.evaluate(copied, Crew, 3).tolist() == rlyard.evaluate(source, Crew, 3).tolist()
    tuned = train("mappo", Crew, starts_from=source, iterations=2, **sizes)
    steps = [experience_of(each, tmp_path / "p")["env_steps"] for each in (source, copied, tuned)]
    assert steps[0] == steps[1] < steps[2]
    with pytest.raises(UserError, match="one of mappo, but ippo starts only from ippo"):
        train("ippo", Crew, starts_from=source)
