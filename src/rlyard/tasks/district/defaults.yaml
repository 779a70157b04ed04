# The district's settings for each algorithm, chosen on validation. They replace the algorithm's own
# defaults, and params.yaml replaces these. An algorithm needs no entry here.
collect:
  sequence_length: 720          # A building's year is one episode, so it is cut into months.

dt:
  observations: &main [
    hour, non_shiftable_load, solar_generation, electrical_storage_soc, net_electricity_consumption,
    electricity_pricing, carbon_intensity, usual_net_next, usual_net_2_to_6, usual_net_7_to_12,
    usual_pv_next, net_a_day_ago, net_a_week_ago, surprise, recent_surprise, expected_net_next,
    district_expected_net_next, district_usual_net_2_to_6, district_usual_net_7_to_12,
    district_idle_net, district_peak, district_net, district_charge]
  horizon: 24
  dropout: 0.1
  weight_decay: 0.3

dreamer:
  version: 3
  # Without the two features that other buildings' actions change, which one building's model
  # can neither predict nor replay.
  observations: &modelled [
    hour, non_shiftable_load, solar_generation, electrical_storage_soc, net_electricity_consumption,
    electricity_pricing, carbon_intensity, usual_net_next, usual_net_2_to_6, usual_net_7_to_12,
    usual_pv_next, net_a_day_ago, net_a_week_ago, surprise, recent_surprise, expected_net_next,
    district_expected_net_next, district_usual_net_2_to_6, district_usual_net_7_to_12,
    district_idle_net, district_peak]
  # The other observations ignore the action, and are replayed from the data.
  predicted: &predicted [electrical_storage_soc, net_electricity_consumption]
  pretrain: 300
  steps: 50000
  train_every: 50
  log_every: 4000
  eval_every: 33000
  eval_state_mean: true         # Drawn latents would add noise to the actions, and so ramping.
  replay: {online_share: 0.6}
  pred_discount: false          # The district's episodes never end.
  loss_scales: {reward: 5.0}
  reward_norm: {scale: 1.0}     # For version 2.
  imag_horizon: 8
  imag_starts: 128
  discount_lambda: 0.8
  actor_returns: first
  actor_ent: 0.003
  # A battery's useful actions are small: they vary by about 0.05 at first, and by at least 0.04.
  actor: {init_std: -7.0, min_std: 0.04}

mbmpo:
  observations: *modelled
  predicted: *predicted
  steps: 10000
  meta_steps: 30
  starts: 24
  repeats: 4
  horizon: 24
  width: 64
  gae_lambda: 0.85
  initial_deviation: 0.08
  first_order: true             # Half the time, and the members hardly differ here.
  meta_epochs: 4
  meta_learning_rate: 0.003
  final_learning_rate_share: 0.05
  inner_learning_rate: 0.001

mappo: &ppo
  # Fewer than the others: with all of `main` it scores about 0.006 worse on validation.
  observations: [
    hour, non_shiftable_load, solar_generation, electrical_storage_soc, net_electricity_consumption,
    electricity_pricing, usual_net_next, usual_net_2_to_6, usual_net_7_to_12, usual_pv_next,
    surprise, recent_surprise, expected_net_next, district_expected_net_next,
    district_usual_net_2_to_6, district_usual_net_7_to_12, district_idle_net]
  environments: 6               # Times of year in each iteration,
  copies: 6                     # each with this many copies of the district,
  steps: 96                     # for this many steps.
  initial_deviation: 0.08
  epochs: 3
  minibatches: 8
  entropy_bonus: 0.0
  checkpoint_every: 10

ippo: *ppo

# The baselines' are not tuned.
bc: {observations: *main}
iql: {observations: *main, discount: 0.95}
ppo: {observations: *main, discount: 0.95, initial_deviation: 0.1, entropy_bonus: 0.0, environments: 40, validations: 6}
sac: {observations: *main, discount: 0.95, initial_temperature: 0.01, environments: 5, steps: 100000, validations: 5}
