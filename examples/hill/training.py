"""Hill climbing: try a random change to the weights, and keep it if it scores better."""

import copy
from statistics import fmean

import torch

from rlyard.agents.hill.config import HillConfig
from rlyard.agents.hill.policy import LinearPolicy
from rlyard.learning.job import TrainingJob
from rlyard.learning.scaling import Interface
from rlyard.learning.trainer import Intervals, Metrics, Trainer
from rlyard.system.devices import choose_device
from rlyard.system.seeding import stream_seed
from rlyard.tasks.rollout import play


class HillTrainer(Trainer):
    unit = "round"

    def __init__(self, config: HillConfig, job: TrainingJob) -> None:
        super().__init__()
        self._config, self._job = config, job
        self.total = config.rounds
        self.intervals = Intervals(log=1, validate=config.validate_every)
        torch.manual_seed(stream_seed(job.seed, "model"))
        self._policy = LinearPolicy(Interface.in_context(job.training_env.context))
        self.networks = self._policy.networks.to(choose_device(job.device))

    @torch.no_grad()
    def step(self) -> Metrics:
        candidate = LinearPolicy(self._policy.interface)
        candidate.networks = copy.deepcopy(self._policy.networks)
        for weights in candidate.networks.parameters():
            weights += self._config.noise * torch.randn_like(weights)
        old, new = self._score(self._policy), self._score(candidate)
        is_better = new < old if self._job.simulator.lower_is_better else new > old
        if is_better:
            self._policy.networks.load_state_dict(candidate.networks.state_dict())
        self.position += 1
        return {"train/score": old}

    def _score(self, policy: LinearPolicy) -> float:
        """Return the policy's mean score on this round's training episodes."""
        seed = stream_seed(self._job.seed, "environment", self.position)
        outcome = play(self._job.training_env, policy, seed)
        self.env_steps += outcome.env_steps
        return fmean(result["score"] for result in outcome.results)

    def current_policy(self) -> LinearPolicy:
        return self._policy
