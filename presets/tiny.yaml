# For testing the plumbing: a few days of data, and a model too small to learn.
seeds: [0]
district.days: 3
tune_rules.generations: 5
tune_rules.population: 10
collect.episodes: 8
train_dt.width: 16
train_dt.layers: 1
train_dt.updates: 20
train_dt.warmup_updates: 5
train_dt.log_every: 10
train_dt.evaluate_every: 10
