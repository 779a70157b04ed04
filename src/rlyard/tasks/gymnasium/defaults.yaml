# The settings for Gymnasium tasks. They replace the algorithm's own, and params.yaml replaces these.
dreamer:
  version: 3

dt:
  best_episode_weight: 30       # In mixed data, the good episodes may hold few of the steps.
  keep_best: true
  # The lowest is for tasks in which the high returns come from lucky gambles.
  target_quantiles: [0.25, 0.5, 0.8, 0.92, 1.0]

mbmpo:
  steps: 12500                  # In each of 8 iterations.
  round_steps: 2500
  ensemble:
    probabilistic: true
    width: 96
    layers: 3
    batch_size: 192
    max_updates: 160
    learning_rate: 0.01
  width: 64
  rescale: true
  entropy_bonus: 0.015
  novelty_share: 0.4
  meta_steps: 10
  starts: 32
  focused_starts: true
  repeats: 1
  horizon: 48
  discount: 0.995
  gae_lambda: 0.95
  warm_up: 10
  first_order: true
  meta_learning_rate: 0.0025
  final_learning_rate_share: 0.1
  meta_epochs: 2
  minibatches: 4
