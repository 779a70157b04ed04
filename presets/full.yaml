# Three seeds, longer training, and a best response to each of the game's players.
tasks: [district]
seeds: [0, 1, 2]
district.days: null
tune_rules.generations: 100
tune_rules.population: 40
fit_mpc.enabled: true
train_apg.enabled: true
train_apg.updates: 2000
train_apg.batch_size: 256
collect.episodes: 15
collect.mix.random.weight: 0
train_dt.horizon: 24
train_dt.width: 64
train_dt.layers: 2
train_dt.dropout: 0.1
train_dt.weight_decay: 0.3
train_dt.updates: 1500
train_dt.warmup_updates: 100
train_dt.log_every: 100
train_dt.evaluate_every: 500
train_world_model.enabled: true
train_world_model.pretrain: 300
train_world_model.steps: 50000
train_world_model.train_every: 40
train_world_model.log_every: 4000
train_world_model.eval_every: 12000
train_world_model.observations: [hour, non_shiftable_load, solar_generation, electrical_storage_soc, net_electricity_consumption, electricity_pricing, carbon_intensity]
train_world_model.pred_discount: false
train_world_model.loss_scales.reward: 5.0
train_world_model.reward_norm.scale: 1.0
train_world_model.imag_horizon: 8
train_world_model.imag_starts: 192
train_world_model.discount_lambda: 0.8
train_world_model.actor_returns: first
train_world_model.actor_ent: 0.003
train_world_model.actor.init_std: -7.0
train_world_model.actor.min_std: 0.04
train_mbmpo.enabled: true
train_mbmpo.iterations: 10
train_mbmpo.steps: 10000
train_mbmpo.ensemble.max_updates: 1000
train_mbmpo.meta_steps: 20
train_mbmpo.starts: 32
train_mbmpo.repeats: 4
train_mbmpo.horizon: 32
train_mbmpo.gae_lambda: 0.9
train_mbmpo.initial_deviation: 0.06
train_mbmpo.inner_learning_rate: 0.001
train_marl.tasks: [district, netdefence]
train_marl.district.iterations: 200
train_marl.district.checkpoint_every: 20
train_marl.netdefence.rounds: 200
train_marl.netdefence.annealing_rounds: 200
train_marl.netdefence.layers: 3
cross_play.episodes: 500
best_response.against: [red, blue]
best_response.rounds: 150
