"""A toy task whose score is a cost: how far a heater's setting is from the right one."""

import gymnasium
import numpy as np

from rlyard.system.settings import Settings
from rlyard.tasks.contract import Task, TaskKind, read_task
from rlyard.tasks.interface import Context, Step

SPACE, STEPS = gymnasium.spaces.Box(-1, 1, (1,)), 10


class HeaterConfig(Settings):
    right_setting: float = 0.3


class Heaters:
    def __init__(self, right_setting, copies):
        self.context, self._right_setting = Context(SPACE, SPACE, copies), right_setting
        self._observations = np.zeros((copies, 1), np.float32)

    def reset(self, seed=None):
        self._costs = []
        return self._observations

    def step(self, actions):
        self._costs.append(cost := np.abs(actions[:, 0] - self._right_setting))
        ended = np.full(len(cost), len(self._costs) == STEPS)
        return Step(self._observations, -cost, np.zeros_like(ended), ended)

    def results(self):
        return [{"score": float(cost)} for cost in np.mean(self._costs, axis=0)]

    def close(self):
        pass


class HeaterTask(Task):
    lower_is_better, conditions = True, {"task": "heater"}

    @classmethod
    def load(cls, folder):
        task = cls()
        task.config = HeaterConfig(**read_task(folder)["config"])
        return task

    def make_env(self, split, copies=1):
        return Heaters(self.config.right_setting, copies)


class Heater(TaskKind):
    name, Config, task = "heater", HeaterConfig, "rlyard.tasks.heater:HeaterTask"


KIND = Heater()
