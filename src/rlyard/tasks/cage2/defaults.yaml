# The settings for cage2, chosen on validation. They replace the algorithm's own, and params.yaml
# replaces these.
ppo:
  steps: 7000000
  environments: 512
  rollout_steps: 32
  batch_size: 1024
  epochs: 2
  width: 64
  activation: relu
  learning_rate: 0.003
  final_learning_rate_share: 0.02
  discount: 0.98
  gae_lambda: 0.9
  entropy_bonus: 0.0
  log_barrier: 0.02
  final_bonus_share: 0.03
  critic_sees_state: true
  least_observation_scale: 0.3
  validations: 3
  log_every: 200000

dt:
  # It is told no rewards, so its return to go can't fall. A short horizon keeps that close to true.
  horizon: 4
  target_quantiles: [0.5, 0.9]

dreamer:
  version: 3
  environments: 16

mbmpo:
  ensemble: {probabilistic: true, members: 3, width: 96, batch_size: 192, max_updates: 300, learning_rate: 0.01}
  width: 64
  entropy_bonus: 0.015
  starts: 32
  repeats: 1
  horizon: 24
  discount: 0.95
  warm_up: 10
  first_order: true
  meta_learning_rate: 0.0025
  final_learning_rate_share: 0.1
  meta_epochs: 2
  minibatches: 4
