from rlyard.tasks.district.referee import *  # noqa: F403 - 0.1's dvc.yaml names this file
