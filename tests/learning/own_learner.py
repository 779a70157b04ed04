"""A user's own learner, for the contract test. It keeps a checkpoint of its own."""

import numpy as np

from rlyard.agents.own import Learner


class HillClimbing(Learner):
    """A linear policy for `toys.Match`. A random change is kept if it validates better."""

    def __init__(self, rounds):
        self.rounds = rounds

    def train(self, job):
        file, done, self.slope = job.checkpoints / "climb.npy", 0, 0.0
        if file.exists():
            done, self.slope = np.load(file)
        best = job.validate(self)
        for number in range(int(done) + 1, self.rounds + 1):
            before = self.slope
            self.slope += np.random.default_rng([job.seed, number]).normal(0, 0.5)
            if (score := job.validate(self)) > best:
                best = score
            else:
                self.slope = before
            job.log(number, {"score": best})
            np.save(file, [number, self.slope])
        return {"slope": np.array([self.slope])}

    def load(self, weights):
        (self.slope,) = weights["slope"]

    def reset(self, context):
        pass

    def act(self, observations, rewards):
        return 3 + self.slope * observations
