# Three seeds, more data and longer training.
seeds: [0, 1, 2]
district.days: null
tune_rules.generations: 100
tune_rules.population: 40
collect.episodes: 30
train_dt.width: 64
train_dt.layers: 2
train_dt.updates: 6000
train_dt.warmup_updates: 200
train_dt.log_every: 200
train_dt.evaluate_every: 1000
