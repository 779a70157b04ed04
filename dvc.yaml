# The pipeline's graph. `dvc repro` runs it; `rlyard run` runs it in parallel.
# Only `configure` reads params.yaml. For each other stage it writes a file in data/_settings, with
# that stage's own settings and the hashes of the code that it runs. `rlyard status` explains them.
# Each stage records the files and packages that it really loaded, in a folder named _loaded.
# A stage whose settings say `skip` has nothing to do, and its outputs are empty.

stages:
  configure:
    cmd: python stages/configure.py
    always_changed: true # It checks what DVC can't watch: rlyard's code, records and remote logs.
    params:
      - params.yaml:
    deps:
      - stages
      - envs
    outs:
      - data/_settings

  prepare:
    foreach: ${tasks}
    do:
      cmd: python stages/prepare.py --task ${item}
      deps:
        - stages/prepare.py
        - data/_settings/${item}/prepare.yaml
        - inputs
        - envs/core
      outs:
        - data/${item}/prepared
        - data/${item}/logs
        - results/_loaded/${item}/prepare.json

  prepare_marl:
    foreach: ${train_marl.tasks}
    do:
      cmd: python stages/prepare_marl.py --task ${item}
      deps:
        - stages/prepare_marl.py
        - data/_settings/${item}/prepare_marl.yaml
        - inputs
        - envs/core
      outs:
        - data/${item}/marl
        - results/_loaded/${item}/prepare_marl.json

  tune_rules:
    foreach: ${tasks}
    do:
      cmd: python stages/train.py --learner hourly_rule --task ${item}
      deps:
        - stages/train.py
        - data/_settings/${item}/learners/hourly_rule.yaml
        - data/${item}/prepared
        - envs/core
      outs:
        - models/${item}/hourly_rule
        - results/${item}/hourly_rule
        - data/${item}/teachers/hourly_rule # Empty. It makes the folder that `select_teachers` depends on.
        - results/_loaded/${item}/learners/hourly_rule.json

  fit_mpc:
    foreach: ${tasks}
    do:
      cmd: python stages/train.py --learner mpc --task ${item}
      deps:
        - stages/train.py
        - data/_settings/${item}/learners/mpc.yaml
        - data/${item}/prepared
        - envs/core
      outs:
        - models/${item}/mpc
        - results/${item}/mpc
        - results/_loaded/${item}/learners/mpc.json

  # The built-in learners differ in `vars`. A value marked &name is used again below as *name.
  train_apg:
    vars: [learner: apg]
    matrix: &each_task_and_seed
      task: ${tasks}
      seed: ${seeds}
    cmd: &train python stages/train.py --learner ${learner} --task ${item.task} --seed ${item.seed}
    deps:
      - stages/train.py
      - data/_settings/${item.task}/learners/${learner}.yaml
      - data/${item.task}/prepared
      - envs/core
    outs: &policy_and_results
      - models/${item.task}/${learner}/seed-${item.seed}
      - results/${item.task}/${learner}/seed-${item.seed}
      - results/_loaded/${item.task}/learners/${learner}/seed-${item.seed}.json

  train_online:
    matrix:
      learner: ${train.online}
      task: ${tasks}
      seed: ${seeds}
    cmd: python stages/train.py --learner ${item.learner} --task ${item.task} --seed ${item.seed}
    deps:
      - stages/train.py
      - data/_settings/${item.task}/learners/${item.learner}.yaml
      - data/${item.task}/prepared
      - envs/core
    outs:
      - models/${item.task}/${item.learner}/seed-${item.seed}
      - results/${item.task}/${item.learner}/seed-${item.seed}
      - data/${item.task}/teachers/${item.learner}/seed-${item.seed}
      - results/_loaded/${item.task}/learners/${item.learner}/seed-${item.seed}.json

  solve_oracle:
    foreach: ${tasks}
    do:
      cmd: python stages/solve_oracle.py --task ${item}
      deps:
        - stages/solve_oracle.py
        - data/_settings/${item}/solve_oracle.yaml
        - data/${item}/prepared
        - envs/core
      outs:
        - models/${item}/oracle
        - results/${item}/oracle
        - results/_loaded/${item}/solve_oracle.json

  select_teachers:
    foreach: ${tasks}
    do:
      cmd: python stages/select_teachers.py --task ${item}
      deps:
        - stages/select_teachers.py
        - data/_settings/${item}/select_teachers.yaml
        - data/${item}/teachers
        - envs/core
      outs:
        - data/${item}/teachers.json
        - results/_loaded/${item}/select_teachers.json

  collect:
    foreach: ${tasks}
    do:
      cmd: python stages/collect.py --task ${item}
      deps:
        - stages/collect.py
        - data/_settings/${item}/collect.yaml
        - data/${item}/prepared
        - data/${item}/logs
        - models/${item}/hourly_rule
        - models/${item}/mpc
        - models/${item}/apg/seed-${seeds[0]}
        - data/${item}/teachers.json
        - envs/core
      outs:
        - data/${item}/offline
        - results/${item}/collect.json
        - results/_loaded/${item}/collect.json

  train_dt:
    vars: [learner: dt]
    matrix: *each_task_and_seed
    cmd: *train
    deps: &task_and_recorded_data
      - stages/train.py
      - data/_settings/${item.task}/learners/${learner}.yaml
      - data/${item.task}/prepared
      - data/${item.task}/offline
      - envs/core
    outs:
      - models/${item.task}/dt/seed-${item.seed}
      - results/${item.task}/dt/seed-${item.seed}/training.json
      - results/_loaded/${item.task}/learners/dt/seed-${item.seed}.json
    plots:
      - results/${item.task}/dt/seed-${item.seed}/targets.csv:
          x: target_return
          y: score
          title: Validation score by target return

  train_world_model:
    vars: [learner: dreamer]
    matrix: *each_task_and_seed
    cmd: *train
    deps: *task_and_recorded_data
    outs: *policy_and_results

  train_mbmpo:
    vars: [learner: mbmpo]
    matrix: *each_task_and_seed
    cmd: *train
    deps: *task_and_recorded_data
    outs: *policy_and_results

  train:
    matrix:
      learner: ${train.learners}
      task: ${tasks}
      seed: ${seeds}
    cmd: python stages/train.py --learner ${item.learner} --task ${item.task} --seed ${item.seed}
    deps:
      - stages/train.py
      - data/_settings/${item.task}/learners/${item.learner}.yaml
      - data/${item.task}/prepared
      - data/${item.task}/offline
      - envs/core
    outs:
      - models/${item.task}/${item.learner}/seed-${item.seed}
      - results/${item.task}/${item.learner}/seed-${item.seed}
      - results/_loaded/${item.task}/learners/${item.learner}/seed-${item.seed}.json

  train_marl:
    matrix:
      task: ${train_marl.tasks}
      seed: ${seeds}
    cmd: python stages/train_marl.py --task ${item.task} --seed ${item.seed}
    deps:
      - stages/train_marl.py
      - data/_settings/${item.task}/train_marl.yaml
      - data/${item.task}/marl
      - envs/core
    outs:
      - models/${item.task}/marl/seed-${item.seed}
      - results/${item.task}/marl/seed-${item.seed}
      - results/_loaded/${item.task}/train_marl-${item.seed}.json

  cross_play:
    foreach: ${train_marl.tasks}
    do:
      cmd: python stages/cross_play.py --task ${item}
      deps:
        - stages/cross_play.py
        - data/_settings/${item}/cross_play.yaml
        - data/${item}/marl
        - models/${item}/marl
        - envs/core
      outs:
        - results/${item}/cross_play
        - results/_loaded/${item}/cross_play.json

  best_response:
    matrix:
      side: ${best_response.against}
      seed: ${seeds}
    cmd: python stages/best_response.py --task netdefence --side ${item.side} --seed ${item.seed}
    deps:
      - stages/best_response.py
      - data/_settings/netdefence/best_response.yaml
      - models/netdefence/marl/seed-${item.seed}
      - envs/core
    outs:
      - results/_loaded/netdefence/best_response-${item.side}-${item.seed}.json
    metrics:
      - results/netdefence/best_response/against-${item.side}-seed-${item.seed}.json

  evaluate:
    foreach: ${tasks}
    do:
      cmd: python stages/evaluate.py --task ${item}
      deps:
        - stages/evaluate.py
        - data/_settings/${item}/evaluate.yaml
        - data/${item}/prepared
        - models/${item}
        - controllers
        - envs/core
      outs:
        - results/${item}/evaluation.json
        - results/${item}/amounts.json
        - results/${item}/film
        - results/_loaded/${item}/evaluate.json

  train_red:
    foreach: ${tasks}
    do:
      cmd: python stages/train_red.py --task ${item}
      deps:
        - stages/train_red.py
        - data/_settings/${item}/train_red.yaml
        - data/${item}/prepared
        - results/${item}/evaluation.json
        - models/${item}
        - controllers
        - envs/core
      outs:
        - results/${item}/red
        - results/_loaded/${item}/train_red.json

  report:
    cmd: python stages/report.py
    deps:
      - stages/report.py
      - data/_settings/report.yaml
      - results
      - envs/core
    outs:
      - reports/leaderboard.json
      - reports/diagnosis.json
      - reports/report.html
      - reports/curves.csv
      - reports/episodes.csv
      - reports/table.md
      - reports/table.tex
      - reports/equal_steps.csv
      - reports/equal_steps.md
      - reports/equal_steps.tex
      - reports/across_tasks.json
      - reports/_loaded/report.json
    metrics:
      - reports/metrics.json
    plots:
      - reports/plots
      - reports/validation.csv:
          template: bar_horizontal_sorted
          x: score
          y: agent
          title: Validation score
