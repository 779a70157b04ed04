"""A toy algorithm: hill climbing on one constant action."""

import numpy as np

from rlyard.learning.algorithm import Algorithm
from rlyard.learning.stored_policy import StoredPolicy
from rlyard.learning.trainer import Intervals, Trainer
from rlyard.system.settings import Settings
from rlyard.tasks.rollout import mean_score


class ClimbConfig(Settings):
    steps: int = 8
    stride: float = 0.1


class Constant(StoredPolicy):
    algorithm = "climb"

    def __init__(self, action):
        super().__init__()
        self.action = action

    def reset(self, context):
        self._shape = (context.batch_size, *context.action_space.shape)

    def act(self, observations, rewards):
        return np.full(self._shape, self.action, np.float32)

    def to_stored(self):
        return {"action": self.action}

    @classmethod
    def from_stored(cls, stored, source):
        return cls(stored["action"])


class Climber(Trainer):
    intervals = Intervals(validate=1)

    def __init__(self, config, job):
        super().__init__()
        self.total, self._stride, self._job, self._action = config.steps, config.stride, job, 0.0

    def step(self):
        choices = [self._action - self._stride, self._action + self._stride]
        scores = [mean_score(self._job.training_env, Constant(each)) for each in choices]
        best = (np.argmin if self._job.task.lower_is_better else np.argmax)(scores)
        self._action, self.position = choices[best], self.position + 1
        return {"train/score": scores[best]}

    def current_policy(self):
        return Constant(self._action)


class Climb(Algorithm):
    name, title, Config = "climb", "Hill climbing", ClimbConfig
    needs = frozenset({"simulator"})
    search_space = ("stride=[0.01,0.1]",)

    def trainer(self, config, job):
        return Climber(config, job)

    def load(self, folder, stored, device):
        return Constant.load(folder, stored, device)


ALGORITHMS = (Climb(),)
