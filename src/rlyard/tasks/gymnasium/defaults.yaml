# The settings for Gymnasium tasks. They replace the algorithm's own, and params.yaml replaces these.
dreamer:
  version: 3

dt:
  best_episode_weight: 30       # In mixed data, the good episodes may hold few of the steps.
  keep_best: true
  # The lowest is for tasks in which the high returns come from lucky gambles.
  target_quantiles: [0.25, 0.5, 0.8, 0.92, 1.0]
