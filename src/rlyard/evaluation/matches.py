from rlyard.agents.marl.tf.matches import *  # noqa: F403 - 0.1's dvc.yaml names this file
