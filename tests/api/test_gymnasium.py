"""The public API on Gymnasium environments, in each form in which a user may give one."""

import copy
import json
import random
import subprocess
import sys
import threading
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from api_toys import SHORT, Everything, Guess, by_hand, write_log
from env_toys import Boiler, GlobalLuck, boiler_with
from gymnasium.wrappers import NormalizeObservation, NormalizeReward, TransformObservation
from toys import Match

import rlyard
from rlyard.agents.loading import make_policy
from rlyard.cli.policies import export
from rlyard.system.errors import UnsupportedSpaceError, UserError
from rlyard.tasks.gymnasium.wrappers import FlatSpaces

FEW = {"train": 2, "validation": 2, "test": 3}


def few(env, **settings):
    return rlyard.make_env(env, episodes=FEW, **settings)


def train(algorithm, env, **changes):
    return rlyard.train(algorithm, env, **{"progress": False} | SHORT[algorithm] | changes)


@pytest.fixture(scope="module")
def match():
    return few(Match)


def test_the_public_names_are_these_and_importing_them_is_put_off():
    assert rlyard.__all__ == ["evaluate", "load_dataset", "load_policy", "make_env", "train"]
    assert [name for name in dir(rlyard) if name[0] != "_"] == rlyard.__all__
    policy = rlyard.load_policy.__globals__["Policy"]
    public = {name for name in vars(policy) if name[0] != "_"}
    assert public == {"reset", "predict", "act", "save", "findings"}
    light = ["rlyard.migrations", "rlyard.migrations.old_scripts"]
    code = (
        "import sys, rlyard; print([m for m in sys.modules if m.startswith(('rlyard.', 'numpy'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == f"{light}\n"


@pytest.mark.parametrize("algorithm", ["ppo", "sac", "dt", "bc", "iql", "dreamer", "mbmpo"])
def test_a_loop_a_saved_policy_and_evaluate_all_agree(algorithm, match, tmp_path):
    policy = train(algorithm, match)
    copied, returns = copy.deepcopy(policy), rlyard.evaluate(policy, match)
    assert len(returns) == 3
    policy.save(tmp_path)
    for each in (policy, rlyard.load_policy(tmp_path), copied):
        assert by_hand(each, match, 3) == pytest.approx(returns, abs=1e-4)
    assert rlyard.evaluate(make_policy(str(tmp_path)), match) == pytest.approx(returns)


def test_ppo_learns_a_discrete_action_with_its_start():
    env = few(Match, discrete=True)
    policy = train("ppo", env, steps=1024, rollout_steps=64, epochs=10, discount=0.5)
    assert rlyard.evaluate(policy, env, episodes=5).tolist() == [6] * 5
    actions = [policy.predict([sign]) for sign in (-1, 1)]
    assert actions == [3, 4] and {type(each) for each in actions} == {int}


@pytest.mark.parametrize("has_box", [False, True])
@pytest.mark.parametrize("algorithm", ["ppo", "dreamer"])
def test_nested_spaces_and_masks_are_the_environment_s_own(algorithm, has_box, tmp_path):
    env = few(Everything, has_box=has_box)
    train(algorithm, env).save(tmp_path)
    policy = rlyard.load_policy(tmp_path)
    assert by_hand(policy, env, 3) == pytest.approx(rlyard.evaluate(policy, env), abs=1e-4)
    assert len(by_hand(policy, Everything(has_box), 3)) == 3  # Its step checks every action.


def test_a_mask_comes_from_the_caller_or_from_the_environment_s_method():
    masked = boiler_with(action_masks=lambda self: np.arange(2) == self.is_hot)
    policy, env = train("ppo", few(masked)), masked()
    with pytest.warns(UserWarning, match="learned under an action mask"):
        policy.predict([50.0])
    assert [policy.predict([50.0], mask=mask) for mask in ([1, 0], [0, 1])] == [0, 1]
    policy.reset(env)
    assert by_hand(policy, env, 4) == [100] * 4


def test_a_policy_that_needs_the_reward_says_so(match):
    policy, seen = train("dt", match), np.float32([1])
    policy.predict(seen)
    with pytest.raises(UserError, match=r"predict\(observation, reward\)"):
        policy.predict(seen)
    assert policy.predict(seen, 1.0) in match.action_space

    class Greedy(Guess):
        def act(self, observations, rewards):
            return super().act(observations, rewards) + 0 * rewards[:, None]

    for learner, needs_it in ((Guess, False), (Greedy, True)):
        own = rlyard.train(learner, match, progress=False)
        own.predict(seen)
        if needs_it:
            with pytest.raises(UserError, match="needs the reward"):
                own.predict(seen)
        else:
            assert own.predict(seen) == 5


def test_a_class_of_one_s_own_is_trained_saved_and_found_again(match, tmp_path, monkeypatch):
    policy = rlyard.train(Guess, match, gain=np.float64(-2), progress=False)
    assert rlyard.evaluate(policy, match).tolist() == [0, 0, 0]
    policy.save(tmp_path / "a")
    monkeypatch.setattr("rlyard.agents.own._OFFERED", {})
    assert rlyard.load_policy(tmp_path / "a").gain == -2
    monkeypatch.setattr("rlyard.agents.own._OFFERED", {})
    with monkeypatch.context() as patch, pytest.raises(UserError, match="the class as `learner`"):
        patch.delitem(sys.modules, "api_toys")
        rlyard.load_policy(tmp_path / "a")
    assert rlyard.load_policy(tmp_path / "a", learner=Guess).gain == -2
    named = rlyard.train("api_toys:Guess", match, progress=False)
    assert by_hand(named, match, 2) == [6, 6]


def test_an_instance_is_copied_and_left_as_it_was():
    base = Boiler()
    inner = TransformObservation(base, lambda seen: seen + 0 * base.time + base.is_hot, None)
    env = NormalizeReward(NormalizeObservation(inner))
    env.reset(seed=5)
    before = env.env.obs_rms.count, base.np_random.bit_generator.state, base.time
    for given in (env, lambda: env):
        own = few(given)
        readings = {round(float(own.reset()[0][0]) - 0.5) for _ in range(12)}
        assert readings == {40, 61}  # They are raw, and the wrapper read its own copy.
        assert own.step(own.unwrapped.is_hot)[1] == 25
    policy = train("ppo", own)
    assert (env.env.obs_rms.count, base.np_random.bit_generator.state, base.time) == before
    policy.reset(env)
    with pytest.raises(UserError, match="takes raw observations"):
        policy.predict(env.reset()[0])


def test_a_change_to_a_mujoco_instance_reaches_its_copies():
    env = gymnasium.make("InvertedPendulum-v5")
    env.unwrapped.model.opt.gravity[2] = -1
    assert few(env).unwrapped.model.opt.gravity[2] == -1


def test_only_the_returned_environment_renders():
    env = few("CartPole-v1", render_mode="rgb_array")
    env.reset()
    assert env.render().shape == (400, 600, 3) and env.spec.id == "CartPole-v1"
    assert rlyard.make_env(env, split="train").render_mode is None


def test_the_splits_have_their_own_episodes_and_global_luck_follows_them():
    env, policy = few(GlobalLuck), train("ppo", few(Boiler))
    validation = rlyard.make_env(env, split="validation")
    assert by_hand(policy, env, 3) == rlyard.evaluate(policy, env).tolist()
    assert by_hand(policy, validation, 2) == rlyard.evaluate(policy, validation).tolist()
    many = rlyard.evaluate("random", env, 260)
    assert len({*many, *rlyard.evaluate(policy, env, split="validation")}) == 262


@pytest.mark.parametrize("algorithm", ["ppo", "sac", "dreamer", "mbmpo"])
def test_steps_counts_the_environment_s_steps_of_training(algorithm, monkeypatch):
    from rlyard.tasks.gymnasium.task import GymnasiumTask

    taken, make_batch = [], GymnasiumTask._batch

    def counting(task, split, *arguments, **named):
        batch = make_batch(task, split, *arguments, **named)
        if split == "train":
            step = batch.step
            batch.step = lambda actions: taken.append(len(actions)) or step(actions)
        return batch

    env = few(Match, action_repeat=2)
    monkeypatch.setattr(GymnasiumTask, "_batch", counting)
    train(algorithm, env, steps=128)
    assert 2 * sum(taken) == 128


def test_the_caller_s_state_and_folder_are_left_alone(match, tmp_path, monkeypatch, capsys):
    def state():
        generators = random.getstate(), np.random.get_state()[1].tolist()
        return *generators, torch.get_rng_state().tolist(), torch.get_num_threads()

    monkeypatch.chdir(tmp_path)
    torch.set_num_threads(2)
    try:
        before = state()
        first = rlyard.evaluate(train("ppo", match), match)
        assert state() == before
    finally:
        torch.set_num_threads(1)
    assert not list(tmp_path.iterdir()) and capsys.readouterr() == ("", "")
    assert rlyard.evaluate(train("ppo", match, progress=True), match).tolist() == first.tolist()
    assert "PPO [####################] 100%" in capsys.readouterr().out
    assert rlyard.evaluate(train("ppo", match, seed=1), match).tolist() != first.tolist()


def test_the_documented_batched_way_plays_a_gymnasium_environment(match):
    policy, env = train("dt", match), FlatSpaces(Match())
    observation, _ = env.reset(seed=0)
    policy.reset(env.context)
    batched = policy.act(observation[None], np.zeros(1))
    policy.reset(env.context)
    single = policy.act(observation, 0.0)
    env.step(single)
    policy.reset()
    assert batched[0] == single == policy.predict(observation)


def test_a_changed_target_return_is_saved(match, tmp_path):
    policy = train("dt", match)
    policy.target_return = 4.5
    policy.save(tmp_path / "dt")
    assert rlyard.load_policy(tmp_path / "dt").target_return == 4.5


@pytest.mark.system
def test_a_saved_policy_exports(match, tmp_path):
    train("bc", match).save(tmp_path / "bc")
    export(str(tmp_path / "bc"), tmp_path / "bc.onnx")
    assert (tmp_path / "bc.onnx").stat().st_size


def test_logs_train_with_an_environment_or_without_one(tmp_path):
    log = write_log(tmp_path / "log.npz", Match(discrete=True), lambda seen: 3 + int(seen[0] > 0))
    env, small = few(Match, discrete=True), {"updates": 5, "width": 8, "episodes": 1}
    policies = [
        train("bc", env, data=log, updates=60),
        train("bc", None, data=rlyard.load_dataset(log, model=small), updates=60),
        train("bc", None, data=rlyard.load_dataset(log, model={"enabled": False}), updates=60),
    ]
    assert [by_hand(each, env, 2) for each in policies] == [[6, 6]] * 3
    with pytest.raises(UserError, match="PPO needs an environment"):
        train("ppo", None, data=rlyard.load_dataset(log, model={"enabled": False}))


def test_a_table_s_columns_and_listed_actions_are_keywords(tmp_path):
    rows = [f"{n // 5},{n % 2},{(18, 22)[n % 2]},1" for n in range(60)]
    (tmp_path / "log.csv").write_text("\n".join(["episode,T,valve,gain", *rows]))
    columns = {"observations": "T", "actions": "valve", "reward": "gain"}
    data = rlyard.load_dataset(tmp_path / "log.csv", action_space=(18, 20, 22), **columns)
    train("bc", None, data=data, updates=60).save(tmp_path / "policy")
    policy = rlyard.load_policy(tmp_path / "policy")
    assert [policy.predict([seen]).tolist() for seen in (0, 1)] == [[18], [22]]


def test_logs_of_a_grid_world_s_cells_fit_its_environment(tmp_path):
    env = few("FrozenLake-v1", is_slippery=False)
    path = {0: 1, 4: 1, 8: 2, 9: 1, 13: 2, 14: 2}
    policy = train("bc", env, data=write_log(tmp_path / "log.npz", env, path.get), updates=100)
    assert by_hand(policy, env, 1) == [1]
    policy.save(folder := tmp_path / "policy")
    config = json.loads((folder / "config.json").read_text())
    del config["spaces"]  # As an earlier release wrote it.
    (folder / "config.json").write_text(json.dumps(config))
    assert by_hand(rlyard.load_policy(folder), env, 1) == [1]


def test_normalised_actions_get_the_bounds_of_the_environment(match, tmp_path):
    log = tmp_path / "log.npz"
    signs = np.tile([[-1.0], [1.0]], (30, 1))
    np.savez(log, observations=signs, actions=signs, rewards=np.ones(60), timeouts=signs[:, 0] > 0)
    fitted = rlyard.load_dataset(log, match, actions_normalized=True)
    assert fitted.episodes[0].actions.tolist() == [[1], [5]]
    for data in (fitted, rlyard.load_dataset(log, actions_normalized=True)):
        assert rlyard.evaluate(train("bc", match, data=data, updates=60), match).min() > 5.5


@pytest.mark.parametrize(
    ("algorithm", "keywords", "message"),
    [
        ("dreemer", {}, "Did you mean dreamer"),
        ("ppo", {"widht": 3}, "no setting widht. Did you mean width"),
        ("ppo", {"sed": 3}, "Did you mean seed"),
        ("dreamer", {"rssm": {"hiden": 3}}, "Did you mean hidden"),
        ("ppo", {"steps": 2.5}, "should be a whole number"),
        ("ppo", {"seed": -1}, "seed is -1"),
        ("dt", {"steps": 100}, "Set its length with updates"),
        ("mbmpo", {"steps": 100, "steps_per_iteration": 5}, "only one of the two"),
        ("apg", {}, "not made for Match. Choose from: bc, dreamer, dt, iql, mbmpo, ppo, sac"),
        ("random", {}, "nothing to train"),
        ("ppo", {"data": "log.npz"}, "learns from no data"),
        ("bc", {"data": {"observations": []}}, "np.savez"),
        ("bc", {"collect": {"mix": {"it": {"policy": "mpc"}}}}, "mpc can't teach"),
        (Guess, {"gian": 1}, "Did you mean gain"),
        (Guess, {"gain": print}, "is stored with the policy"),
        (Guess(), {}, "Give the class Guess itself"),
        (Match, {}, "must be a subclass"),
    ],
)
def test_a_mistake_is_named(algorithm, keywords, message, match):
    with pytest.raises(UserError, match=message):
        rlyard.train(algorithm, match, **keywords)


def test_an_environment_that_can_t_be_used_is_refused_with_a_remedy():
    with pytest.raises(UnsupportedSpaceError, match="SAC needs continuous actions"):
        train("sac", few(Boiler))
    with pytest.raises(UserError, match="own tasks are"):
        rlyard.make_env("distrct")
    locked = Boiler()
    locked.lock = threading.Lock()
    with pytest.raises(UserError, match="Give a function that makes a new one"):
        rlyard.make_env(locked)
    unseeded = boiler_with(observe=lambda self: np.random.default_rng().random(1, np.float32))
    with pytest.raises(UserError, match=r"make_env\(env, seedable=False\)"):
        rlyard.make_env(unseeded)
    assert len(rlyard.evaluate("random", few(unseeded, seedable=False))) == 3


NOTEBOOK = """
import asyncio, sys
import gymnasium, numpy as np, rlyard
from rlyard.agents.own import Learner

class Coin(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return self.side, {}
    def step(self, action):
        return self.side, float(action == self.side), True, False, {}

class Copycat(Learner):
    def train(self, job): return {"steps": np.array(job.data.steps)}
    def load(self, weights): pass
    def reset(self, context): pass
    def act(self, observations, rewards): return observations.argmax(1)

async def cell():
    rlyard.train("ppo", lambda: Coin(), steps=8, environments=2, rollout_steps=4, batch_size=8)
    rlyard.train(Copycat, Coin()).save("copycat")
    print(rlyard.evaluate(rlyard.load_policy("copycat"), Coin, episodes=3))

asyncio.run(cell())
print(sys.modules.keys() & {"dvc", "prefect", "mlflow", "rlyard.pipeline", "rlyard.tracking"})
"""


def test_code_with_no_source_file_trains_in_an_event_loop_without_the_orchestration(tmp_path):
    printed = subprocess.check_output([sys.executable, "-c", NOTEBOOK], cwd=tmp_path, text=True)
    assert printed.splitlines()[-2:] == ["[1. 1. 1.]", "set()"]
    assert [each.name for each in Path(tmp_path).iterdir()] == ["copycat"]
    with pytest.raises(UserError, match="Copycat was defined in a notebook or script"):
        rlyard.load_policy(tmp_path / "copycat")
