"""A user's own controller, which does nothing."""

import numpy as np


class Idle:
    def reset(self, context):
        self.actions = np.zeros((context.batch_size, *context.action_space.shape))

    def act(self, observations):
        return self.actions
