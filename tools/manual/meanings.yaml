# What each key of params.yaml means, by the model that declares it, for docs/reference/params.md.
# A key that is not listed here takes the comment at its field, so a new key needs only a comment.
any:  # These keys are declared in several models, or added to them when the schema is built.
  observations: The names of the observations and features that the learner gets. null gives it all observations.
  task_features: "The task's [features](../guides/features.md) that the learner gets: `all`, `own` or `none`. null gives it those that `observations` names."
  starts_from: "The trained policy to [fine-tune](../guides/fine-tuning.md): its folder, `champion`, or a registered version. null starts from nothing."
  learning_rate: The optimiser's learning rate.
  weight_decay: The optimiser's weight decay.
  discount: The discount of future rewards.
  gae_lambda: The λ of the generalised advantages.
  clip: PPO's ε, the limit on the change of an action's probability ratio.
  entropy_bonus: The weight of the policy's entropy in its loss.
  updates: The number of gradient updates.
  width: The units in each hidden layer.
  layers: The number of hidden layers.
  target_rate: The share by which the target networks move towards the trained ones at each update.
  train_marl: "[Multi-agent training](../guides/multi-agent.md)."
  cross_play: The matches between learned, scripted and random players.
  best_response: The training of a new opponent against the game's final players.
  train_red: The training of [a red](../tasks/cage2.md#a-learned-red) against the chosen defender of `cage2`.
  district: The task [district](../tasks/district.md), and its form [heat](../tasks/heat.md).
  netdefence: The game [netdefence](../tasks/netdefence.md).
  cage2: The task [cage2](../tasks/cage2.md).
  site: The task [site](../tasks/site.md).
  gymnasium: Every [Gymnasium task](../tasks/gymnasium.md).
  against: "The players to attack: red, blue, both or neither."
  rounds: The rounds of training. In each, the learner plays and then learns.
pipeline.params.schema.Params:
  format_version: The version of the file's [format](formats.md). Leave it as it is.
  tasks: "The tasks to run. Each is `district`, `site`, `cage2`, a Gymnasium id, or a name from `gymnasium.environments` or `logs`."
  seeds: Each learner is trained once with each of these seeds.
  budget: "[One number of environment steps](../guides/settings.md#a-budget-of-steps) for every online learner."
  compute: The device, threads and time limit of a stage.
  nightly: What an [unattended run](../guides/nightly.md) does beside training.
  logs: Your own [recorded steps](../guides/own-logs.md), by task.
  solve_oracle: The [oracle](../algorithms/oracle.md), which plans with the future known.
  collect: The [recorded data](../guides/collecting.md) from which offline learners train.
  train: "More [learners](../guides/settings.md#learners-and-variants): the baselines, variants and your own."
  evaluate: The scoring of every controller on every split.
  reference_scores: "[Published or optimal scores](../guides/report.md#reference-scores), by task and then by name."
  per_task: "[Settings for one task alone](../guides/settings.md#settings-for-each-task), by the task's name."
pipeline.params.schema.SolveOracle:
  enabled: false leaves the oracle and the lower bound out.
pipeline.params.schema.Evaluate:
  learners: The learners to score, among those that have a stage of their own. null scores all.
  controllers: "More controllers to score, by name. Each is a `module:factory` or a policy's folder."
  referee: Whether each learner's test actions are replayed by the real CityLearn on the district, and by CybORG on `cage2`.
  film: Whether the chosen controller is [filmed](../guides/films.md), on a task that renders.
pipeline.params.schema.LearnerBlock:
  algorithm: "A built-in algorithm, or your own `module:Class`. null is the block's name. Only a block of `train` takes this key."
  enabled: false switches the learner off.
  learns_from: "The data that it reads: `all`, `none`, or a list of names from `collect.mix`, where `logs` stands for your logs. null is all."
  sweep: "The values to try for some of its keys, such as `{context: [1, 4, 12]}`. Each combination is [a row of its own](../guides/settings.md#sweeps). Only a block of `train` takes this key."
pipeline.params.schema.Train:
  learners: The names of the learners to train. Each may have a block of that name here. `rlyard run` adds the rows of each sweep.
  online: The learners that need no data, which `collect` can record. `rlyard run` moves them here.
pipeline.params.budget.Budget:
  steps: The environment steps of each online learner whose own block doesn't set them. Every step of a repeated action counts. null leaves each learner its default.
pipeline.params.compute.Compute:
  device: Where training runs. `auto` takes CUDA when it is present.
  threads: The CPU threads of each training stage. Another number gives other weights.
  deterministic: Whether training on a GPU uses only [kernels that repeat](../guides/gpu.md#repeating-a-seed). It changes nothing on the CPU.
  stage_timeout: The seconds that a stage may take. null is no limit, or 24 hours in a deployment's run. It holds for trials too, and includes the wait for a cluster's node, but not the check of params before the first stage.
pipeline.params.nightly.Nightly:
  name: This workspace's name on a shared MLflow server. null makes one up once.
  dvc_remote: The DVC remote to pull new data from, and to push results to.
  git_remote: The git remote to fetch new data's hashes from, and to push each run's record to.
  approval: Whether a challenger becomes the champion only when a person approves it.
  notify: Prefect's notification blocks that get notices, each as `TYPE/NAME`.
  keep_days: After each scheduled run, `rlyard gc` keeps this many days. null never cleans up.
  keep_challengers: Of the versions older than `keep_days` that have no alias and never were champion, `rlyard gc` keeps this many for each task. null keeps all.
data.logs.config.LogsConfig:
  files: The files, folders, globs or URLs. `logs.NAME` may also be this value alone.
  actions_normalized: Whether logged actions from −1 to 1 stand for the action space's bounds. null decides by the format and the values.
  action_space: The actions that a policy may take. A list stands for `choices`. null takes the environment's, or else the log's own.
  observations: The headers of a table's observation columns, where they are not recognised.
  actions: The headers of its action columns.
  reward: The header of its reward column.
  rewards: On a task with a reward formula, `check` refuses other rewards, `logged` keeps them, and `recomputed` replaces them.
  model: The [models that stand in for a simulator](../tasks/logs.md), if the task has none.
data.logs.config.ActionSpace:
  choices: The only actions that are allowed.
  low: The lower bound of each continuous action.
  high: The upper bound of each continuous action.
tasks.logs.config.ModelConfig:
  enabled: With false, no model is learned and nothing is scored.
  updates: The updates of the fit, which runs on the CPU. null is 80 passes over the logs, but from 2,000 to 10,000 updates.
  horizon: The steps in an estimated return. null is the longest logged episode, but at most 1,000, and at least 100 if the logs have fragments.
  episodes: The episodes that each model plays to score a policy.
  seed: The seed of the fit.
data.mix.Collect:
  mix: The policies to record, under names that you choose.
  episodes: The episodes to record in all. A district's episode is all buildings for the whole period. 0 uses only your logs.
  sequence_length: Episodes are cut into sequences of this many steps. null keeps them whole, but the energy tasks' own default is 720.
  seed: The seed of the recording.
data.mix.Ingredient:
  policy: "A controller's name, a learner in `train.online`, a policy's folder or a `module:factory`."
  level: "How well trained a learner in `train.online` is: `best`, `medium`, or a share of the way from the task's baseline to its best score."
  weight: This entry's share of the episodes, relative to the other weights.
  noise: The standard deviation of Gaussian noise on the actions.
  scale: The range of a factor on the actions, which is drawn for each building every 24 steps.
agents.marl.params.TrainMarl:
  tasks: "The multi-agent tasks: `district`, `netdefence`, or the name of [a block of your own](#train_marlname)."
  district: The training of one agent for each building. The district must also be in the top-level `tasks`.
  netdefence: The [self-play](../algorithms/self-play.md) of red and blue.
agents.marl.params.MarlOwn:
  environment: "The `module:factory` that returns the environment, or a Gymnasium team's id."
  backend: The library that trains it.
  seedable: false declares that no seed makes the environment's episodes repeat.
agents.marl.params.CrossPlay:
  episodes: The games for each pair of players.
  own_episodes: The episodes for each cell of the table, in an environment of your own.
agents.marl.config.TeamConfig:
  algorithm: With `mappo`, like agents share a policy and each critic sees all agents. With `ippo`, each agent learns alone.
  iterations: The number of iterations. Each samples and then updates. One more sample comes first, to scale the inputs.
  environments: The environments that are played side by side in an iteration.
  steps: The steps that each environment takes in an iteration. In `rlyard.train` this is `steps_per_iteration`.
  time_limit: The most steps in an episode, for an environment that never ends.
  initial_deviation: The first standard deviation of continuous actions, in half-widths of the action space.
  epochs: The passes over each sample.
  minibatches: The updates in each pass.
  learning_rate: The first learning rate. It falls linearly to a tenth.
  checkpoint_every: The iterations between checkpoints, and between validations.
agents.marl.config.RLlibConfig:
  observations: The names of the observations and features that each agent gets, on the district. null gives it all observations.
  env_runners: The Ray processes that share the environments, on RLlib. With 0, the stage samples by itself.
  learners: The Ray processes that share each minibatch, on RLlib. With 0, the stage updates by itself.
  gpus_per_learner: The GPUs of each of those learners. null is 1 if `compute.device` finds one for each, and otherwise 0.
  recurrent: true gives each actor and each critic a memory, on RLlib.
  memory_size: The units of that memory.
  sequence_length: The steps through which a gradient goes back in that memory.
agents.marl.config.TaskTeamConfig:
  copies: The copies of the task in each environment. They meet the same loads and weather.
agents.marl.red.config.RedConfig:
  enabled: false leaves the red out.
  rounds: The number of rounds. In each, red plays and then learns.
  games: The games in a round.
  validate_every: The rounds between validations, and between checkpoints.
  validation_games: The games of each validation.
  test_games: The test games against each red.
  epochs: The passes over each round's steps.
  minibatches: The updates in each pass.
  learning_rate: The first learning rate. It falls linearly to a tenth.
agents.marl.tf.config.SelfPlayConfig:
  rounds: The number of rounds. In each, both sides play and then learn.
  games: The games of each side in a round.
  scripted_share: The share of games that are against the scripted opponent. The others are against learned ones.
  pool_size: The past policies that are kept of each side.
  snapshot_every: The rounds between those snapshots, and between checkpoints.
  layers: The layers of the graph networks. Each passes messages one link further. On the default network, the valuable host is up to three links from the bridges that lead to it.
  informed_critic: Whether the critic also sees red's access and the other side's features. The actor never does.
  epochs: The passes over a round's games.
  minibatch: The games in each update.
  annealing_rounds: Over this many rounds, the learning rate and the entropy bonus fall to a tenth. With null they stay.
  discovery_bonus: Red's extra reward in training for its first scan of a host.
  discovery_rounds: Over this many rounds, that bonus fades to nothing.
  reward_scale: A factor on the rewards in training.
tasks.district.config.DistrictConfig:
  train: The set to train on. It is one of CityLearn's, a schema's path or meter files, or a list of sets whose scores are averaged.
  validation: The set on which every choice is made, in the same forms.
  test: The set that is only reported, in the same forms.
  days: Use only this many days from the start. null uses them all.
  rules: The CityLearn release whose laws and score apply.
  engine: "The simulator: rlyard's, or the real CityLearn."
  reward: "The [reward](../tasks/district.md#reward) that learners get: `auto`, `score`, `citylearn`, `schema` or a `module:Class`."
  data: One schema or your meter files, which `split` divides. It takes the place of `train`, `validation` and `test`.
  split: How `data` is divided.
  meters: How to read meter files, and the facts that they lack.
  currency: The report's sign for money.
tasks.district.config.Split:
  by: Whether the splits are periods or groups of buildings.
  shares: The shares of train, validation and test. Buildings are dealt out in the order of their names.
  validation: The names of the validation buildings, in place of `shares`.
  test: The names of the test buildings, in place of `shares`.
tasks.district.meters.config.MetersConfig:
  battery: Every building's battery.
  batteries: A file with the columns `building`, `capacity`, `power` and optionally `efficiency`.
  tariff: "The price of a kWh: a number, 24 numbers, values from whole hours on, a `weekday` and a `weekend` of those, or a file."
  carbon: The kg of CO₂ for a kWh, in the same forms.
  weather: A file with any of temperature, humidity, and direct and diffuse irradiance.
tasks.district.meters.config.Battery:
  capacity: The capacity in kWh. 0 is no battery.
  power: The power in kW.
  efficiency: The efficiency of a round trip.
tasks.district.meters.config.Building:
  pv_power: The panels' power in kW, which is only told to controllers. null is 1 kW.
  battery: This building's own battery.
readers.meters.config.Headers:
  load: The column of the building's whole use. It is a header, a list of headers that add up, or a file's name.
  pv: The column of the PV's output.
  import_: The column of the import from the grid.
  export: The column of the export to the grid.
  net: A signed column of the import less the export.
  charge: The column of what an existing battery took in.
  discharge: The column of what it gave out.
  battery_net: A signed column of both.
  has_battery: Whether a battery was behind the meter. With null, the data must show it.
readers.meters.config.ReadingConfig:
  buildings: The settings of each of several buildings, by name.
  ignore: Energy columns to leave unused. `"*"` ignores all that are unused.
  cumulative: Whether the energies are running totals. null decides by the values.
  unit: The unit of a column that gives none, or a wrong one.
  positive: What a positive `net` means. null assumes `import`.
  battery_positive: What a positive `battery_net` means.
  timezone: The home's time zone, such as `Europe/Berlin`.
  date_order: The order of day, month and year, where the dates don't show it.
  stamps: The end of its interval that a time marks. null goes by the header, or else is `start`, unless the rows run from just after midnight to midnight.
  time_column: The header of the timestamps, or those of a date and a time.
  building_column: The header of a column that names each row's building.
  register_column: The header of a column that names each row's register.
  sheet: The sheet of a workbook to read.
  gaps: What fills missing readings. Later rows are never used, so `day_before` needs a first day that lacks two hours at most.
  doubles: Which reading counts where two have one time.
  negatives: With `keep`, a negative load, PV, import or export counts as its opposite.
  sizes: With `keep`, readings of implausible size are accepted, such as a mean above 100 kW, a load that stays under 20 W, or a spike.
readers.meters.config.SeriesFile:
  file: The file that holds the values.
  column: The column's header, or some words of it.
  unit: The unit, such as `ct/kWh`, `EUR/MWh` or `g/kWh`. It outranks the header.
  stamps: The end of its interval that a time marks, in this file.
  timezone: This file's time zone.
  date_order: The order of day, month and year in this file.
  time_column: The header of this file's timestamps.
tasks.cage2.config.Cage2Config:
  episodes: The episodes that each split plays of each of the score's nine cases.
  memory: Whether a memory of sightings and decoys is added to the challenge's 52 bits.
  all_actions: true offers the challenge's 145 actions, and not 42 of them under a mask.
tasks.cage2.config.Episodes:
  train: The episodes of each case in the score on train. Training draws new ones without end.
  validation: The episodes of each case on which policies are chosen.
  test: The episodes of each case in the reported score. The challenge played 1,000.
tasks.netdefence.config.NetDefenceConfig:
  subnets: The hosts in each subnet. All hosts of a subnet are linked, and hosts are numbered from 0.
  topology: How the subnets are joined. A star is around the first.
  bridges: The links between two joined subnets. There is at most one for each host of the larger.
  edges: Your own network, as a list of pairs or a file. It takes the place of the three keys above.
  entries: The hosts at which red comes in. null is the first subnet. `edges` needs this key.
  valuable: Each game draws its valuable host among these. null is the last subnet or, with `edges`, the hosts farthest from an entry.
  time_limit: The steps in a game.
tasks.site.config.SiteConfig:
  data: Your meter files, as a file, a folder, a glob or a list. Only whole days are used. null takes one of CityLearn's homes.
  meters: How to read [the meter files](../guides/meters.md#keys).
  billing: With `alone`, each meter has its own bill. With `together`, they share one connection, and their loads, PV and batteries are added up. One meter's export then covers the others' imports in that step, but not its own.
  phases: For data with each phase's own import and export. It says whether the supplier's meter sums the phases, or bills each. `prepare` asks where that changes the bill.
  netted: Whether the supplier bills only each step's import less its export.
  step: The minutes in a step, from 5 to 60. null takes the data's own. Shorter rows are averaged.
  days: Use only this many days from the start.
  split: The dates of [the splits](../tasks/site.md#splits). null chooses them by the data's length.
  pv_scale: A factor on the PV. A grid meter alone doesn't show the PV.
  battery: Each meter's battery.
  batteries: The batteries of meters that have another one, by the meter's name.
  import_limit: The most that each connection may import, in kW.
  export_limit: The most that each connection may export, in kW.
  import_price: The price of an imported kWh, as a [tariff](../tasks/site.md#tariffs). It may be negative.
  export_price: The price of an exported kWh, as a tariff.
  peak_price: The charge for each kW of a calendar month's highest import in one step. A part of a month pays that part.
  carbon: The kg of CO₂ for each imported kWh, as a tariff.
  carbon_price: The price of each kg of CO₂. The import prices that a controller sees then include the training days' mean carbon at that hour.
  currency: The report's sign for money. Changing it trains nothing again.
  sizing: The battery sizes that the report compares. Changing them trains nothing again.
tasks.site.config.Battery:
  capacity: The capacity in kWh.
  power: The power in kW on the AC side, both ways. null is no limit.
  efficiency: The efficiency of a round trip. Charging and discharging each have its square root.
  initial: The charge at the start of each split, as a share of the capacity.
  reserve: The least charge that the battery keeps, as a share of the capacity.
  wear: The cost of each kWh that the battery delivers.
  standby: The watts that the battery and its inverter draw at all times, as a further load.
  charge_from_grid: Whether the battery may charge from the grid.
  export_to_grid: Whether the battery may discharge into the grid. PV is exported either way.
tasks.site.config.Split:
  validation: The first day of validation.
  test: The first day of test.
  end: The day after the test's last. null is the data's end.
tasks.site.config.Sizing:
  capacities: The capacities to compare, in kWh.
  cost_per_kwh: The purchase cost of each kWh of capacity.
  fixed_cost: The purchase cost that doesn't depend on the size, for each meter.
  power_per_kwh: The kW for each kWh of capacity. null gives every size `battery.power`.
tasks.site.tariffs.Tariff:
  weekday: The schedule from Monday to Friday.
  weekend: The schedule on Saturday and Sunday.
  markup: An amount that is added to each value.
  tax_factor: A factor on each value, after the markup.
  published: The time on the day before at which a file's prices become known, or `never`.
tasks.gymnasium.config.Options:
  kwargs: The keywords for `gymnasium.make`, or for your factory.
  split_kwargs: Keywords for one split alone, which outrank those in `kwargs`.
  wrappers: "The wrappers to apply, innermost first. Each is one of Gymnasium's or a `module:Class`."
  action_repeat: The steps for which each action is held. Rewards are added up, and every repeat counts as a step.
  seedable: false declares that no seed makes the environment's episodes repeat.
tasks.gymnasium.config.SplitKwargs:
  train: The keywords for train.
  validation: The keywords for validation.
  test: The keywords for test.
tasks.gymnasium.config.Environment:
  id: "A Gymnasium id, or a `module:factory`."
tasks.gymnasium.config.Episodes:
  train: The episodes in the train score.
  validation: The episodes in the validation score.
  test: The episodes in the test score.
tasks.gymnasium.config.GymnasiumConfig:
  environments: "Your own tasks, by name. Each is an id, a `module:factory`, or a block."
  episodes: A split's score is the mean return of this many episodes.
  time_limit: The most steps in an episode, if the environment has no registered limit.
  workers: Whether slow environments may step in other processes, on free cores.
agents.apg.config.APGConfig:
  width: The width of the encoder, which reads the history.
  head_width: The width of the head, which also sees the charge.
  batch_size: The buildings in an update.
  days: The days that an update simulates.
  learning_rate: The learning rate. After a fifth of the updates, it falls linearly to zero.
  forecast_weight: The weight of a side task, which is to predict the next hour's net load.
  refusal_weight: The weight of a penalty for asking a battery for what it can't do, where the score has no gradient.
  peak_weight: The weight of the load factor's smooth stand-in. It is below 1, since the stand-in overstates what control gains.
  augment: Whether to train on made-up districts. false trains on the real district alone.
  district_sizes: The numbers of buildings in the made-up districts.
  evaluate_every: The updates between scores on validation. The last weights are always scored, and the best are kept.
  log_every: The updates between logs and checkpoints.
agents.apg.heat.config.HeatAPGConfig:
  memory: The size of the GRU's state.
  batch_size: The buildings in an update.
  evaluate_every: The updates between scores on validation.
  log_every: The updates between logs and checkpoints.
agents.apg.site.config.SiteAPGConfig:
  batch_size: The days in an update.
  augment: Whether to train on batteries, loads and PV of varied sizes.
  evaluate_every: The updates between scores on validation.
  log_every: The updates between logs and checkpoints.
agents.baselines.config.NetworkConfig:
  observations: The names of the observations and features that the learner gets. null gives it all observations.
  width: The units in each hidden layer of each network.
agents.baselines.config.OfflineConfig:
  batch_size: The recorded steps in an update.
  log_every: The updates between logs.
  validations: The number of evenly spaced scores on validation. The best of those checkpoints is kept.
agents.baselines.config.OnlineConfig:
  steps: The environment steps to take, over all environments.
  environments: The environments, or buildings, that are played side by side.
  log_every: The steps between logs.
  validations: The number of evenly spaced scores on validation. The best of those checkpoints is kept.
agents.baselines.iql.config.IQLConfig:
  expectile: The expectile of Q that the value function learns, which is the paper's τ.
  inverse_temperature: How strongly the policy favours actions with a high advantage, which is the paper's β.
  most_weight: The cap on an action's weight in the policy's loss.
  reward_scale: A factor on the rewards. null puts the data's best and worst returns 1,000 apart.
agents.baselines.ppo.config.Extensions:
  recurrent: Whether the policy has a memory, which is a GRU of `width` units.
  critic_sees_state: Whether the critic also gets the task's true state in training. The policy never does.
  log_barrier: The weight of a penalty on vanishing probabilities of allowed discrete actions.
  final_bonus_share: The entropy bonus and the log barrier fall linearly to this share of themselves.
  least_observation_scale: No observation is divided by less than this, so that a rare flag is not magnified.
  activation: The activation of the hidden layers.
agents.baselines.ppo.config.PPOConfig:
  rollout_steps: The steps that each environment takes between updates.
  batch_size: The steps in a minibatch.
  epochs: The passes over each roll-out.
  left_to_task: The keys whose defaults a [batched task](../algorithms/ppo.md#batched-tasks) replaces with its own. A key that you set is left out.
  sequence_length: With `recurrent`, the most steps through which a gradient flows back.
  final_learning_rate_share: The learning rate falls linearly to this share of itself.
  initial_deviation: The first standard deviation of continuous actions, in half-widths of the action space.
agents.baselines.sac.config.SACConfig:
  batch_size: The steps in an update.
  random_steps: The random steps before learning starts.
  capacity: The steps that the replay buffer holds.
  initial_temperature: The first weight of the entropy term, which then adapts.
agents.dt.config.DecisionTransformerConfig:
  context: The steps that the model sees at once, which is the paper's K.
  horizon: The steps that a return-to-go adds up. null is the longest episode in the data.
  observations: The names of the observations and features that the learner gets. null gives it all observations.
  width: The size of a token.
  layers: The number of transformer blocks.
  heads: The attention heads in each block.
  dropout: The dropout rate.
  batch_size: The windows of `context` steps in an update.
  best_episode_weight: How many times as often a window of the best episode is drawn as one of the worst. 1 draws all alike.
  warmup_updates: The updates over which the learning rate rises from zero.
  final_learning_rate_share: After the warm-up, the learning rate follows a cosine down to this share of itself.
  betas: The optimiser's two decay rates.
  gradient_clip: The largest norm of a gradient. null is no limit.
  log_every: The updates between logs.
  evaluate_every: The updates between previews, which score a part of validation.
  keep_best: With true, each preview is a full validation, and the best checkpoint is kept in place of the last.
  target_return: The return that the policy is asked for. null chooses it on validation.
  target_quantiles: The quantiles of the data's returns among which the target is chosen.
agents.mbmpo.config.MBMPOConfig:
  iterations: The number of iterations. Each has one or more rounds, and then validates.
  steps: The new real steps in each iteration. 0 is purely offline. In `rlyard.train` this is `steps_per_iteration`.
  round_steps: The most real steps in a round, which takes them, fits the models and meta-learns. A state of n > 50 values multiplies it by √(n / 50). null makes an iteration one round.
  observations: The names of the observations and features that the learner gets. null gives it all observations.
  predicted: The observations that the models predict. The others are replayed from the data. null predicts all.
  ensemble: The dynamics models.
  width: The units in each hidden layer of the policy, and of its baseline.
  initial_deviation: The first standard deviation of continuous actions, in half-widths of the action space.
  rescale: Whether the scales of the observations and of the baseline follow the data. Otherwise the first round fixes them.
  entropy_bonus: The weight of the policy's entropy, beside advantages of deviation 1. It falls with the learning rate.
  novelty_share: The share of training in which the policy may seek new states, until a real step shows a reward to aim at. 0 turns that off.
  meta_steps: The meta-steps in each round.
  starts: The real states from which each member rolls out.
  focused_starts: Whether starts favour recent steps, rare states, first states and the steps before a rare reward.
  repeats: The roll-outs from each start.
  horizon: The steps in a roll-out.
  warm_up: The batches of roll-outs that teach the baseline before the first meta-step.
  inner_learning_rate: The size of the step that adapts the policy to a member, which is the paper's α. 0 turns adaptation off.
  first_order: Whether to leave the second-order term out of the meta-gradient.
  meta_learning_rate: Adam's learning rate in the meta-step.
  final_learning_rate_share: That rate falls linearly to this share of itself.
  meta_epochs: The passes over each batch of roll-outs.
  minibatches: Adam's steps in each such pass.
agents.mbmpo.config.EnsembleConfig:
  members: The number of models.
  probabilistic: Whether a member predicts a distribution. It then always makes `max_updates`, and has no use for `check_every` and `patience`.
  batch_size: The real steps in an update.
  validation_share: The share of the real steps that a member never trains on.
  online_share: The least share of the learner's own steps in a member's resample, and in the starts of roll-outs.
  check_every: The updates between checks on those held-out steps.
  patience: A member stops after this many checks without a new best.
  max_updates: The most updates in one round.
agents.mpc.district.config.MPCConfig:
  horizon: The hours in a plan.
  scenarios: The number of scenarios. Each is the forecast plus the errors of one recent day.
  spread: A factor on those errors. 0 plans on the forecast alone.
  iterations: The solver's iterations at each step.
  peak_weight: A factor on the charge for hours near the recent peak.
agents.mpc.site.config.SiteMPCConfig:
  horizon: The hours in a plan.
  scenarios: The number of scenarios. Each is one day's load and PV.
agents.rules.cross_entropy.SearchConfig:
  generations: The generations of the cross-entropy search.
  population: The candidates in each generation.
  seed: The seed of the search.
agents.dreamer.config.DreamerConfig:
  version: The version of the algorithm.
  setting: The [named set of sizes and rates](../algorithms/dreamer.md#settings) from which the other defaults come. This table shows those of `small`.
  steps: The online steps in all, the random ones included. A step is one decision in one environment or building.
  prefill: The agent plays at random until the replay has this many steps, offline ones included.
  environments: The copies of a Gymnasium task that are played side by side.
  pretrain: The updates before the first learned action.
  train_every: The steps between bursts of updates. For each key that ends in `_every`, 0 is never.
  train_steps: The updates in each burst.
  log_every: The steps between logs, videos and checkpoints. A checkpoint above 50 MB is written at most every ten minutes, and at evaluations.
  eval_every: The steps between evaluations. During pretraining, this and `log_every` count the steps that the updates would have taken.
  eval_eps: The episodes in an evaluation under the `dreamerv2` interface. With no `time_limit`, each is cut off at ten times the longest episode so far, or at 1,000 steps if that is more.
  action_repeat: The environment steps for each decision. The pipeline needs 1.
  time_limit: The most decisions in an episode. 0 is no limit.
  replay: The replay buffer.
  dataset: The shape of a training batch.
  log_keys_video: The observations that are logged as videos.
  log_keys_sum: A regular expression for the observations whose sum over an episode is logged.
  log_keys_mean: The same, for their mean.
  log_keys_max: The same, for their maximum.
  precision: On CUDA, 16 uses mixed precision, with bfloat16 where the GPU has it. The CPU always uses 32.
  render_size: The size to which images are resized.
  shrink_images: Whether images of up to 64 pixels a side (in version 2, up to 32) get 16 by 16 instead. With `small`, it is true unless you set `render_size`.
  observations: The names of the observations and features that the model gets. null gives it all observations.
  predicted: The observations that actions change. Imagination replays the others from the data, so sequences grow to at least `imag_horizon` + 4. null predicts all.
  standardise: Whether to scale vector observations and continuous actions by the replay, as it is when learning starts.
  clip_rewards: The function that is applied to rewards. With any but `identity`, the agent maximises squashed rewards.
  rssm: The recurrent state-space model.
  tabular_latent: Whether a task with at most 128 distinct observations gets one categorical latent and no free nats.
  encoder: The encoder of observations.
  decoder: The decoder of observations.
  reward_head: The network that predicts the reward.
  discount_head: The network that predicts whether the episode goes on.
  bins: The bins of version 3's distributions of rewards and values.
  pred_discount: Whether to learn where episodes end.
  grad_heads: The heads whose gradients reach the state-space model.
  loss_scales: The weights of the world model's losses, beside the observations'.
  kl: The KL loss between the posterior and the prior.
  model_opt: The world model's optimiser.
  actor: The actor's network.
  critic: The critic's network.
  actor_opt: The actor's optimiser.
  critic_opt: The critic's optimiser.
  discount_lambda: The λ of the λ-returns.
  imag_horizon: The steps that are imagined from each state.
  imag_starts: The number of a batch's states to imagine from. 0 takes all.
  discount_start: If episodes can end and the usual step pays something, the discount starts at this value. It rises to `discount` between 15% and 65% of training. null keeps it constant.
  imag_stretch: If a step moves the median observation by under half of its deviation, `imag_horizon` is multiplied by this, and `imag_starts`, 1 − λ and 1 − `discount` are divided by it.
  actor_grad: The actor's gradient. `auto` is `reinforce` for discrete actions, and `dynamics` for continuous ones.
  actor_grad_mix: The share of the dynamics gradient in `both`.
  actor_returns: The λ-returns that the dynamics gradient raises. `first` takes only the first imagined state's.
  actor_ent: The weight of the actor's entropy bonus.
  actor_ent_start: The multiple of `actor_ent` at which the bonus starts. It falls geometrically over the first half of training.
  actor_ent_discrete: With discrete actions, the multiple of `actor_ent` to which the bonus falls.
  actor_ent_floor: With discrete actions, the bonus rises again, up to 0.03, while the actor's entropy is below that of an even choice among this share of the actions, and below 1.2 nats.
  actor_warmup: The updates over which the actor's learning rate rises from zero, while the critic finds the size of the returns.
  value_norm: Whether the critic predicts one standardised number, and not bins. Small rewards are then enlarged too.
  slow_target: Whether the critic has a slowly updated copy.
  slow_target_update: The updates between changes of that copy.
  slow_target_fraction: The share by which the copy moves at each change.
  slow_baseline: Whether that copy is the baseline of `reinforce`.
  reward_norm: The scaling of rewards for the actor and the critic.
  eval_state_mean: Whether an evaluated policy acts on the latents' probabilities, and not on drawn latents.
  eval_noise: The noise on actions in evaluation.
  expl_behavior: The policy that explores.
  expl_until: The step at which that exploration ends. With 0 it never ends.
  expl_until_found: That exploration ends once the replay holds this many [findings](../algorithms/dreamer.md#exploration). With 0, only `expl_until` ends it.
  expl_noise: The noise on actions in training.
  expl_intr_scale: The weight of novelty in the explorer's reward.
  expl_extr_scale: The weight of the task's reward in the explorer's.
  expl_opt: The optimiser of the networks that measure novelty.
  expl_head: The networks that measure novelty.
  expl_reward_norm: The scaling of the explorer's rewards.
  expl_model_loss: The loss that `ModelLoss` seeks out.
  disag_target: What Plan2Explore's ensemble predicts.
  disag_log: Whether novelty is the logarithm of the ensemble's disagreement.
  disag_models: The members of that ensemble.
  disag_offset: The steps ahead that they predict.
  disag_action_cond: Whether they are given the action.
agents.dreamer.config.Layers:
  act: The activation function.
  norm: The normalisation of each layer.
agents.dreamer.config.RSSMConfig:
  ensemble: The number of priors. One is drawn for each use.
  hidden: The units in the hidden layers.
  deter: The size of the deterministic state.
  stoch: The number of latent variables.
  discrete: The classes of each latent variable. 0 makes the latents Gaussian.
  std_act: The function that gives a Gaussian latent's deviation.
  min_std: The least deviation of a Gaussian latent.
  unimix: In version 3, the share of each categorical latent that is uniform.
  absolute: Whether the posterior reads the observation alone, and not the deterministic state.
agents.dreamer.config.EncoderConfig:
  mlp_keys: A regular expression for the vector observations to use.
  cnn_keys: A regular expression for the images to use.
  cnn_depth: The channels of the convolution that is nearest the image.
  cnn_kernels: The kernel size of each convolution.
  mlp_layers: The units in each layer for vectors.
agents.dreamer.config.Head:
  units: The units in each hidden layer.
agents.dreamer.config.RegressionHead:
  dist: The loss of version 2. Version 3 uses two-hot targets.
agents.dreamer.config.RewardHead:
  reads: The head's input. `deterministic` predicts from the last state and action, before the next latent is drawn. `auto` does so only for continuous actions.
agents.dreamer.config.BinaryHead:
  dist: The output's distribution.
agents.dreamer.config.ActorConfig:
  dist: The distribution of actions. `auto` chooses by the action space.
  min_std: The least deviation of continuous actions.
  init_std: A shift of the deviation's logit. −4 starts the deviation near 0.25, and 0 near 1.
agents.dreamer.config.LossScales:
  kl: The weight of the KL loss.
  reward: The weight of the reward's error.
  discount: The weight of the error in where episodes end.
  proprio: The weight of the observation named `proprio`.
  vector: The weight of each observation that is not an image.
  replay_critic: The weight of the critic's loss on real sequences, which trains the world model too.
agents.dreamer.config.KLConfig:
  free: The nats in each step that carry no loss.
  forward: Whether the divergence is taken from the prior to the posterior.
  balance: The share of the loss that trains the prior.
  free_avg: Whether `free` applies to the batch's mean, and not to each step.
  free_prior: With false, the prior learns from every step, and not only from those above `free`.
agents.dreamer.config.OptimizerConfig:
  opt: The optimiser. `muon` is Muon for the weight matrices, and Adam for the rest.
  lr: The learning rate.
  eps: The optimiser's ε.
  clip: The largest norm of a gradient. 0 is no limit.
  wd: The weight decay.
agents.dreamer.config.RewardNorm:
  momentum: The momentum of the rewards' running size, by which they are divided. 1 leaves only `scale`.
  scale: A factor on the rewards.
  eps: A small number that is added to that size.
agents.dreamer.config.ReplayConfig:
  capacity: The steps that are kept, in memory and on disk. The oldest go first. 0 is no limit.
  ongoing: Whether to sample from episodes that are still under way.
  minlen: A training sequence is made of parts of episodes that are at least this long. Shorter episodes are used too.
  maxlen: Those parts are at most this long. 0 is as long as a sequence.
  prioritize_ends: Whether the ends of episodes are drawn more often.
  piece: A long episode is stored in pieces of this many steps, so that it is learned from before it ends.
  online_share: The least share of each batch that comes from the agent's own episodes, however much offline data there is.
  by_length: Whether each step is drawn equally often, and not each episode. A sequence then runs on into another episode, and `minlen`, `maxlen` and `prioritize_ends` have no effect.
  recent_share: With `by_length`, the share of the sequences that is drawn from the newest tenth of the replay.
agents.dreamer.config.BatchShape:
  batch: The sequences in a batch.
  length: The steps in a sequence.
