from rlyard.agents.dreamer.prediction_plots import *  # noqa: F403 - 0.1's dvc.yaml names this file
