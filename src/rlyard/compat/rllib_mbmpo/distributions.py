"""The action distributions that `make_model_and_action_dist` gives, with RLlib's methods."""

from __future__ import annotations

from typing import Any

from torch import Tensor
from torch.distributions import Categorical, Distribution, Independent, Normal


class ActionDistribution:
    dist: Distribution

    def sample(self) -> Tensor:
        return self.dist.sample()

    def deterministic_sample(self) -> Tensor:
        return self.dist.mode

    def logp(self, actions: Tensor) -> Tensor:
        return self.dist.log_prob(actions)

    def entropy(self) -> Tensor:
        return self.dist.entropy()


class TorchCategorical(ActionDistribution):
    def __init__(self, inputs: Tensor, model: Any = None) -> None:
        self.inputs, self.dist = inputs, Categorical(logits=inputs)


class TorchDiagGaussian(ActionDistribution):
    """This Gaussian takes the means and then the log deviations. Bounded actions are in [-1, 1]."""

    def __init__(self, inputs: Tensor, model: Any = None) -> None:
        means, log_deviations = inputs.chunk(2, dim=-1)
        self.inputs, self.dist = inputs, Independent(Normal(means, log_deviations.exp()), 1)
