"""A `VectorEnv` is a task that plays as its plain environment does, in each autoreset mode."""

import itertools
from contextlib import closing
from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np
import pytest
from api_toys import SHORT, Everything, by_hand
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector as wrappers
from vector_toys import Arrays, Plain, fixed, in_processes, in_turn

import rlyard
from rlyard.agents.loading import make_policy
from rlyard.agents.registry import find_algorithm
from rlyard.api.sources import source_of
from rlyard.data.collection import record
from rlyard.learning.fit import fit
from rlyard.learning.job import TrainingJob
from rlyard.learning.policy_folders import WEIGHTS
from rlyard.system.errors import UserError
from rlyard.tasks.gymnasium import KIND
from rlyard.tasks.gymnasium.config import GymnasiumConfig
from rlyard.tasks.gymnasium.task import GymnasiumTask, checked
from rlyard.tasks.gymnasium.wrappers import FlatSpaces
from rlyard.tasks.loading import load_task

MODES = [mode.value for mode in AutoresetMode]
FEW = {"train": 2, "validation": 4, "test": 7}


def task_of(make, is_brief=True, **options):
    config = GymnasiumConfig(episodes=FEW, **options)
    return checked(GymnasiumTask("Toy", config, factory=make), is_brief)


def choose(observations, masks):
    """Choose by the observation alone: wrongly at some steps, and never a forbidden action."""
    cues = observations[:, 2:].argmax(1)
    wanted = (cues + ((cues + observations[:, :2].sum(1)) % 5 == 0)) % 3
    return np.where(masks[np.arange(len(masks)), wanted], wanted, masks.argmax(1))


class Chooser:
    def reset(self, context):
        self.mask = context.action_mask

    def act(self, observations, rewards=None):
        return choose(observations, self.mask())


def plain_steps(seed):
    """Yield the transitions of the plain environment, over one episode after another."""
    env = FlatSpaces(Plain())
    seen, _ = env.reset(seed=seed)
    while True:
        mask = env.allowed
        reached, *outcome, _ = env.step(action := choose(seen[None], mask[None])[0])
        yield seen, mask, action, reached, *outcome
        seen = env.reset()[0] if any(outcome[1:]) else reached


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("make", [Arrays, fixed, in_turn, in_processes])
def test_training_meets_the_plain_environment_s_transitions(make, mode):
    task = GymnasiumTask("Toy", GymnasiumConfig(), factory=partial(make, mode=mode))
    with task.make_bulk_env(6) as env:
        seen, streams, ends = env.reset(40), [plain_steps(40 + i) for i in range(6)], set()
        for _ in range(30):
            plays, masks = ~env.waiting, env.context.action_mask()
            step = env.step(actions := choose(seen, masks))
            for i in np.flatnonzero(plays):
                found = tuple(each[i] for each in (seen, masks, actions, *step))
                np.testing.assert_equal(found, next(streams[i]))
                ends.add(found[-2:])
            assert not any(each[~plays].any() for each in step[1:])
            is_over = (step.terminated | step.truncated).any()
            seen = env.restart_ended(0) if is_over else step.observations
    assert {(True, False), (False, True)} < ends


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("make", [Arrays, fixed, in_turn])
def test_every_split_and_recording_has_the_plain_environment_s_episodes(make, mode):
    plain = GymnasiumTask("Toy", GymnasiumConfig(episodes=FEW), factory=Plain)
    kind = "plain environments" if make is in_turn else "arrays"
    vector = replace(plain, factory=partial(make, mode=mode), vector=kind)
    openers = [lambda task: task.make_scoring_env("test"), lambda task: task.make_env("validation")]
    for opened in (*openers, lambda task: task.make_training_batch(4)):
        with opened(plain) as expected, opened(vector) as found:
            for seed in (0, 256):
                episodes = (record(env, Chooser(), seed) for env in (found, expected))
                np.testing.assert_equal(*([vars(each) for each in own] for own in episodes))
                assert found.results() == expected.results()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("make", [Arrays, fixed])
def test_controllers_meet_the_same_luck_though_slots_share_a_generator(make, mode):
    class Right(Chooser):
        def __init__(self, quits):
            self.quits = quits

        def act(self, observations, rewards=None):
            return (observations[:, 2:].argmax(1) + self.quits) % 3

    task = GymnasiumTask("Toy", GymnasiumConfig(episodes=FEW), vector="arrays")
    with replace(task, factory=partial(make, mode=mode, shares=True)).make_scoring_env(
        "test"
    ) as env:
        whole, some = (record(env, Right(quits)) for quits in (0, np.arange(7) % 2))
    assert [len(each) for each in whole] == [each.observations[0, 1] for each in whole]
    for first, second in zip(whole[::2], some[::2], strict=True):
        np.testing.assert_array_equal(first.observations, second.observations)


@pytest.mark.parametrize("mode", MODES)
def test_ppo_learns_from_real_steps_alone_and_resumes_exactly(mode, tmp_path):
    task, ppo = task_of(partial(Arrays, mode=mode, shares=True)), find_algorithm("ppo")
    sizes = {"steps": 2400, "environments": 16, "rollout_steps": 12, "batch_size": 96}
    sizes |= {"critic_sees_state": mode != "SameStep", "recurrent": mode == "NextStep"}
    config = ppo.Config(**sizes, width=16, learning_rate=0.02, validations=3, sequence_length=4)
    with closing(TrainingJob(0, "cpu", task, None, tmp_path, tmp_path)) as job:
        saved = tmp_path / "saved.safetensors"

        def keep(position, total):
            if job.checkpoint.exists() and not saved.exists():
                saved.write_bytes(job.checkpoint.read_bytes())

        policy = fit(
            trainer := ppo.trainer(config, job), None, checkpoint=job.checkpoint, on_progress=keep
        )
        again = fit(ppo.trainer(config, job), checkpoint=saved)
        episodes = record(job.validation_env, policy)
        rollout, _ = trainer.sampler.play()
    assert all(each.rewards.all() for each in episodes)
    assert all(
        map(np.array_equal, *(each.networks.state_dict().values() for each in (policy, again)))
    )
    assert rollout.is_real.all() == (mode != "NextStep")
    # Real steps alone have been counted, and those never show an episode's last observation.
    assert trainer.sampler.observations.count == pytest.approx(
        trainer.position + rollout.is_real.sum().item(), abs=0.01
    )
    clocks = rollout.seen[..., 0]
    is_first = clocks < clocks.min(1, keepdim=True).values + 0.1
    rows = rollout.is_real & rollout.starts
    assert rows.sum() > 20 and is_first[rows].all()


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """Return prepared tasks: a vector and its plain twin, for each kind of action."""
    pendulums = "vector_toys:pendulums", "vector_toys:pendulum"
    folder, episodes = tmp_path_factory.mktemp("tasks"), dict.fromkeys(FEW, 2)
    for number, name in enumerate(["vector_toys:fixed", "vector_toys:Plain", *pendulums]):
        KIND.prepare(name, GymnasiumConfig(episodes=episodes), folder / str(number))
    return [folder / str(number) for number in range(4)]


@pytest.mark.parametrize("algorithm", ["sac", "bc", "iql", "dt", "dreamer", "mbmpo"])
def test_other_learners_and_collect_give_the_policy_of_the_plain_environment(algorithm, prepared):
    folders = prepared[2:] if algorithm == "sac" else prepared[:2]
    data = {"collect": {"episodes": 4}} if algorithm in ("bc", "iql", "dt") else {}
    weights = []
    for folder in folders:
        saved = folder.with_name(f"{algorithm}-{folder.name}")
        rlyard.train(algorithm, folder, progress=False, **SHORT[algorithm], **data).save(saved)
        weights.append((saved / WEIGHTS).read_bytes())
    assert weights[0] == weights[1]


def test_a_loop_of_one_s_own_meets_the_episodes_of_evaluate(prepared):
    env = rlyard.make_env(prepared[2])
    policy = rlyard.train("ppo", env, progress=False, **SHORT["ppo"])
    assert rlyard.evaluate(policy, env, 3) == pytest.approx(by_hand(policy, env, 3), rel=1e-4)


def test_it_may_be_a_class_an_instance_a_name_or_an_id():
    gymnasium.register("VectorToy-v0", vector_entry_point=Arrays)
    instances = Arrays(4), in_turn("SameStep"), in_processes()
    forms = Arrays, "vector_toys:Arrays", "VectorToy-v0", lambda: instances[0], *instances
    expected = rlyard.evaluate(Chooser(), Plain, 5).tolist()
    for form in forms[:-1]:
        assert rlyard.evaluate(Chooser(), form, 5).tolist() == expected
    del gymnasium.registry["VectorToy-v0"]
    with closing(instances[-1]) as own:
        assert rlyard.evaluate(Chooser(), own, 5).tolist() == expected
        assert own.reset(seed=0)[0]["cue"].shape == (2,)  # It is still the user's to use.
    assert not hasattr(instances[0], "randoms")


def test_an_id_with_both_entry_points_is_a_vector_only_if_it_is_given_a_size(tmp_path):
    block = {"id": "CartPole-v1", "kwargs": {"num_envs": 32}}
    config = GymnasiumConfig(environments={"many": block}, episodes=FEW)
    KIND.prepare("many", config, tmp_path / "many")
    with (task := load_task(tmp_path / "many")).make_bulk_env(70) as env:
        assert task.is_batched and env.context.batch_size == 64
    assert not source_of("CartPole-v1", is_brief=True).task.has_bulk_env


def test_scoring_makes_no_more_slots_than_it_plays():
    Arrays.made.clear()
    rlyard.evaluate("random", Arrays, 20)
    assert set(Arrays.made) == {1}


@pytest.mark.parametrize("has_box", [False, True])
def test_compound_spaces_and_their_masks_play_as_in_the_plain_environment(has_box):
    make = partial(Everything, has_box)
    plain, vector = task_of(make), task_of(lambda: SyncVectorEnv([make] * 2))
    policy = make_policy("random")
    with plain.make_env("validation") as expected, vector.make_env("validation") as found:
        episodes = (record(env, policy) for env in (found, expected))
        np.testing.assert_equal(*([vars(each) for each in own] for own in episodes))


def test_normalisers_are_switched_off_around_the_vector_and_within_it():
    def inner():
        env = gymnasium.wrappers.NormalizeObservation(gymnasium.make("CartPole-v1"))
        return gymnasium.wrappers.NormalizeReward(env)

    def outer():
        env = wrappers.NormalizeObservation(gymnasium.make_vec("CartPole-v1", 2, "sync"))
        return wrappers.DictInfoToList(wrappers.NormalizeReward(env))

    class Balance:
        def act(self, observations):
            return observations[:, 2] > 0

        def reset(self, context):
            pass

    expected = rlyard.evaluate(Balance(), "CartPole-v1", 3).tolist()
    for env in (SyncVectorEnv([inner] * 2), outer()):
        assert rlyard.evaluate(Balance(), env, 3).tolist() == expected
    clipped = wrappers.ClipReward(wrappers.NormalizeReward(fixed()), -1, 1)
    with pytest.raises(UserError, match="ClipReward would then change raw values"):
        rlyard.evaluate("random", clipped)


class Endless(gymnasium.vector.VectorEnv):
    """Its episodes never end, and it draws from NumPy's global generator."""

    num_envs, metadata = 2, {"autoreset_mode": AutoresetMode.NEXT_STEP}
    single_observation_space = single_action_space = Box(0, 1, (1,))

    def reset(self, *, seed=None, options=None):
        return np.zeros((2, 1)), {}

    def step(self, actions):
        return np.random.random((2, 1)), np.ones(2), np.zeros(2, bool), np.zeros(2, bool), {}


def test_the_time_limit_and_the_seed_hold_for_a_vector_that_knows_neither():
    task = task_of(Endless, is_brief=False, time_limit=3)
    with task.make_bulk_env(4) as env:
        env.reset(0)
        for step in range(1, 7):
            assert env.step(np.zeros((4, 1))).truncated.tolist() == [step % 3 == 0] * 4
            assert step % 3 or not env.restart_ended(step).any()
    with task.make_env("validation") as env:
        first, again = (record(env, make_policy("random")) for _ in "12")
    assert [len(each) for each in first] == [3] * 4
    np.testing.assert_equal([vars(each) for each in first], [vars(each) for each in again])


def test_settings_for_single_episodes_are_applied_one_slot_at_a_time():
    options = {"action_repeat": 2, "wrappers": [{"ClipReward": {"max_reward": 0.5}}]}
    plain, vector = (rlyard.make_env(each, **options) for each in (Plain, fixed))
    assert not vector.source.task.has_bulk_env
    assert (
        rlyard.evaluate(Chooser(), vector, 9).tolist()
        == rlyard.evaluate(Chooser(), plain, 9).tolist()
    )


def faulty(mode, declared="", **methods):
    def make(num_envs):
        env = type("Faulty", (Arrays,), methods)(num_envs, mode)
        env.metadata = {"autoreset_mode": declared or mode} if declared is not None else {}
        return env

    return make


def with_rewards(change):
    def step(self, actions):
        observations, rewards, *rest = Arrays.step(self, actions)
        return observations, change(rewards), *rest

    return faulty("NextStep", step=step)


def reseeding(self, *, seed=None, options=None):
    return Arrays.reset(self, seed=next(_COUNTER) if seed is None else seed, options=options)


_COUNTER = itertools.count(0, 100)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (faulty("SameStep", None), "must say how it restarts"),
        (faulty("SameStep", "NextStep"), "NEXT_STEP, but its info has a final_obs"),
        (faulty("NextStep", "SameStep"), "SAME_STEP, but its info has no final_obs"),
        (
            faulty(
                "Disabled", reset=lambda self, seed, options=None: Arrays.reset(self, seed=seed)
            ),
            "reset_mask",
        ),
        (faulty("Disabled", reset=reseeding), "different episodes after the first"),
        (faulty("NextStep", action_masks=lambda self: np.ones(3, bool)), "a row for each"),
        (faulty("NextStep", action_masks=lambda self: np.zeros((self.num_envs, 3))), "allows no"),
        (with_rewards(np.sum), "one reward for each of its 4"),
        (with_rewards(lambda rewards: rewards * np.nan), "nan as its reward"),
    ],
)
def test_a_vector_that_would_give_wrong_data_is_refused_before_training(make, message):
    with pytest.raises(UserError, match=message):
        task_of(make, is_brief=False)
