from rlyard.tasks.district.oracle import *  # noqa: F403 - 0.1's dvc.yaml names this file
