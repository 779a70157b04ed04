from rlyard.agents.marl.cross_play_agents import *  # noqa: F403 - 0.1's dvc.yaml names this file
