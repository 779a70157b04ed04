# The pipeline's settings. Edit them here, or with `rlyard run -S key=value` and `--preset NAME`.
# A learner's key that is not here comes from the task, or else from the algorithm. Each learner's
# page in docs/ lists its keys, and data/_settings/TASK/learners/ has all the values of a run.
format_version: 3

# A task is district, site, a Gymnasium id, or a name from gymnasium.environments or from logs.
tasks: [district]
seeds: [0]                      # Each learner is trained once with each.

compute:
  device: auto                  # auto (CUDA when present), cpu or cuda.
  threads: 1                    # For each training stage. Weights repeat only at the same count.
  stage_timeout: null           # Seconds that a stage may take. null: no limit, or 24 hours if scheduled.

district:
  # Each split is one of CityLearn's data sets or the path of a schema, or a list of those.
  train: citylearn_challenge_2022_phase_1
  validation: citylearn_challenge_2022_phase_2
  test: citylearn_challenge_2022_phase_3
  # Your own buildings, in place of those three: meter exports (CSV or xlsx files, a folder or a
  # glob) or one schema. docs/own-buildings.md has more keys. For your own bill, use the task site.
  data: null
  split: {by: time, shares: [0.6, 0.2, 0.2]} # Into train, validation and test, by time or building.
  meters: {}                    # Such as {battery: {capacity: 10, power: 5}, tariff: 0.3}.
  currency: null                # The report's sign for the tariff's money.
  days: null                    # Use only the first days. null: all of them.
  rules: challenge-2022         # Or challenge-2023 (see the preset heat), or citylearn-3.
  engine: fast                  # fast (ours) or citylearn (the real one).
  reward: auto                  # Your schema's own, or else score. Or schema, score, citylearn, module:Class.

site:                           # Real homes, with their true bill. docs/site.md has more keys.
  data: null                    # Meter exports, such as inputs/home.csv. null: one of CityLearn's homes.
  meters: {}                    # How to read them, such as {timezone: Europe/Berlin}.
  battery: null                 # Such as {capacity: 10, power: 5}, in kWh and kW.
  import_price: null            # For a kWh: a number, {"00:00": 0.10, "06:00": 0.20}, or a file:
                                # {file: inputs/prices.csv, published: "13:00"}, or published: never.
  export_price: 0
  currency: null                # The report's sign for money.
  sizing: null                  # Such as {capacities: [5, 10, 15], cost_per_kwh: 400, fixed_cost: 1000}.

gymnasium:                      # For every Gymnasium task.
  environments: {}              # Your own, such as {maze: "my_module:make"} (keep it in inputs/).
  episodes: {train: 20, validation: 30, test: 100} # A split's score is the mean return of these.
  time_limit: 10000             # Steps, for an environment that has no limit of its own.

# Your own recorded steps, by task, such as {district: inputs/log.pkl}. See docs/own-logs.md.
logs: {}

tune_rules:                     # The cross-entropy search for hourly_rule's 24 actions.
  generations: 60
  population: 40

fit_mpc:                        # Model-predictive control. See docs/mpc.md.
  enabled: true                 # Every learner has this key. false leaves it out altogether.
  horizon: 24                   # Hours in a plan.
  scenarios: 32                 # Each is the forecast plus the errors of one of the last days,
  spread: 0.6                   # times this.

train_apg:                      # Gradient descent through the simulator. docs/apg.md has more keys.
  enabled: true
  updates: 500
  batch_size: 256               # Buildings in an update, each simulated for two days.

solve_oracle:                   # A plan with the future known, and a score that no controller can beat.
  enabled: true

collect:                        # Offline data. It is skipped if no learner needs any.
  # policy: no_control, greedy_rule, hourly_rule, mpc, random, the first seed of apg or of one in
  #         train.online, a policy's folder or a module:factory (keep your own in controllers/).
  # level:  of one in train.online: best, medium, or a share of the way to its best such as 0.5.
  # weight: its share of the episodes. A task leaves out the policies that can't play it,
  #         and records random play if none is left.
  # noise:  the deviation of Gaussian noise on its actions.
  # scale:  the range of a factor on its actions, drawn for each building every 24 steps.
  # A learner gets all of it, unless its block says `learns_from: [NAME, logs]` or `none`.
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
  episodes: 15                  # On the district, one is all buildings' whole period. 0: only logs.
  seed: 0

train_dt:                       # The Decision Transformer.
  enabled: true
  context: 24                   # Steps that the model sees at once (the paper's K).
  width: 64
  layers: 2
  heads: 2
  updates: 1500
  warmup_updates: 100
  batch_size: 32
  learning_rate: 0.002
  target_return: null           # null: choose it on validation.

train_world_model:              # Dreamer. Its `steps` are 50,000 on the district, else 12,000.
  enabled: true
  setting: small                # Sizes and rates: small, small_pixels, paper or defaults.

train_mbmpo:                    # MB-MPO. Its `steps` an iteration are 10,000 on the district, else 1,000.
  enabled: true
  iterations: 8                 # Each collects, fits the ensemble, meta-learns and is validated.

train:                          # More learners: ppo, sac, bc, iql, variants, and your own.
  learners: []                  # Each may have a block here, such as dt_wide: {algorithm: dt, width: 128}.
  online: []                    # `rlyard run` moves those that need no data here. They can teach.

# Any learner's block, collect or evaluate, for one task, such as
# {Pendulum-v1: {train_dt: {updates: 500}, collect: {episodes: 50}}}.
per_task: {}

train_marl:                     # docs/multi-agent.md has more keys, and your own ParallelEnv.
  tasks: [district, netdefence] # Each has a block here. The district must be in the top `tasks` too.
  district:                     # An agent a building, on RLlib.
    algorithm: mappo            # mappo (one policy, a centralised critic) or ippo (independent).
    iterations: 60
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
  controllers: {}               # More rows, such as {mine: "my_module:make"} or a policy's folder.
  referee: true                 # Replay each learner's test actions on the real CityLearn.
