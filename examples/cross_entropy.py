"""An algorithm of your own: the cross-entropy method, searching for a linear policy.

Copy this into a workspace's controllers/. docs/guides/own-algorithm.md has the rest.
"""

import numpy as np
from gymnasium.spaces import Discrete, flatdim

from rlyard.agents.own import Job, Learner, Weights
from rlyard.tasks.interface import Context
from rlyard.tasks.rollout import play


class CrossEntropy(Learner):
    def __init__(self, generations: int = 20, population: int = 32, spread: float = 0.02) -> None:
        self.generations, self.population, self.spread = generations, population, spread

    def train(self, job: Job) -> Weights:
        rng, env = np.random.default_rng(job.seed), job.make_env(copies=self.population)
        self.reset(env.context)
        seen = self.features(np.concatenate([each.observations for each in job.data.episodes]))
        scales = {"centre": seen.mean(axis=0), "scale": seen.std(axis=0) + 1e-3}
        outputs = flatdim(self.space)
        mean, spread = np.zeros((1, seen.shape[1] + 1, outputs)), self.spread
        sign, kept = 1 if job.lower_is_better else -1, []
        for generation in range(1, self.generations + 1):
            # Each candidate plays its own copy of the environment, all in one batch.
            candidates = mean + spread * rng.standard_normal((self.population, *mean.shape[1:]))
            self.load(scales | {"matrices": candidates})
            results = play(env, self, seed=int(rng.integers(2**30))).results
            scores = np.reshape([each["score"] for each in results], (self.population, -1))
            order = np.argsort(sign * scores.mean(axis=1))
            elite = candidates[order[: max(self.population // 4, 2)]]
            spread = np.sqrt(0.7 * spread**2 + 0.3 * np.mean((elite - mean) ** 2, axis=0))
            mean = elite.mean(axis=0, keepdims=True)

            self.load(weights := scales | {"matrices": mean})
            kept.append((score := job.validate(self), weights))
            job.log(generation, {"validation/score": score})
        return min(kept, key=lambda each: sign * each[0])[1]

    def load(self, weights: Weights) -> None:
        self.weights = weights

    def reset(self, context: Context) -> None:
        self.space, names = context.action_space, context.observation_names
        self.hour = [names.index("hour")] if "hour" in names else []

    def features(self, observations: np.ndarray) -> np.ndarray:
        """Return the flat observations, with the sine and cosine of the hour if there is one.

        On the district, a policy that is only linear in the hour would be of little use.
        """
        flat = observations.reshape(len(observations), -1)
        angles = flat[:, self.hour] * np.pi / 12
        return np.hstack([flat, np.sin(angles), np.cos(angles)])

    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        weights, matrices = self.weights, self.weights["matrices"]  # (copies, inputs + 1, outputs)
        inputs = self.features(observations).reshape(len(matrices), -1, len(weights["centre"]))
        inputs = (inputs - weights["centre"]) / weights["scale"]
        outputs = (inputs @ matrices[:, :-1] + matrices[:, -1:]).reshape(len(observations), -1)
        if isinstance(self.space, Discrete):
            return self.space.start + outputs.argmax(axis=1)
        return outputs.reshape(-1, *self.space.shape)
