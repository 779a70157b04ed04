"""PettingZoo environments for TF-Agents. Run your script with `rlyard python tf-agents`."""

from rlyard.agents.marl.tf.wrapper import PettingZooToTFAgentsWrapper

__all__ = ["PettingZooToTFAgentsWrapper"]
