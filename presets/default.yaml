# The sizes of a new workspace, which are large enough for a meaningful ranking.
# This preset also takes back the other presets, except a problem's that you have built on.
seeds: [0]
budget.steps: null
gymnasium.episodes.validation: 30
tune_rules.generations: 60
tune_rules.population: 40
train_apg.updates: 500
train_apg.batch_size: 256
collect.episodes: 15
train_dt.context: 24
train_dt.width: 64
train_dt.layers: 2
train_dt.updates: 1500
train_dt.warmup_updates: 100
train_dt.batch_size: 32
train_mbmpo.iterations: 8
train_marl.district.iterations: 60
train_marl.netdefence.rounds: 40
train_marl.netdefence.annealing_rounds: 40
train_marl.netdefence.layers: 3
cross_play.episodes: 500
best_response.rounds: 150
train_red.rounds: 100
