# CAGE Challenge 2. PPO learns online, and records the data that the other learners start from.
tasks: [cage2]
train.learners: [ppo, bc]
train.bc.updates: 4000
train.bc.validations: 1
train.bc.learns_from: [expert]
per_task.cage2.collect.mix:
  expert: {policy: ppo, level: best, weight: 6}
  noisy: {policy: ppo, level: best, weight: 1, noise: 0.2}
  random: {policy: random, weight: 1}
collect.episodes: 800
train_dt.learns_from: [expert]
train_dt.context: 4
train_dt.layers: 1
train_dt.updates: 2000
train_dt.batch_size: 64
train_dt.evaluate_every: 2000
train_world_model.steps: 16000
train_world_model.pretrain: 500
train_world_model.train_every: 16
train_world_model.eval_every: 24000
train_mbmpo.iterations: 3
train_mbmpo.steps: 3000
train_marl.tasks: []
