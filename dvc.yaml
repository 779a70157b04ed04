# The pipeline's graph. `dvc repro` runs it; `rlyard run` runs it in parallel.
# A stage's deps are its data, the library code that it runs, and the locks that this runs on.

stages:
  prepare:
    foreach: ${tasks}
    do:
      cmd: python stages/prepare.py --task ${item}
      params:
        - district
        - gymnasium
        - logs
      deps:
        - stages/prepare.py
        - inputs
        - src/rlyard/data
        - envs/citylearn
        - envs/citylearn-2022
        - envs/core
        - src/rlyard/pipeline
        - src/rlyard/system
        - src/rlyard/tasks
        - src/rlyard/tracking
      outs:
        - data/${item}/prepared
        - data/${item}/logs

  prepare_marl:
    foreach: ${train_marl.tasks}
    do:
      cmd: python stages/prepare_marl.py --task ${item}
      params:
        - tasks
        - district
        - netdefence
        - train_marl.${item}
      deps:
        - stages/prepare_marl.py
        - inputs
        - envs/citylearn
        - envs/citylearn-2022
        - envs/tf-agents
        - envs/core
        - src/rlyard/pipeline
        - src/rlyard/system
        - src/rlyard/tasks
        - src/rlyard/tracking
      outs:
        - data/${item}/marl

  tune_rules:
    foreach: ${tasks}
    do:
      cmd: python stages/tune_rules.py --task ${item}
      params:
        - tune_rules
      deps:
        - stages/tune_rules.py
        - data/${item}/prepared
        - src/rlyard/agents/folders.py
        - src/rlyard/agents/rules
        - envs/citylearn
        - envs/citylearn-2022
        - envs/core
        - src/rlyard/pipeline
        - src/rlyard/system
        - src/rlyard/tasks
        - src/rlyard/tracking
      outs:
        - models/${item}/hourly_rule
        - results/${item}/hourly_rule

  fit_mpc:
    foreach: ${tasks}
    do:
      cmd: python stages/fit_mpc.py --task ${item}
      params:
        - fit_mpc
      deps:
        - stages/fit_mpc.py
        - data/${item}/prepared
        - src/rlyard/agents/folders.py
        - src/rlyard/agents/homes.py
        - src/rlyard/agents/mpc
        - envs/citylearn
        - envs/citylearn-2022
        - envs/core
        - src/rlyard/pipeline
        - src/rlyard/system
        - src/rlyard/tasks
        - src/rlyard/tracking
      outs:
        - models/${item}/mpc
        - results/${item}/mpc

  train_apg:
    matrix:
      task: ${tasks}
      seed: ${seeds}
    cmd: python stages/train_apg.py --task ${item.task} --seed ${item.seed}
    params:
      - train_apg
      - compute.device
      - compute.threads
    deps:
      - stages/train_apg.py
      - data/${item.task}/prepared
      - src/rlyard/data/episodes.py
      - src/rlyard/agents/apg
      - src/rlyard/agents/features.py
      - src/rlyard/agents/folders.py
      - src/rlyard/agents/homes.py
      - src/rlyard/agents/judging.py
      - envs/citylearn
      - envs/citylearn-2022
      - envs/core
      - src/rlyard/pipeline
      - src/rlyard/system
      - src/rlyard/tasks
      - src/rlyard/tracking
    outs:
      - models/${item.task}/apg/seed-${item.seed}
      - results/${item.task}/apg/seed-${item.seed}

  solve_oracle:
    foreach: ${tasks}
    do:
      cmd: python stages/solve_oracle.py --task ${item}
      deps:
        - stages/solve_oracle.py
        - data/${item}/prepared
        - src/rlyard/agents/rules/simple.py
        - src/rlyard/evaluation/oracle.py
        - envs/citylearn
        - envs/citylearn-2022
        - envs/core
        - src/rlyard/pipeline
        - src/rlyard/system
        - src/rlyard/tasks
        - src/rlyard/tracking
      outs:
        - models/${item}/oracle
        - results/${item}/oracle

  collect:
    foreach: ${tasks}
    do:
      cmd: python stages/collect.py --task ${item}
      params:
        - collect
      deps:
        - stages/collect.py
        - data/${item}/prepared
        - data/${item}/logs
        - models/${item}/hourly_rule
        - models/${item}/mpc
        - models/${item}/apg/seed-${seeds[0]}
        - controllers
        - src/rlyard/data
        - src/rlyard/agents/loading.py
        - src/rlyard/agents/apg
        - src/rlyard/agents/mpc
        - src/rlyard/agents/features.py
        - src/rlyard/agents/homes.py
        - src/rlyard/agents/folders.py
        - src/rlyard/agents/rules
        - envs/citylearn
        - envs/citylearn-2022
        - envs/core
        - src/rlyard/pipeline
        - src/rlyard/system
        - src/rlyard/tasks
        - src/rlyard/tracking
      outs:
        - data/${item}/offline
      metrics:
        - results/${item}/collect.json

  train_dt:
    matrix:
      task: ${tasks}
      seed: ${seeds}
    cmd: python stages/train_dt.py --task ${item.task} --seed ${item.seed}
    params:
      - train_dt
      - compute.device
      - compute.threads
    deps:
      - stages/train_dt.py
      - data/${item.task}/prepared
      - data/${item.task}/offline
      - src/rlyard/data
      - src/rlyard/agents/dt
      - src/rlyard/agents/features.py
      - src/rlyard/agents/folders.py
      - envs/citylearn
      - envs/citylearn-2022
      - envs/core
      - src/rlyard/pipeline
      - src/rlyard/system
      - src/rlyard/tasks
      - src/rlyard/tracking
    outs:
      - models/${item.task}/dt/seed-${item.seed}
      - results/${item.task}/dt/seed-${item.seed}/training.json
    plots:
      - results/${item.task}/dt/seed-${item.seed}/targets.csv:
          x: target_return
          y: score
          title: Validation score by target return

  train_world_model:
    matrix:
      task: ${tasks}
      seed: ${seeds}
    cmd: python stages/train_world_model.py --task ${item.task} --seed ${item.seed}
    params:
      - train_world_model
      - compute.device
      - compute.threads
    deps:
      - stages/train_world_model.py
      - data/${item.task}/prepared
      - data/${item.task}/offline
      - src/rlyard/data
      - src/rlyard/agents/dreamer
      - src/rlyard/agents/features.py
      - src/rlyard/agents/folders.py
      - src/rlyard/agents/judging.py
      - src/rlyard/evaluation/prediction_plots.py
      - envs/citylearn
      - envs/citylearn-2022
      - envs/core
      - src/rlyard/pipeline
      - src/rlyard/system
      - src/rlyard/tasks
      - src/rlyard/tracking
    outs:
      - models/${item.task}/dreamer/seed-${item.seed}
      - results/${item.task}/dreamer/seed-${item.seed}

  train_mbmpo:
    matrix:
      task: ${tasks}
      seed: ${seeds}
    cmd: python stages/train_mbmpo.py --task ${item.task} --seed ${item.seed}
    params:
      - train_mbmpo
      - compute.device
      - compute.threads
    deps:
      - stages/train_mbmpo.py
      - data/${item.task}/prepared
      - data/${item.task}/offline
      - src/rlyard/data
      - src/rlyard/agents/mbmpo
      - src/rlyard/agents/features.py
      - src/rlyard/agents/folders.py
      - src/rlyard/agents/judging.py
      - envs/citylearn
      - envs/citylearn-2022
      - envs/core
      - src/rlyard/pipeline
      - src/rlyard/system
      - src/rlyard/tasks
      - src/rlyard/tracking
    outs:
      - models/${item.task}/mbmpo/seed-${item.seed}
      - results/${item.task}/mbmpo/seed-${item.seed}

  train_own:
    matrix:
      learner: ${train_own.learners}
      task: ${tasks}
      seed: ${seeds}
    cmd: python stages/train_own.py --learner ${item.learner} --task ${item.task} --seed ${item.seed}
    params:
      - train_own.${item.learner}
      - compute.device
      - compute.threads
    deps:
      - stages/train_own.py
      - data/${item.task}/prepared
      - data/${item.task}/offline
      - controllers
      - src/rlyard/data
      - src/rlyard/agents/own.py
      - src/rlyard/agents/folders.py
      - envs/citylearn
      - envs/citylearn-2022
      - envs/core
      - src/rlyard/pipeline
      - src/rlyard/system
      - src/rlyard/tasks
      - src/rlyard/tracking
    outs:
      - models/${item.task}/${item.learner}/seed-${item.seed}
      - results/${item.task}/${item.learner}/seed-${item.seed}

  train_marl:
    matrix:
      task: ${train_marl.tasks}
      seed: ${seeds}
    cmd: python stages/train_marl.py --task ${item.task} --seed ${item.seed}
    params:
      - train_marl.${item.task}
      - compute.device
      - compute.threads
    deps:
      - stages/train_marl.py
      - data/${item.task}/marl
      - src/rlyard/data/episodes.py
      - src/rlyard/agents/marl
      - src/rlyard/agents/features.py
      - src/rlyard/agents/folders.py
      - src/rlyard/agents/judging.py
      - envs/citylearn
      - envs/citylearn-2022
      - envs/tf-agents
      - envs/core
      - src/rlyard/pipeline
      - src/rlyard/system
      - src/rlyard/tasks
      - src/rlyard/tracking
    outs:
      - models/${item.task}/marl/seed-${item.seed}
      - results/${item.task}/marl/seed-${item.seed}

  cross_play:
    foreach: ${train_marl.tasks}
    do:
      cmd: python stages/cross_play.py --task ${item}
      params:
        - cross_play
        - seeds
      deps:
        - stages/cross_play.py
        - data/${item}/marl
        - models/${item}/marl
        - src/rlyard/data/episodes.py
        - src/rlyard/agents/marl
        - src/rlyard/agents/features.py
        - src/rlyard/agents/folders.py
        - src/rlyard/evaluation/cross_tables.py
        - src/rlyard/evaluation/line_ups.py
        - src/rlyard/evaluation/matches.py
        - envs/tf-agents
        - envs/core
        - src/rlyard/pipeline
        - src/rlyard/system
        - src/rlyard/tasks
        - src/rlyard/tracking
      outs:
        - results/${item}/cross_play

  best_response:
    matrix:
      side: ${best_response.against}
      seed: ${seeds}
    cmd: python stages/best_response.py --task netdefence --side ${item.side} --seed ${item.seed}
    params:
      - best_response.rounds
      - cross_play.episodes
      - compute.device
      - compute.threads
    deps:
      - stages/best_response.py
      - models/netdefence/marl/seed-${item.seed}
      - src/rlyard/agents/marl/config.py
      - src/rlyard/agents/marl/progress.py
      - src/rlyard/agents/marl/sampling.py
      - src/rlyard/agents/marl/tf
      - src/rlyard/agents/folders.py
      - src/rlyard/evaluation/cross_tables.py
      - src/rlyard/evaluation/matches.py
      - envs/tf-agents
      - envs/core
      - src/rlyard/pipeline
      - src/rlyard/system
      - src/rlyard/tasks
      - src/rlyard/tracking
    metrics:
      - results/netdefence/best_response/against-${item.side}-seed-${item.seed}.json

  evaluate:
    foreach: ${tasks}
    do:
      cmd: python stages/evaluate.py --task ${item}
      params:
        - evaluate
        - seeds
        - train_marl.tasks
        - train_own.learners
        - fit_mpc.enabled
      deps:
        - stages/evaluate.py
        - data/${item}/prepared
        - models/${item}
        - controllers
        - src/rlyard/agents
        - src/rlyard/data
        - src/rlyard/evaluation/amounts.py
        - src/rlyard/evaluation/referee.py
        - src/rlyard/evaluation/scoring.py
        - envs/citylearn
        - envs/citylearn-2022
        - envs/core
        - src/rlyard/pipeline
        - src/rlyard/system
        - src/rlyard/tasks
        - src/rlyard/tracking
      outs:
        - results/${item}/evaluation.json
        - results/${item}/amounts.json

  report:
    cmd: python stages/report.py
    params:
      - tasks
      - train_marl.tasks
      - evaluate
      - district
      - logs
    deps:
      - stages/report.py
      - results
      - src/rlyard/evaluation/amounts.py
      - src/rlyard/evaluation/leaderboard.py
      - src/rlyard/evaluation/plots.py
      - src/rlyard/evaluation/report
      - envs/core
      - src/rlyard/pipeline
      - src/rlyard/system
      - src/rlyard/tasks
      - src/rlyard/tracking
    outs:
      - reports/leaderboard.json
      - reports/report.html
    metrics:
      - reports/metrics.json
    plots:
      - reports/plots
      - reports/validation.csv:
          template: bar_horizontal_sorted
          x: score
          y: agent
          title: Validation score
