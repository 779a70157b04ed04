from rlyard.learning.policy_folders import *  # noqa: F403 - 0.1's dvc.yaml names this file
