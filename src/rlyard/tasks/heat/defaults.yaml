# Each algorithm's settings under challenge-2023 rules, chosen on validation. They replace the
# algorithm's own defaults, and params.yaml replaces these.
collect:
  sequence_length: 720

dt:
  observations: &main [
    hour, outdoor_dry_bulb_temperature, direct_solar_irradiance, diffuse_solar_irradiance,
    carbon_intensity, non_shiftable_load, solar_generation, dhw_demand, occupant_count, power_outage,
    indoor_dry_bulb_temperature_set_point, cooling_demand, dhw_storage_soc, electrical_storage_soc,
    net_electricity_consumption, temperature_gap, temperature_change, usual_set_point_change,
    expected_net_next, usual_pv_next, usual_net_2_to_6, district_expected_net_next, district_net]
  horizon: 24
  dropout: 0.0

dreamer:
  version: 3
  observations: &modelled [
    hour, outdoor_dry_bulb_temperature, direct_solar_irradiance, diffuse_solar_irradiance,
    carbon_intensity, non_shiftable_load, solar_generation, occupant_count, power_outage,
    indoor_dry_bulb_temperature_set_point, indoor_dry_bulb_temperature, cooling_demand,
    dhw_storage_soc, electrical_storage_soc, net_electricity_consumption, usual_set_point_change,
    expected_net_next, usual_pv_next]
  # The other observations ignore the action, and are replayed from the data.
  predicted: &predicted [
    indoor_dry_bulb_temperature, cooling_demand, dhw_storage_soc, electrical_storage_soc,
    net_electricity_consumption]
  pretrain: 300
  steps: 30000
  train_every: 30
  log_every: 3000
  eval_every: 10000
  eval_state_mean: true
  replay: {online_share: 0.5}
  pred_discount: false
  loss_scales: {reward: 5.0}
  imag_horizon: 8
  imag_starts: 128
  discount_lambda: 0.8
  actor_returns: first
  actor_ent: 0.0003
  actor: {init_std: -5.0, min_std: 0.04}

mbmpo:
  observations: *modelled
  predicted: *predicted
  steps: 6000
  meta_steps: 30
  starts: 24
  repeats: 4
  horizon: 12
  width: 64
  discount: 0.95
  gae_lambda: 0.7
  initial_deviation: 0.15
  first_order: true
  meta_epochs: 4
  meta_learning_rate: 0.003
  final_learning_rate_share: 0.05
  inner_learning_rate: 0.001

mappo: &ppo
  observations: *main
  environments: 12              # Made-up districts in each iteration,
  copies: 8                     # each with this many copies,
  steps: 24                     # for this many steps.
  initial_deviation: 0.15
  discount: 0.95
  gae_lambda: 0.6
  epochs: 3
  minibatches: 8
  entropy_bonus: 0.0
  checkpoint_every: 60

ippo: *ppo

# The baselines' are not tuned.
bc: {observations: *main}
iql: {observations: *main, discount: 0.95}
ppo: {observations: *main, discount: 0.95, initial_deviation: 0.15, entropy_bonus: 0.0, validations: 6}
sac: {observations: *main, discount: 0.95, initial_temperature: 0.01, steps: 100000, validations: 5}
