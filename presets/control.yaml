# A study of Gymnasium tasks. PPO records data for bc, iql and dt. dreamer and mbmpo learn from scratch.
tasks: [Pendulum-v1, CartPole-v1]
seeds: [0, 1, 2]
budget.steps: 100000
gymnasium.episodes.validation: 20
train.learners: [ppo, bc, iql]
train.ppo.steps: 300000         # PPO is the teacher and the yardstick, so it trains beyond the budget.
train.ppo.validations: 25       # One of these comes just before the budget's end, at 98,304 steps.
collect.mix.expert: {policy: ppo, level: best, weight: 1, noise: 0.05}
collect.mix.medium: {policy: ppo, level: medium, weight: 2, noise: 0.1}
collect.mix.noisy: {policy: ppo, level: medium, weight: 1, noise: 0.5}
collect.mix.random: {policy: random, weight: 1}
collect.episodes: 150
train_dt.context: 4
train_dt.updates: 3000
train_dt.evaluate_every: 750
train_world_model.learns_from: none
train_mbmpo.learns_from: none
train_marl.tasks: []
