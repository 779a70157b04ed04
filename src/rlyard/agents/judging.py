from rlyard.learning.validation import *  # noqa: F403 - 0.1's dvc.yaml names this file
