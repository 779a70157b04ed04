"""What the tests of the public API share: short settings, a user's loop, and a user's code."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple

from rlyard.agents.own import Learner

OFFLINE = {"updates": 4, "width": 8, "validations": 1, "learning_rate": 0.05}
TEAM = {"iterations": 1, "environments": 2, "steps_per_iteration": 8, "epochs": 1, "width": 8}
SHORT = {
    "ppo": {"steps": 32, "environments": 4, "rollout_steps": 8, "batch_size": 32, "epochs": 1}
    | {"width": 8, "validations": 1, "learning_rate": 0.01},
    "sac": {"steps": 12, "random_steps": 60, "width": 8, "batch_size": 8, "validations": 1},
    "dt": {"updates": 4, "width": 8, "layers": 1, "context": 3, "target_quantiles": [0.9]},
    "bc": OFFLINE,
    "iql": OFFLINE,
    "dreamer": {"steps": 24, "prefill": 20, "pretrain": 1, "train_every": 50, "imag_horizon": 2}
    | {"rssm": {"hidden": 8, "deter": 8, "stoch": 2}, "dataset": {"batch": 2, "length": 4}}
    | {"eval_state_mean": True, "bins": 5},
    "mbmpo": {"steps": 64, "iterations": 2, "meta_steps": 1, "meta_epochs": 1, "warm_up": 1}
    | {"horizon": 2, "width": 8, "ensemble": {"members": 2, "width": 8, "max_updates": 2}},
    "apg": {"updates": 2, "width": 8, "batch_size": 6},
    "mpc": {"scenarios": 2},
    "hourly_rule": {"generations": 2, "population": 4},
    "mappo": TEAM,
    "ippo": TEAM,
}


def by_hand(policy, env, episodes):
    """Play the loop that the manual shows, and return each episode's return."""
    returns = []
    for seed in range(episodes):
        observation, _ = env.reset(seed=seed)
        policy.reset()
        total, reward, is_over = 0.0, None, False
        while not is_over:
            action = policy.predict(observation, reward)
            assert action in env.action_space
            observation, reward, terminated, truncated, _ = env.step(action)
            total, is_over = total + reward, terminated or truncated
        returns.append(total)
    return returns


def write_log(file, env, act, episodes=40):
    """Record `act` as a user would, with the environment's own observations."""
    rows = []
    for seed in range(episodes):
        (observation, _), is_over = env.reset(seed=seed), False
        while not is_over:
            following, reward, terminated, truncated, _ = env.step(action := act(observation))
            rows.append((observation, action, reward, following, terminated, truncated))
            observation, is_over = following, terminated or truncated
    keys = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts")
    np.savez(file, **dict(zip(keys, zip(*rows, strict=True), strict=True)))
    return file


class Everything(gymnasium.Env):
    """Has every kind of space. Its mask allows one of the dial's three values at each step."""

    def __init__(self, has_box=False):
        seen = {
            "picture": Box(0, 255, (8, 8, 3), np.uint8),
            "cell": Tuple([Discrete(3, start=-1), Box(-np.inf, np.inf, (2,), np.float64)]),
            "note": Text(5),
            "action_mask": MultiBinary(5),
        }
        done = [("dial", MultiDiscrete([3], start=[7])), ("switch", MultiBinary(1))]
        done += [("push", Box(2, 3, (1,), np.float64))] if has_box else []
        self.observation_space, self.action_space = Dict(seen), Dict(done)

    def observe(self):
        self.dial = self.np_random.integers(3)
        return {
            "picture": self.np_random.integers(256, size=(8, 8, 3), dtype=np.uint8),
            "cell": (self.dial - 1, self.np_random.normal(size=2)),
            "note": "hello",
            "action_mask": np.int8([*(np.arange(3) == self.dial), 1, 1]),
        }

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        assert action in self.action_space and action["dial"][0] == 7 + self.dial
        reward = self.dial + action["switch"][0] + np.sum(action.get("push", 0))
        self.time += 1
        return self.observe(), reward, self.time == 4, False, {}


class Guess(Learner):
    """Plays `Match` perfectly with a positive gain, and as badly as can be with a negative one."""

    def __init__(self, gain=2.0):
        self.gain = gain

    def train(self, job):
        return {"gain": np.array(self.gain)}

    def load(self, weights):
        self.weight = weights["gain"]

    def reset(self, context):
        pass

    def act(self, observations, rewards):
        return 3 + self.weight * observations
