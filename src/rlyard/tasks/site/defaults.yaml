# The site's settings for the learners that suit any task. They are the district's, carried over
# without tuning. They replace the algorithm's own defaults, and params.yaml replaces these.
collect:
  sequence_length: 720

dt:
  observations: &main [hour, load, pv, charge, import_price, export_price, import_price_in_60_min,
                       import_price_in_120_min, import_price_in_240_min, import_price_in_480_min,
                       import_price_in_720_min, usual_net_next, usual_net_2_to_6, usual_net_7_to_12,
                       usual_pv_next, surprise, recent_surprise, expected_net_next]
  horizon: 24
  dropout: 0.1
  weight_decay: 0.3

dreamer:
  version: 3
  eval_state_mean: true
  observations: *main
  predicted: [charge]
  imag_horizon: 8
  pretrain: 300
  pred_discount: false          # The site's episodes never end.
  actor: {init_std: -7.0, min_std: 0.04}  # So that it starts near self-consumption.

mbmpo:
  observations: *main
  predicted: [charge]           # The other observations ignore the action.
  horizon: 32
  gae_lambda: 0.9
  initial_deviation: 0.06
  inner_learning_rate: 0.001

bc: {observations: *main}
iql: {observations: *main}
ppo: {observations: *main, initial_deviation: 0.1, entropy_bonus: 0.0, validations: 6}
sac: {observations: *main, initial_temperature: 0.01, validations: 5}
