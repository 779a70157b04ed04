# params.yaml as it comes: a first run whose ranking means something. Undoes any other preset.
seeds: [0]
district.days: null
tune_rules.generations: 60
tune_rules.population: 40
collect.episodes: 15
train_dt.width: 64
train_dt.layers: 2
train_dt.updates: 1500
train_dt.warmup_updates: 100
train_dt.log_every: 100
train_dt.evaluate_every: 500
