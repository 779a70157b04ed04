# Every setting of the pipeline. A change makes the stages that read it stale.
# Edit it here, or with `rlyard run -S key=value` and `rlyard run --preset NAME`.
format_version: 1

tasks: [district]
seeds: [0]                      # Each learner is trained once with each.

compute:
  device: auto                  # auto (CUDA when present), cpu or cuda.
  threads: 1                    # For each training stage. Weights repeat only at the same count.

district:
  # Each split is one of CityLearn's data sets, or the path of a schema (keep it in inputs/).
  train: citylearn_challenge_2022_phase_1
  validation: citylearn_challenge_2022_phase_2
  test: citylearn_challenge_2022_phase_3
  days: null                    # Use only the first days. null: all of them.
  rules: challenge-2022         # challenge-2022 (CityLearn 1.3.6) or citylearn-3 (3.0.2).
  engine: fast                  # fast (ours) or citylearn (the real one).
  reward: score                 # score (tracks the 2022 score) or citylearn (-max(net, 0)).

tune_rules:                     # The cross-entropy search for hourly_rule's 24 actions.
  generations: 60
  population: 40
  seed: 0

collect:
  # policy: no_control, greedy_rule, hourly_rule, random, a policy's folder or a module:factory
  #         (keep your own in controllers/).
  # weight: its share of the episodes.
  # noise:  the deviation of Gaussian noise on its actions.
  # scale:  the range of a factor on its actions, drawn for each building every 24 steps.
  mix:
    hourly: {policy: hourly_rule, weight: 2}
    hourly_noisy: {policy: hourly_rule, weight: 3, noise: 0.03}
    hourly_scaled: {policy: hourly_rule, weight: 6, noise: 0.02, scale: [0.0, 1.3]}
    greedy: {policy: greedy_rule, weight: 1}
    greedy_scaled: {policy: greedy_rule, weight: 3, noise: 0.03, scale: [0.0, 1.1]}
    random: {policy: random, weight: 0}
  episodes: 15                  # One is the whole training district over its whole period.
  sequence_length: 720          # Each building's stream is cut into sequences this long.
  seed: 0

train_dt:
  context: 24                   # Steps that the model sees at once (the paper's K).
  horizon: 24                   # Steps that a return-to-go adds up. null: a whole sequence.
  observations: null            # A list of the names that the model gets. null: all of them.
  width: 64
  layers: 2
  heads: 2
  dropout: 0.0
  updates: 1500
  batch_size: 32
  learning_rate: 0.002
  warmup_updates: 100
  final_learning_rate_share: 0.05 # After the warm-up, a cosine takes the rate down to this share.
  weight_decay: 0.0001
  gradient_clip: 0.25           # The largest norm of a gradient. null: no clipping.
  log_every: 100                # Updates between metrics, and between checkpoints.
  evaluate_every: 500           # Updates between previews on the first weeks of validation.
  target_return: null           # For one horizon. null: choose on validation, among
  target_quantiles: [0.05, 0.25, 0.5, 0.75, 0.9, 0.97] # these quantiles of the data's returns.

evaluate:
  learners: [dt]
  controllers: {}               # More rows, such as {mine: "my_module:make"} or a policy's folder.
  referee: true                 # Replay each learner's test actions on the real CityLearn.
