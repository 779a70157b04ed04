# Every stage with its real code, at small sizes.
seeds: [0]
district.days: 28
tune_rules.generations: 30
tune_rules.population: 30
collect.episodes: 15
train_dt.width: 32
train_dt.layers: 2
train_dt.updates: 300
train_dt.warmup_updates: 30
train_dt.log_every: 50
train_dt.evaluate_every: 150
