# The same stages on two Gymnasium tasks, from a few random episodes, with three seeds.
tasks: [Pendulum-v1, CartPole-v1]
seeds: [0, 1, 2]
collect.episodes: 10
train_dt.layers: 1
train_dt.updates: 500
train_dt.warmup_updates: 50
train_marl.tasks: []
