from rlyard.tasks.district.savings import *  # noqa: F403 - 0.1's dvc.yaml names this file
