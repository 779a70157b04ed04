"""Each check on a real run that has its fault, and on one that doesn't."""

import functools
from contextlib import closing

import numpy as np
import pytest
from faulty_tasks import (
    Cliff,
    Follow,
    Forbidding,
    Needle,
    Pair,
    Sort,
    anywhere,
    far_from_the_cliff,
    of_mixed_quality,
    of_one_quality,
    recorded,
)

import rlyard
from rlyard.agents.baselines.bc.training import BCTrainer
from rlyard.agents.own import Learner
from rlyard.system.local_ray import local_ray
from rlyard.system.settings import merged

SMALL = {
    "ppo": {"environments": 4, "rollout_steps": 64, "batch_size": 256, "width": 16, "epochs": 4}
    | {"validations": 6, "log_every": 256, "discount": 0.5},
    "sac": {"width": 16, "batch_size": 32, "random_steps": 50, "log_every": 40, "validations": 5},
    "iql": {"width": 16, "batch_size": 64, "log_every": 10},
    "bc": {"width": 16, "batch_size": 64},
    "dt": {"context": 2, "width": 16, "layers": 1, "heads": 1, "warmup_updates": 5},
    "mbmpo": {"width": 16, "meta_steps": 4, "horizon": 3, "discount": 0.5, "warm_up": 2}
    | {"meta_learning_rate": 0.02, "novelty_share": 0, "meta_epochs": 2, "minibatches": 1}
    | {"ensemble": {"members": 2, "width": 16, "max_updates": 60}},
    "dreamer": {"imag_horizon": 2, "imag_starts": 64, "actor_warmup": 0, "discount": 0.5}
    | {"dataset": {"batch": 16, "length": 4}, "rssm": {"hidden": 16, "deter": 16, "stoch": 4}}
    | {"actor_opt": {"lr": 5e-3}, "expl_behavior": "greedy", "prefill": 200, "pretrain": 0}
    | {"train_every": 4, "log_every": 80, "eval_every": 160},
    "mappo": {"environments": 4, "steps_per_iteration": 30, "width": 16, "discount": 0.5}
    | {"epochs": 2, "minibatches": 1},
    "apg": {"width": 16, "head_width": 16, "batch_size": 24, "days": 1, "log_every": 4},
}
OFFLINE_DREAMER = {"steps": 0, "pretrain": 100, "eval_every": 0}
OFFLINE_MBMPO = {"iterations": 2, "steps_per_iteration": 0, "meta_steps": 12}
CARTPOLE = {"env": "CartPole-v1", "discount": 0.99}
TINY, HUGE = functools.partial(Sort, scale=1e-5), functools.partial(Follow, scale=1e5)


def case(algorithm, check, env, player=None, slow=False, name="", **settings):
    label = "-".join(filter(None, [algorithm, check or "healthy", name]))
    marks = [pytest.mark.system] if slow else []
    return pytest.param(algorithm, check, env, player, settings, id=label, marks=marks)


CASES = [
    case("ppo", "no_reward", Needle, steps=256),
    case("ppo", "no_reward", Needle, steps=256, recurrent=True, name="recurrent"),
    case("ppo", "entropy_collapsed", Sort, steps=1536, learning_rate=1.0, entropy_bonus=0),
    case("ppo", "still_rising", HUGE, steps=1536, learning_rate=2e-3, final_learning_rate_share=1),
    case("ppo", "critic_not_converged", steps=2048, learning_rate=1e-7, **CARTPOLE),
    # Its entropy ends near 0, and its critic can explain nothing.
    case("ppo", None, TINY, steps=8192, learning_rate=0.05, entropy_bonus=0),
    case("ppo", None, steps=30_000, learning_rate=0.01, slow=True, name="cartpole", **CARTPOLE),
    case("sac", "no_reward", Needle, steps=60),
    case("sac", "critic_not_converged", "Pendulum-v1", steps=400, slow=True),
    case("sac", "still_rising", Follow, steps=300, discount=0.5, slow=True),
    case("sac", None, Follow, steps=500, discount=0.5, learning_rate=0.01, slow=True),
    case("iql", "no_reward", Needle, anywhere, updates=5),
    case("iql", "still_rising", Follow, of_mixed_quality, updates=110, learning_rate=0.005),
    case("iql", "critic_not_converged", Follow, of_one_quality, updates=120, learning_rate=1.0),
    case("iql", None, Follow, of_mixed_quality, updates=250, learning_rate=0.01),
    case("bc", "still_rising", Follow, of_one_quality, updates=30),
    case("bc", None, Follow, of_one_quality, updates=200, learning_rate=0.01),
    case("dt", "no_reward", Needle, anywhere, updates=2),
    case("dt", "ignores_target", Follow, of_mixed_quality, updates=5),
    case(
        "dt",
        "still_rising",
        Follow,
        of_one_quality,
        updates=15,
        evaluate_every=3,
        final_learning_rate_share=1,
        slow=True,
    ),
    case("dt", None, Follow, of_mixed_quality, updates=250, learning_rate=0.01),
    case("dt", None, Follow, of_one_quality, updates=60, learning_rate=0.01, name="one quality"),
    case("mbmpo", "no_reward", Needle, iterations=1, steps=50),
    case("mbmpo", "imagined_above_real", Cliff, far_from_the_cliff, **OFFLINE_MBMPO),
    case("mbmpo", None, Cliff, anywhere, **OFFLINE_MBMPO),
    case(
        "mbmpo",
        "entropy_collapsed",
        Sort,
        iterations=4,
        steps=400,
        meta_learning_rate=3.0,
        entropy_bonus=0,
        slow=True,
    ),
    case(
        "mbmpo",
        "still_rising",
        Follow,
        iterations=5,
        steps=1000,
        meta_learning_rate=1e-3,
        slow=True,
    ),
    case("mbmpo", None, Sort, iterations=6, steps=1800, meta_steps=8, slow=True, name="discrete"),
    case("mbmpo", None, Forbidding, iterations=2, steps=600, name="mask"),
    case("dreamer", "no_reward", Needle, steps=240),
    case("dreamer", "imagined_above_real", Cliff, far_from_the_cliff, **OFFLINE_DREAMER),
    case(
        "dreamer",
        "entropy_collapsed",
        Sort,
        steps=700,
        actor_opt={"lr": 1.0},
        actor_ent=0,
        slow=True,
    ),
    case(
        "dreamer",
        "critic_not_converged",
        "Pendulum-v1",
        steps=500,
        discount=0.99,
        slow=True,
    ),
    case("dreamer", "still_rising", Follow, steps=900, actor_opt={"lr": 1e-4}, slow=True),
    case("dreamer", None, Sort, steps=2400, actor_opt={"lr": 2e-3}, actor_ent=0.03, slow=True),
]


def trained(algorithm, env, player=None, **settings):
    data = {"data": recorded(env(), player)} if player else {}
    settings = merged(SMALL[algorithm], settings)
    return rlyard.train(algorithm, env, progress=False, **data, **settings)


def checks_of(policy):
    return [each.check for each in policy.findings]


@pytest.mark.parametrize(("algorithm", "check", "env", "player", "settings"), CASES)
def test_a_run_is_told_of_its_fault_and_of_no_other(
    algorithm, check, env, player, settings, caplog
):
    policy = trained(algorithm, env, player, **settings)
    assert checks_of(policy) == ([check] if check else [])
    warned = [each.getMessage() for each in caplog.records if each.name == "rlyard.api.training"]
    assert warned == [f"{algorithm}: {each}" for each in policy.findings]
    assert "checks are left out" not in caplog.text


@pytest.mark.system
@pytest.mark.parametrize(
    ("algorithm", "env", "player", "settings"),
    [
        ("mbmpo", Cliff, far_from_the_cliff, OFFLINE_MBMPO),
        ("dt", Follow, of_mixed_quality, {"updates": 5}),
    ],
)
def test_the_first_advice_cures_the_fault(algorithm, env, player, settings):
    sick = trained(algorithm, env, player, **settings)
    key, value = next(iter(sick.findings[0].settings.items()))
    cured = trained(algorithm, env, player, **settings | {key: value})
    before, after = (np.mean(rlyard.evaluate(each, env, episodes=30)) for each in (sick, cured))
    assert not cured.findings and after > before + 3


@pytest.fixture(scope="module")
def ray():
    with local_ray():
        yield


@pytest.mark.system
@pytest.mark.parametrize(
    ("check", "task", "settings"),
    [
        ("no_reward", Needle, {"iterations": 2}),
        (
            "still_rising",
            Sort,
            {"iterations": 8, "steps_per_iteration": 120, "learning_rate": 0.015},
        ),
        ("entropy_collapsed", Sort, {"iterations": 12, "learning_rate": 3.0, "entropy_bonus": 0}),
        (None, Sort, {"iterations": 30, "learning_rate": 0.1}),
    ],
)
def test_a_team_is_told_of_its_fault(ray, check, task, settings):
    policy = trained("mappo", functools.partial(Pair, task), **settings)
    assert checks_of(policy) == ([check] if check else [])


@pytest.mark.system
@pytest.mark.parametrize(
    ("check", "settings"),
    [
        ("still_rising", {"updates": 48, "learning_rate": 0.005, "log_every": 6}),
        (None, {"updates": 160}),
    ],
)
def test_apg_is_judged_by_a_score_that_should_fall(check, settings):
    with closing(rlyard.make_env("district", days=14)) as env:
        assert checks_of(trained("apg", env, **settings)) == ([check] if check else [])


class Creeping(Learner):
    """Plays `gain` times the cue, and raises that gain towards 1 by `pace` in each round."""

    def __init__(self, steps, pace):
        self.steps, self.pace, self.gain = steps, pace, 0.0

    def train(self, job):
        env = job.make_env()
        while job.env_steps < self.steps:
            env.step(self.act(env.reset(job.env_steps), None))
            self.gain = min(self.gain + self.pace, 1)
            if job.env_steps % (self.steps // 6) < env.context.batch_size:
                job.log(job.env_steps, {"validation/score": job.validate(self)})
        return {"gain": np.array(self.gain)}

    def load(self, weights):
        self.gain = weights["gain"]

    def reset(self, context):
        pass

    def act(self, observations, rewards):
        return self.gain * observations


@pytest.mark.parametrize(
    ("check", "env", "pace"),
    [("no_reward", Needle, 0.1), ("still_rising", Follow, 0.1), (None, Follow, 0.5)],
)
def test_a_learner_of_one_s_own_is_checked_by_what_it_logs_and_meets(check, env, pace):
    policy = rlyard.train(Creeping, env, steps=120, pace=pace, progress=False)
    assert checks_of(policy) == ([check] if check else [])
    assert all(each.settings == {"steps": 240} for each in policy.findings)


def test_a_fault_while_measuring_does_not_cost_the_policy(monkeypatch, caplog):
    monkeypatch.setattr(BCTrainer, "measure", lambda self, job: 1 / 0)
    policy = trained("bc", Follow, of_one_quality, updates=30)
    assert checks_of(policy) == ["still_rising"] and "ZeroDivisionError" in caplog.text
