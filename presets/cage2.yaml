# CAGE Challenge 2. PPO learns online, and records data for the others.
tasks: [cage2]
train.learners: [ppo, bc]
collect.mix.expert: {policy: ppo, level: best, weight: 3}
collect.mix.noisy: {policy: ppo, level: best, weight: 1, noise: 0.1}
collect.episodes: 600
train_marl.tasks: []
