# Three seeds, longer training, and a best response to each of the game's players.
seeds: [0, 1, 2]
tune_rules.generations: 100
train_apg.updates: 2000
collect.episodes: 20
train_dt.updates: 4000
train_world_model.steps: 100000
train_mbmpo.iterations: 16
train_mbmpo.starts: 32
train_marl.district.iterations: 200
train_marl.netdefence.rounds: 200
train_marl.netdefence.annealing_rounds: 200
best_response.against: [red, blue]
