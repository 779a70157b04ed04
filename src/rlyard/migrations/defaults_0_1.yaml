# Release 0.1's defaults, by block of params.yaml, where they differ from those of the block's class.
collect:
  sequence_length: 720
evaluate:
  learners: [dt, dreamer]
train_mbmpo:
  steps: 10000
  observations: &main_observations
    - hour
    - non_shiftable_load
    - solar_generation
    - electrical_storage_soc
    - net_electricity_consumption
    - electricity_pricing
    - carbon_intensity
  predicted: [electrical_storage_soc, net_electricity_consumption]
  initial_deviation: 0.06
  repeats: 4
  horizon: 32
  gae_lambda: 0.9
  inner_learning_rate: 0.001
train_marl.district:
  observations: *main_observations
  copies: 6
  iterations: 60
  environments: 6
  steps: 96
  initial_deviation: 0.08
  epochs: 3
  minibatches: 8
  entropy_bonus: 0.0
  checkpoint_every: 20
