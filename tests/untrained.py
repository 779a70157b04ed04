"""Policies with random weights, large enough for their actions to follow what they see."""

import torch
from toys import tiny_dreamer

from rlyard.agents.apg.config import APGConfig
from rlyard.agents.apg.district.network import Network
from rlyard.agents.dreamer.behaviour import Actor as DreamerActor
from rlyard.agents.dreamer.policy import DreamerPolicy
from rlyard.agents.dreamer.spaces import Observations
from rlyard.agents.dreamer.world_model import WorldModel
from rlyard.learning.scaling import Actions


def shaken(module):
    for weights in (each for each in module.parameters() if each.ndim > 1):
        weights.data += 0.4 * torch.randn_like(weights)
    return module


def dreamer(context, **changes):
    config = tiny_dreamer(**changes)
    model = WorldModel(
        config, Observations.of(context, config), Actions.in_space(context.action_space)
    )
    model.standardise_action.mean.fill_(0.3)
    shaken((policy := DreamerPolicy(model, DreamerActor(model))).networks)
    return policy


def restless_network(dtype=torch.float32):
    """APG's. It charges and discharges by the hour."""
    torch.manual_seed(0)
    network = Network(APGConfig(width=16, head_width=16)).to(dtype)
    network.output.weight.data.normal_(std=1.0)
    network.output.bias.data.fill_(0.5)
    network.read_shared.weight.data[:, -7:-1] *= 30
    return network
