"""Environments as they come: compound and unbounded actions, masks, text, images and turns."""

from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import AECEnv
from toys import Cued

from rlyard.agents.loading import make_policy
from rlyard.agents.registry import find_algorithm
from rlyard.agents.rules.noise import Perturbed
from rlyard.data.collection import record
from rlyard.data.episodes import Dataset
from rlyard.learning.fit import fit
from rlyard.learning.job import TrainingJob
from rlyard.system.errors import UnsupportedSpaceError
from rlyard.system.settings import merged
from rlyard.tasks.gymnasium.config import GymnasiumConfig
from rlyard.tasks.gymnasium.masks import allowed_choices
from rlyard.tasks.gymnasium.spaces import FlatActions, FlatObservations
from rlyard.tasks.gymnasium.task import GymnasiumTask, prepare
from rlyard.tasks.parallel import ParallelTeam
from rlyard.tasks.rollout import mean_score, play

ACTIONS = {
    "several": spaces.MultiDiscrete([3, 2], start=[1, -1]),
    "switches": spaces.MultiBinary([2, 2]),
    "many": spaces.MultiDiscrete([9, 9, 9]),
    "nested": spaces.Dict(a=spaces.Tuple([spaces.Discrete(3, start=2), spaces.MultiBinary(2)])),
    "mixed": spaces.Dict(gear=spaces.Discrete(3), push=spaces.Box(-2, 3, (2, 1))),
}


def task_of(environment, **config):
    config |= {"environments": {"it": environment}, "episodes": {"validation": 5, "test": 10}}
    return GymnasiumTask("it", GymnasiumConfig.parse(config, "test"))


def trained(name, task, settings, folder):
    env, algorithm = task.make_env("train"), find_algorithm(name)
    episodes = record(env, Perturbed(make_policy("random"), 0.3))
    data = Dataset(episodes, env.context.observation_space, env.context.action_space)
    config = algorithm.Config.parse(merged(algorithm.defaults, settings), "test")
    with closing(TrainingJob(0, "cpu", task, lambda: data, folder, folder)) as job:
        return fit(algorithm.trainer(config, job), job.judge)


@pytest.mark.parametrize("space", ACTIONS.values(), ids=ACTIONS)
def test_any_flat_action_is_a_legal_one_and_any_legal_one_can_be_taken(space):
    flat = FlatActions(space)
    space.seed(0), flat.space.seed(0)
    batch = gymnasium.vector.utils
    wanted = [space.sample() for _ in range(30)]
    steps = batch.concatenate(space, wanted, batch.create_empty_array(space, 30))
    for action, own in zip(wanted, flat.flatten_steps(steps), strict=True):
        np.testing.assert_equal(flat.nested(own), action)
        assert flat.nested(flat.space.sample()) in space


def test_a_mask_for_each_choice_forbids_their_combinations():
    flat = FlatActions(ACTIONS["several"])
    allowed = np.flatnonzero(allowed_choices(([1, 0, 1], [0, 1]), ACTIONS["several"], flat))
    assert [flat.nested(each).tolist() for each in allowed] == [[1, 0], [3, 0]]


def test_observations_are_flattened_as_gymnasium_does_without_their_text():
    observation, flat = Cued().reset(seed=0)[0], FlatObservations(Cued.observation_space)
    numbers = spaces.Dict([(k, s) for k, s in Cued.observation_space.items() if k != "order"])
    np.testing.assert_array_equal(flat.flatten(observation), spaces.flatten(numbers, observation))
    assert flat.texts == ["order"]


SHORT = {"steps": 768, "environments": 4, "rollout_steps": 32, "learning_rate": 0.01}
LEARNERS = {  # Each has its settings, and the least that it must earn. Random play earns 5.
    "ppo": (SHORT | {"discount": 0.0, "validations": 1}, 9),
    "iql": ({"updates": 150, "width": 32, "discount": 0.0, "validations": 1}, 9),
    "bc": ({"updates": 2, "validations": 1}, 0),
    "dt": ({"updates": 2, "warmup_updates": 1, "width": 8, "context": 2}, 0),
    "mbmpo": (
        {"iterations": 2, "steps": 20, "meta_steps": 1, "horizon": 2, "warm_up": 1}
        | {"ensemble": {"max_updates": 2}},
        0,
    ),
    "dreamer": (
        {"steps": 30, "prefill": 10, "pretrain": 1, "train_every": 20, "expl_noise": 0.5}
        | {"dataset": {"batch": 2, "length": 4}},
        0,
    ),
}


@pytest.mark.parametrize("name", LEARNERS)
def test_no_learner_takes_a_masked_action(name, tmp_path):
    task, (settings, least) = task_of("toys:Cued"), LEARNERS[name]
    policy = trained(name, task, settings, tmp_path)
    assert mean_score(task.make_env("test"), policy) >= least
    if name == "dreamer":
        assert list(policy.model.observations.images) == ["picture"]


def test_unbounded_actions_are_learned_or_refused_with_the_reason(tmp_path):
    task = task_of("toys:Free")
    policy = trained("ppo", task, SHORT | {"steps": 1536, "validations": 1}, tmp_path)
    env = task.make_env("test")
    assert mean_score(env, policy) > -1 > -2 > mean_score(env, make_policy("random"))
    for name in ("sac", "dreamer"):
        with pytest.raises(UnsupportedSpaceError, match="finite bounds"):
            find_algorithm(name).check_spaces(env.context)


def test_stock_minigrid_plays_with_a_notice_of_its_mission(tmp_path, caplog):
    prepare(
        "MiniGrid-Empty-5x5-v0",
        GymnasiumConfig(episodes={"train": 2, "validation": 1, "test": 1}),
        tmp_path / "task",
    )
    assert "Text is left out of the observation: mission." in caplog.text
    parts = GymnasiumTask.load(tmp_path / "task").make_training_env().context.observation_parts
    assert [(each.name, each.shape) for each in parts] == [
        ("direction", (4,)),
        ("image", (7, 7, 3)),
    ]


def test_kwargs_wrappers_and_an_action_repeat_come_from_params():
    def outcome(**options):
        block = {"id": "Pendulum-v1", "kwargs": {"max_episode_steps": 12}} | options
        return play(task_of(block).make_env("test"), make_policy("no_control"))

    plain, repeated = outcome(), outcome(action_repeat=4)
    assert (len(plain.actions), len(repeated.actions)) == (12, 3)
    np.testing.assert_allclose(repeated.returns, plain.returns)
    clipped = outcome(wrappers=[{"ClipReward": {"min_reward": 1, "max_reward": 2}}])
    assert clipped.returns.tolist() == [12] * 10


@pytest.mark.parametrize("name", ["dm_control/cartpole-balance-v0", "Hopper-v5", "LunarLander-v3"])
def test_the_extras_environments_play(name):
    task = task_of(name, wrappers=[{"TimeLimit": {"max_episode_steps": 3}}])
    assert play(task.make_training_env(), make_policy("random")).env_steps == 3


class Countdown(AECEnv):
    """Two players take turns, and the one who makes the third move wins."""

    possible_agents, metadata, render_mode = ("a", "b"), {}, None

    def observation_space(self, agent):
        return spaces.Discrete(4)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self, agent):
        return len(self.moves)

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.moves = ["a", "b"], "a", []
        self.rewards, self._cumulative_rewards = {"a": 0, "b": 0}, {"a": 0, "b": 0}
        self.terminations, self.truncations = ({"a": False, "b": False} for _ in "12")
        self.infos = {"a": {}, "b": {}}

    def step(self, action):
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        self.moves.append((self.agent_selection, int(action)))
        self.agent_selection = "ab"[len(self.moves) % 2]
        if len(self.moves) == 3:
            self.rewards, self.terminations = {"a": 1, "b": -1}, {"a": True, "b": True}


def test_in_a_game_of_turns_only_the_mover_has_a_choice_and_both_get_their_rewards():
    team = ParallelTeam(game := Countdown())
    (seen,), earned = team.reset(0), 0
    for turn in range(3):
        assert seen.masks.sum(-1).ravel().tolist() == [2 - turn % 2, 1 + turn % 2]
        (seen,) = team.step([np.array([[turn % 2 == 0, turn % 2 == 1]], int)])
        earned = earned + seen.rewards.ravel()
    assert game.moves == [("a", 1), ("b", 1), ("a", 1)] and earned.tolist() == [1, -1]
