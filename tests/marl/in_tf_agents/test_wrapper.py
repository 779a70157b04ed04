import numpy as np
import pytest
from gymnasium import spaces
from mpe2 import simple_speaker_listener_v4
from pettingzoo import ParallelEnv
from tf_agents.environments import BatchedPyEnvironment, TFPyEnvironment
from tf_agents.environments.utils import validate_py_environment

from rlyard.compat.tf_agents import PettingZooToTFAgentsWrapper
from rlyard.system.errors import UnsupportedSpaceError, UserError
from rlyard.tasks.netdefence.env import NetDefenceEnv


class Relay(ParallelEnv):
    """Unlike agents. `early` truly ends at step 1, and `late` joins then. All are over at 3."""

    possible_agents = ("early", "steady", "late")

    def __init__(self, truly_ends=("steady", "late")):
        self.truly_ends = truly_ends
        nested = spaces.Tuple([spaces.Discrete(4, start=1), spaces.MultiBinary(2)])
        self.seen = spaces.Dict(time=spaces.Box(1, np.inf, (1,), np.float64), more=nested)
        self.moves = {
            "early": spaces.Discrete(3, start=-1),
            "steady": spaces.Box(-0.1, 0.1, (2,), np.float64),
            "late": spaces.Dict(pick=spaces.MultiDiscrete([2, 5]), push=spaces.Box(0, np.inf)),
        }

    def observation_space(self, agent):
        return self.seen

    def action_space(self, agent):
        return self.moves[agent]

    def observe(self, agents):
        self.clock[0] = self.time + 1  # In place, as some environments do.
        return dict.fromkeys(agents, {"time": self.clock, "more": (self.time + 1, [0, 1])})  # noqa: RUF024

    def reset(self, seed=None, options=None):
        self.time, self.agents, self.clock = 0, ["early", "steady"], np.zeros(1, np.float32)
        return self.observe(self.agents), {agent: {"seed": seed} for agent in self.agents}

    def step(self, actions):
        assert list(actions) == self.agents
        assert all(self.moves[agent].contains(action) for agent, action in actions.items())
        self.time += 1
        told, over = list(dict.fromkeys([*self.agents, "late"])), self.time == 3
        terminated = {a: a == "early" or (over and a in self.truly_ends) for a in told}
        truncated = {a: over and not terminated[a] for a in told}
        self.agents = [] if over else ["steady", "late"]
        rewards = {agent: len(agent) for agent in ["early", *actions]}  # Even after it has left.
        return self.observe(told), rewards, terminated, truncated, {"steady": {"time": self.time}}


ACTION = {
    "early": np.int32(-1),
    "steady": np.float32([0.1, -0.1]),
    "late": {"pick": [1, 4], "push": [-1.0]},
}


@pytest.mark.parametrize(
    "make",
    [
        Relay,
        lambda: NetDefenceEnv(time_limit=5),
        lambda: simple_speaker_listener_v4.parallel_env(max_cycles=5),
        lambda: simple_speaker_listener_v4.parallel_env(max_cycles=5, continuous_actions=True),
    ],
)
def test_tf_agents_validates_it(make):
    validate_py_environment(PettingZooToTFAgentsWrapper(make()), episodes=3)


def test_specs_follow_the_spaces():
    env = PettingZooToTFAgentsWrapper(NetDefenceEnv())
    assert {side: spec.maximum for side, spec in env.action_spec().items()} == {
        "red": 47,
        "blue": 23,
    }
    matrix = env.observation_spec()["blue"]["adjacency_matrix"]
    assert (matrix.shape, matrix.dtype, matrix.minimum, matrix.maximum) == (
        (12, 12),
        "float32",
        0,
        1,
    )
    assert env.time_step_spec().reward["red"].shape == ()


def test_agents_that_leave_or_join_keep_their_place_and_get_their_own_rewards():
    env = PettingZooToTFAgentsWrapper(Relay())
    env.seed(7)
    steps = [env.reset()]
    assert env.get_current_info()["early"] == {"seed": 7}
    steps += [env.step(ACTION) for _ in range(4)]
    assert [step.step_type for step in steps] == [0, 1, 1, 2, 0]
    rewards = [[step.reward[agent] for agent in Relay.possible_agents] for step in steps]
    assert rewards == [[0, 0, 0], [5, 6, 0], [5, 6, 4], [5, 6, 4], [0, 0, 0]]
    assert [step.observation["early"]["time"][0] for step in steps] == [1, 2, 2, 2, 1]
    assert [step.observation["late"]["time"][0] for step in steps] == [1, 2, 3, 4, 1]
    assert env.get_current_info()["early"] == {"seed": None}


@pytest.mark.parametrize(("truly_ends", "last"), [(("steady", "late"), 0), (("late",), 1), ((), 1)])
@pytest.mark.parametrize(("arguments", "discount"), [({}, 0.99), ({"discount": 0.5}, 0.5)])
def test_only_a_true_end_zeroes_the_discount(truly_ends, last, arguments, discount):
    env = PettingZooToTFAgentsWrapper(Relay(truly_ends), **arguments)
    env.reset()
    discounts = [env.step(ACTION).discount for _ in range(3)]
    assert discounts == pytest.approx([discount, discount, last * discount])


def test_a_batch_in_tensorflow_keeps_each_agent_s_reward_apart():
    wrapped = [PettingZooToTFAgentsWrapper(NetDefenceEnv(valuable=[11])) for _ in range(3)]
    env = TFPyEnvironment(BatchedPyEnvironment(wrapped, multithreading=False))
    env.reset()
    step = env.step({"red": np.int32([0, 0, 0]), "blue": np.int32([0, 12, 23])})
    assert step.reward["red"].numpy() == pytest.approx([0, 0.3, 1.2])
    assert step.reward["blue"].numpy() == pytest.approx([0, -0.3, -1.2])


def test_what_it_cannot_wrap_is_named():
    with pytest.raises(UserError, match="aec_to_parallel"):
        PettingZooToTFAgentsWrapper(simple_speaker_listener_v4.env())
    env = PettingZooToTFAgentsWrapper(Relay())
    env.reset()
    with pytest.raises(UserError, match=r"0\.5 is not in Discrete"):
        env.step(ACTION | {"early": 0.5})
    env = Relay()
    env.moves["late"] = spaces.Text(5)
    with pytest.raises(UnsupportedSpaceError, match=r"action/late: .* Text"):
        PettingZooToTFAgentsWrapper(env)
