# The pipeline's settings. Edit them here, or type `rlyard run -S key=value` or `--preset NAME`.
# A key that is left out takes its default. The manual's reference lists every key, and
# data/_settings/TASK/learners/ shows all the values that a run used.
format_version: 3

# A task is district, site, cage2, a Gymnasium id, or a name from gymnasium.environments or from logs.
tasks: [district]
seeds: [0]                      # Each learner is trained once with each seed.

district:                       # The task district: a battery in each of CityLearn's buildings.
  # Each split is one of CityLearn's data sets, the path of a schema, or a list of those.
  train: citylearn_challenge_2022_phase_1
  validation: citylearn_challenge_2022_phase_2
  test: citylearn_challenge_2022_phase_3
  # To use your own buildings instead, give one schema or your meter exports (CSV or xlsx files,
  # a folder or a glob). To work out your own bill, choose the task site.
  data: null
  split: {by: time, shares: [0.6, 0.2, 0.2]} # How `data` is divided: by time or by building.
  meters: {}                    # Facts about the meters, such as {battery: {capacity: 10, power: 5}, tariff: 0.3}.
  currency: null                # The report's sign for the tariff's money.
  days: null                    # Use only this many days from the start. null uses them all.
  rules: challenge-2022         # The scoring: challenge-2022, challenge-2023 (see the preset heat) or citylearn-3.
  engine: fast                  # The simulator: fast (rlyard's) or citylearn (the original).
  reward: auto                  # auto is your schema's own reward, or else score. The others are schema,
                                # score (follows the rules' score), citylearn and a module:Class.

fit_mpc:                        # The learner mpc: model-predictive control.
  enabled: true                 # Every learner has this key. false switches the learner off.
  horizon: 24                   # The hours in a plan.
  scenarios: 32                 # A scenario is the forecast plus the errors of one recent day.
  spread: 0.6                   # Those errors are multiplied by this.

train_apg:                      # The learner apg: gradient descent through the simulator.
  enabled: true
  updates: 500
  batch_size: 256               # The buildings in an update. Each is simulated for two days.

tune_rules:                     # The learner hourly_rule: a search for one action for each hour of the day.
  generations: 60
  population: 40

train_dt:                       # The learner dt: a Decision Transformer.
  enabled: true
  context: 24                   # The steps that the model sees at once (the paper's K).
  width: 64
  layers: 2
  heads: 2
  updates: 1500
  warmup_updates: 100
  batch_size: 32
  learning_rate: 0.002
  target_return: null           # null chooses it on the validation split.

train_mbmpo:                    # The learner mbmpo. `steps` an iteration is 10,000 on the district, and 12,500 on Gymnasium.
  enabled: true
  iterations: 8                 # An iteration collects steps, fits the models, meta-learns and validates.

train_world_model:              # The learner dreamer. `steps` is 50,000 on the district, and 100,000 on Gymnasium.
  enabled: true
  setting: small                # Its sizes and rates: small, small_pixels, paper or defaults.

collect:                        # The recorded data that offline learners train on.
  # Each entry of the mix is a policy to record, with these keys:
  # policy: no_control, greedy_rule, hourly_rule, mpc, random, apg, a learner in train.online,
  #         a policy's folder, or a module:factory in controllers/. A learner's first seed is used.
  # level:  how well trained a learner in train.online is: best, medium, or a share such as 0.5.
  # weight: the entry's share of the episodes. A task leaves out the policies that can't play it,
  #         and records random play if none is left.
  # noise:  the standard deviation of Gaussian noise on the actions.
  # scale:  the range of a factor on the actions, drawn for each building every 24 steps.
  # A learner gets all of the data, unless its block says `learns_from: [NAME, logs]` or `none`.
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
  episodes: 15                  # A district's episode is all buildings for the whole period. 0 uses only your logs.
  seed: 0

solve_oracle:                   # The oracle plans with the future known, as a yardstick for the controllers.
  enabled: true

train_marl:                     # Multi-agent training, of these tasks or of your own ParallelEnv.
  tasks: [district, netdefence] # Each has a block here. The district must also be in `tasks` at the top.
  district:                     # One agent controls each building. RLlib trains them.
    algorithm: mappo            # mappo (one policy, with a centralised critic) or ippo (independent).
    iterations: 60
    env_runners: 0              # Ray's processes for sampling. With 0, the stage samples by itself.
    learners: 0                 # Ray's processes for updates. With 0, the stage updates by itself.
    gpus_per_learner: null      # null is 1 if compute.device finds a GPU, and otherwise 0.
  netdefence:                   # Red and blue learn by self-play. TF-Agents trains them.
    rounds: 40                  # In a round, both sides play and then learn.
    games: 96                   # The games of each side in each round.
    annealing_rounds: 40        # Over these rounds, the learning rate and entropy bonus fall to a tenth.
    layers: 3                   # Each layer of the graph networks passes messages one link further.

netdefence:                     # The game netdefence: red attacks a network, and blue defends it.
  subnets: [4, 4, 4]            # The hosts in each subnet.
  topology: chain               # How the subnets are linked: chain, ring, star or mesh.
  time_limit: 50

cross_play:                     # Learned, scripted and random players meet each other.
  episodes: 500                 # The games for each pair of players.
  own_episodes: 30              # The same number, for a ParallelEnv of your own.

evaluate:                       # Every controller is scored on every split.
  controllers: {}               # More controllers to score, such as {mine: "my_module:make"} or a policy's folder.
  referee: true                 # Replay each learner's test actions on the real CityLearn, or on CybORG for cage2.

compute:
  device: auto                  # auto (CUDA when it is present), cpu or cuda.
  threads: 1                    # The threads of each training stage. Another number gives other weights.
  deterministic: true           # On a GPU, use only kernels that repeat, so that one seed gives one result.
  stage_timeout: null           # The seconds that a stage may take. null is no limit, or 24 hours if scheduled.

nightly:                        # What a scheduled run, or `rlyard run --register`, does beside training.
  name: null                    # This workspace's name on a shared MLflow server. null makes one up once.
  dvc_remote: null              # The DVC remote to pull new data from, and to push results to.
  git_remote: null              # The git remote to fetch new data's hashes from, and to push each run's record to.
  approval: false               # true: a challenger becomes the champion only when a person approves it.
  notify: []                    # Prefect's notification blocks that get notices, such as [slack-webhook/team].
  keep_days: null               # After each scheduled run, `rlyard gc` keeps this many days. null never cleans up.
  keep_challengers: null        # Of the older versions that never were champion, it keeps this many. null keeps all.

# ======================================== Not in use ========================================
# The blocks below have no effect until you choose their task, fill them in or enable them.
# `--preset` and `-S` move blocks across this heading. Delete it to keep an order of your own.

budget:                         # The same experience for every online learner.
  steps: null                   # Its environment steps, unless its own block sets them. null leaves each its default.

train:                          # More learners: ppo, sac, bc, iql, variants of any learner, and your own.
  learners: []                  # Each may have a block here, such as dt_wide: {algorithm: dt, width: 128}.
  online: []                    # `rlyard run` moves the learners that need no data here. collect can record them.

logs: {}                        # Your own recorded steps for each task, such as {district: inputs/log.pkl}.

reference_scores: {}            # Published or optimal scores, such as {Hopper-v5: {random: -20.3, expert: 3234.3}}.

per_task: {}                    # Settings for one task alone, such as {Pendulum-v1: {train_dt: {updates: 500}}}.

site:                           # The task site: a real home's battery, scored by its bill.
  data: null                    # Your meter exports, such as inputs/home.csv. null uses one of CityLearn's homes.
  meters: {}                    # How to read the exports, such as {timezone: Europe/Berlin}.
  battery: null                 # Your battery in kWh and kW, such as {capacity: 10, power: 5}.
  import_price: null            # The price of a kWh: a number, {"00:00": 0.10, "06:00": 0.20}, or a file, as in
                                # {file: inputs/prices.csv, published: "13:00"}. `published` may be never.
  export_price: 0
  currency: null                # The report's sign for money.
  sizing: null                  # Batteries to compare, such as {capacities: [5, 10, 15], cost_per_kwh: 400, fixed_cost: 1000}.

cage2:                          # The task cage2: CAGE Challenge 2, the defence of a simulated network.
  episodes: {train: 50, validation: 300, test: 1000} # For each of the score's nine cases.
  memory: true                  # Add a memory of sightings and decoys to the challenge's 52 bits.
  all_actions: false            # true offers the challenge's 145 actions, and not 42 of them.

train_red:                      # On cage2, a red learns to attack the chosen defender. TF-Agents trains it.
  enabled: true
  rounds: 100                   # In a round, it plays 128 games and then learns.

gymnasium:                      # The settings of every Gymnasium task.
  environments: {}              # Your own environments, such as {maze: "my_module:make"}, with the module in inputs/.
  episodes: {train: 20, validation: 30, test: 100} # A split's score is the mean return of this many episodes.
  time_limit: 10000             # The most steps in an episode, if the environment has no limit of its own.

best_response:                  # A new opponent is trained against the game's final players.
  against: []                   # The players to attack: red, blue, both or neither.
  rounds: 150
