# The same stages on two Gymnasium tasks, from a few random episodes, with three seeds.
tasks: [Pendulum-v1, CartPole-v1]
seeds: [0, 1, 2]
district.days: null
tune_rules.generations: 60
tune_rules.population: 40
collect.episodes: 10
collect.mix.random.weight: 1
train_dt.horizon: null
train_dt.width: 64
train_dt.layers: 1
train_dt.updates: 500
train_dt.warmup_updates: 50
train_dt.log_every: 100
train_dt.evaluate_every: 500
train_world_model.enabled: true
train_world_model.pretrain: 100
train_world_model.steps: 12000
train_world_model.train_every: 5
train_world_model.log_every: 1000
train_world_model.eval_every: 1000
train_world_model.observations: null
train_world_model.pred_discount: true
train_world_model.loss_scales.reward: 0.1
train_world_model.reward_norm.scale: 0.1
train_world_model.imag_horizon: 15
train_world_model.imag_starts: 128
train_world_model.discount_lambda: 0.95
train_world_model.actor_returns: all
train_world_model.actor_ent: 0.01
train_world_model.actor.init_std: 0.0
train_world_model.actor.min_std: 0.1
