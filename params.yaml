# Every setting of the pipeline. A change makes the stages that read it stale.
# Edit it here, or with `rlyard run -S key=value` and `rlyard run --preset NAME`.
format_version: 1

# A task is district, a Gymnasium id, or a name from gymnasium.environments or from logs.
tasks: [district]
seeds: [0]                      # Each learner is trained once with each.

compute:
  device: auto                  # auto (CUDA when present), cpu or cuda.
  threads: 1                    # For each training stage. Weights repeat only at the same count.
  stage_timeout: null           # Seconds that a stage may take. null: no limit, or 24 hours if scheduled.

district:
  # Each split is one of CityLearn's data sets, or the path of a schema.
  train: citylearn_challenge_2022_phase_1
  validation: citylearn_challenge_2022_phase_2
  test: citylearn_challenge_2022_phase_3
  # Your own buildings, in place of those three: meter exports (CSV or xlsx files, a folder or a
  # glob) or one schema. docs/own-buildings.md has more keys.
  data: null
  split: {by: time, shares: [0.6, 0.2, 0.2]} # Into train, validation and test, by time or building.
  meters: {}                    # Such as {battery: {capacity: 10, power: 5}, tariff: 0.3}.
  currency: null                # The report's sign for the tariff's money.
  days: null                    # Use only the first days. null: all of them.
  rules: challenge-2022         # challenge-2022 (CityLearn 1.3.6) or citylearn-3 (3.0.2).
  engine: fast                  # fast (ours) or citylearn (the real one).
  reward: score                 # score (tracks the 2022 score) or citylearn (-max(net, 0)).

gymnasium:                      # For every task other than district.
  environments: {}              # Your own, such as {maze: "my_module:make"} (keep it in inputs/).
  episodes: {train: 20, validation: 30, test: 100} # A split's score is the mean return of these.
  time_limit: 10000             # Steps, for an environment that has no limit of its own.

# Your own recorded steps, by task, such as {district: inputs/log.pkl}. See docs/own-logs.md.
logs: {}

tune_rules:                     # The cross-entropy search for hourly_rule's 24 actions.
  generations: 60
  population: 40
  seed: 0

fit_mpc:                        # Model-predictive control. See docs/mpc.md.
  enabled: true                 # false leaves mpc out of the data and off the leaderboard.
  horizon: 24                   # Hours in a plan.
  scenarios: 32                 # Each is the forecast plus the errors of one of the last days,
  spread: 0.6                   # times this.

train_apg:                      # Gradient descent through the simulator. docs/apg.md has more keys.
  enabled: true                 # false leaves apg out of the data and off the leaderboard.
  updates: 500
  batch_size: 256               # Buildings in an update, each simulated for two days.
  evaluate_every: 5000          # Updates between scores on validation. The last is always scored.

collect:
  # policy: no_control, greedy_rule, hourly_rule, mpc, apg (its first seed), random, a policy's
  #         folder or a module:factory (keep your own in controllers/).
  # weight: its share of the episodes. Other tasks than district leave its controllers out.
  # noise:  the deviation of Gaussian noise on its actions.
  # scale:  the range of a factor on its actions, drawn for each building every 24 steps.
  mix:
    apg: {policy: apg, weight: 4, noise: 0.02}
    apg_scaled: {policy: apg, weight: 5, noise: 0.02, scale: [-0.3, 1.2]}
    mpc: {policy: mpc, weight: 1}
    hourly_scaled: {policy: hourly_rule, weight: 4, noise: 0.02, scale: [-0.5, 1.3]}
    greedy_scaled: {policy: greedy_rule, weight: 1, noise: 0.03, scale: [0.0, 1.1]}
    hourly: {policy: hourly_rule, weight: 0}
    hourly_noisy: {policy: hourly_rule, weight: 0, noise: 0.03}
    greedy: {policy: greedy_rule, weight: 0}
    random: {policy: random, weight: 0}
  episodes: 15                  # One is the whole training district over its whole period. 0: only logs.
  sequence_length: 720          # Each building's stream is cut into sequences this long.
  seed: 0

train_dt:
  context: 24                   # Steps that the model sees at once (the paper's K).
  horizon: 24                   # Steps that a return-to-go adds up. null: a whole sequence.
  # The names that the model gets. null, or this list on another task than district: all of them.
  observations: [hour, non_shiftable_load, solar_generation, electrical_storage_soc, net_electricity_consumption, electricity_pricing, carbon_intensity]
  width: 64
  layers: 2
  heads: 2
  dropout: 0.1
  updates: 1500
  batch_size: 32
  learning_rate: 0.002
  warmup_updates: 100
  final_learning_rate_share: 0.05 # After the warm-up, a cosine takes the rate down to this share.
  weight_decay: 0.3
  gradient_clip: 0.25           # The largest norm of a gradient. null: no clipping.
  log_every: 100                # Updates between metrics, and between checkpoints.
  evaluate_every: 500           # Updates between previews on the first weeks of validation.
  target_return: null           # For one horizon. null: choose on validation, among
  target_quantiles: [0.05, 0.25, 0.6, 0.8, 0.92, 0.98] # these quantiles of the data's returns.

train_world_model:              # DreamerV2. docs/dreamer.md has more keys.
  enabled: true                 # false skips the stage, and leaves dreamer off the leaderboard.
  setting: small                # Sizes and rates: small, small_pixels, paper or defaults.
  pretrain: 300                 # Updates on the collected data alone.
  steps: 50000                  # New steps in the environment, after that. 0: purely offline.
  train_every: 40               # Steps for each update.
  log_every: 4000               # Steps between metrics, and between checkpoints.
  eval_every: 12000             # Steps between scores on validation.
  # The names that the model gets. null: all of them.
  observations: [hour, non_shiftable_load, solar_generation, electrical_storage_soc, net_electricity_consumption, electricity_pricing, carbon_intensity]
  replay:
    online_share: 0.6           # The least share of its own steps in a batch. See docs/dreamer.md.
  pred_discount: false          # Learn where episodes end. The district's never do.
  loss_scales:
    reward: 5.0                 # The weight of the reward's error, beside the observations'.
  reward_norm:
    scale: 1.0                  # A factor on rewards, for the actor and the critic.
  imag_horizon: 8               # Steps that are imagined from each state.
  imag_starts: 192              # States to imagine from, in each update.
  discount_lambda: 0.8          # The λ of the λ-returns.
  actor_returns: first          # first, or the paper's all. See docs/dreamer.md.
  actor_ent: 0.003              # The entropy bonus.
  actor:
    init_std: -7.0              # With these two, actions vary by about 0.1 at first,
    min_std: 0.04               # and by at least this. A battery's useful actions are small.

train_mbmpo:                    # MB-MPO. docs/mbmpo.md has more keys.
  enabled: true                 # false skips the stage, and leaves mbmpo off the leaderboard.
  iterations: 8                 # Each collects, fits the ensemble, meta-learns and is validated.
  steps: 10000                  # New real steps in each iteration. 0: purely offline.
  # On the district: the names that the learner gets (null: all), and those of them that it
  # predicts (null: all). The others ignore the action, and are replayed from the data.
  observations: [hour, non_shiftable_load, solar_generation, electrical_storage_soc, net_electricity_consumption, electricity_pricing, carbon_intensity]
  predicted: [electrical_storage_soc, net_electricity_consumption]
  ensemble:
    members: 5
    max_updates: 1000           # In one iteration. Members stop sooner when they stop improving.
  meta_steps: 20                # In each iteration.
  starts: 16                    # Real states that each member rolls out from,
  repeats: 4                    # this many times each,
  horizon: 32                   # for this many steps.
  gae_lambda: 0.9               # The λ of the advantages.
  initial_deviation: 0.06       # Of the actions. A battery's useful ones are small.
  inner_learning_rate: 0.001    # The size of the step that adapts the policy to a member.
  first_order: false            # true leaves the second-order term out of the meta-gradient.

train_own:                      # Your own algorithms. See docs/own-algorithm.md.
  learners: []                  # Each has a block here, such as cem: {algorithm: "my_module:Class"}.

train_marl:                     # docs/multi-agent.md has more keys, and your own ParallelEnv.
  tasks: [district, netdefence] # Each has a block here. The district must be in the top `tasks` too.
  district:                     # An agent a building, on RLlib.
    algorithm: mappo            # mappo (one policy, a centralised critic) or ippo (independent).
    iterations: 60
    environments: 6             # In each iteration: this many times of year,
    copies: 6                   # with this many copies of the district,
    steps: 96                   # for this many steps.
    checkpoint_every: 20        # Iterations between checkpoints, and between scores on validation.
    # The names that the learner gets. null: all of them.
    observations: [hour, non_shiftable_load, solar_generation, electrical_storage_soc, net_electricity_consumption, electricity_pricing, carbon_intensity]
    env_runners: 0              # Ray's processes for sampling. 0: the stage's own.
    learners: 0                 # The same, for updates.
    gpus_per_learner: null      # null: 1 when compute.device finds them, and otherwise 0.
  netdefence:                   # Red against blue, by self-play on TF-Agents.
    rounds: 40                  # In each, both sides play and then learn.
    games: 96                   # For each side, in each round.
    annealing_rounds: 40        # Over these the learning rate and the entropy bonus fall to a tenth.
    layers: 3                   # Of the graph networks. Each passes messages one link further.

netdefence:                     # The game. docs/netdefence.md has more keys, such as your own edges.
  subnets: [4, 4, 4]
  topology: chain               # chain, ring, star or mesh.
  time_limit: 50

cross_play:
  episodes: 500                 # For each cell of the game's table.
  own_episodes: 30              # The same, in a ParallelEnv of your own.

best_response:
  against: []                   # The final players to attack: red, blue, both or neither.
  rounds: 150

evaluate:
  learners: [apg, dt, dreamer, mbmpo, mappo, ippo] # Those of them that are trained get a row.
  controllers: {}               # More rows, such as {mine: "my_module:make"} or a policy's folder.
  referee: true                 # Replay each learner's test actions on the real CityLearn.
