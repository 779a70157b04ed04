# The 2023 CityLearn challenge: cooling, hot water, batteries and outages.
district.rules: challenge-2023
district.train:
  - citylearn_challenge_2023_phase_1
  - citylearn_challenge_2023_phase_2_local_evaluation
district.validation:
  - citylearn_challenge_2023_phase_2_online_evaluation_1
  - citylearn_challenge_2023_phase_2_online_evaluation_2
  - citylearn_challenge_2023_phase_2_online_evaluation_3
district.test:
  - citylearn_challenge_2023_phase_3_1
  - citylearn_challenge_2023_phase_3_2
  - citylearn_challenge_2023_phase_3_3
train_apg.batch_size: 192
per_task.district.collect.mix:
  apg: {policy: apg, weight: 10, noise: 0.01}
  apg_scaled: {policy: apg, weight: 3, noise: 0.06, scale: [0.7, 1.2]}
  hourly_scaled: {policy: hourly_rule, weight: 1, noise: 0.15, scale: [0.6, 1.3]}
collect.episodes: 70
train_dt.context: 8
train_dt.updates: 3000
train_dt.batch_size: 64
train_marl.tasks: [district]
train_marl.district.iterations: 240
