# params.yaml as it comes: a first run whose ranking means something. Every preset starts from these
# values, and any other key that a preset sets is removed again by the next.
tasks: [district]
seeds: [0]
district.days: null
gymnasium.episodes.validation: 30
tune_rules.generations: 60
tune_rules.population: 40
fit_mpc.enabled: true
train_apg.enabled: true
train_apg.updates: 500
train_apg.batch_size: 256
collect.episodes: 15
train_dt.enabled: true
train_dt.context: 24
train_dt.width: 64
train_dt.layers: 2
train_dt.updates: 1500
train_dt.warmup_updates: 100
train_dt.batch_size: 32
train_world_model.enabled: true
train_mbmpo.enabled: true
train_mbmpo.iterations: 8
train_marl.tasks: [district, netdefence]
train_marl.district.iterations: 60
train_marl.netdefence.rounds: 40
train_marl.netdefence.annealing_rounds: 40
train_marl.netdefence.layers: 3
cross_play.episodes: 500
best_response.against: []
best_response.rounds: 150
