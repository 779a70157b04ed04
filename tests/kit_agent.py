"""An agent as the starter kit of the 2022 CityLearn challenge has them."""

import numpy as np

BY_HOUR = np.linspace(-0.2, 0.2, 25).tolist()
TOLD = []


class Agent:
    def register_reset(self, obs_dict):
        TOLD.append(obs_dict)
        return self.compute_action(obs_dict["observation"])

    def compute_action(self, observations):
        return [np.array([BY_HOUR[own[self.hour]]]) for own in observations]
