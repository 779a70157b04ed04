from rlyard.learning.features import *  # noqa: F403 - 0.1's dvc.yaml names this file
