from rlyard.tasks.district.observations import *  # noqa: F403 - 0.1's dvc.yaml names this file
