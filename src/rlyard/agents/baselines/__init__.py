"""The standard algorithms that others are compared with. Each one's policy is a plain MLP."""

from rlyard.agents.baselines.bc import BehaviourCloning
from rlyard.agents.baselines.iql import ImplicitQLearning
from rlyard.agents.baselines.ppo import ProximalPolicyOptimisation
from rlyard.agents.baselines.sac import SoftActorCritic

ALGORITHMS = (
    BehaviourCloning(),
    ImplicitQLearning(),
    ProximalPolicyOptimisation(),
    SoftActorCritic(),
)
