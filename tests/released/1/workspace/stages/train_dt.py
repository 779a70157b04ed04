"""Train a Decision Transformer on the collected data, and choose its target on validation."""

from functools import partial

from rlyard.agents.dt.training import Validation, highest_target, train
from rlyard.data.storage import load_dataset
from rlyard.pipeline.stage import run_stage
from rlyard.system.devices import choose_device, describe_device
from rlyard.system.tables import write_table
from rlyard.tasks.loading import load_task
from rlyard.tasks.log_task import has_simulator

with run_stage(trains=True) as stage:
    data, device, validation = load_dataset(stage.paths.offline), stage.params.compute.device, None
    config = stage.params.train_dt.on(stage.paths.task, data.observation_names)
    print(f"Training on {data.steps:,} steps ({describe_device(choose_device(device))})")
    if has_simulator(stage.paths.prepared):
        task = load_task(stage.paths.prepared)
        validation = Validation(
            partial(task.make_env, "validation"),
            lower_is_better=task.lower_is_better,
            make_preview_env=task.make_preview_env,
        )
    elif config.target_return is None:
        config = config.model_copy(update={"target_return": highest_target(data, config)})
        print(f"With no simulator to choose on, the target return is {config.target_return:.4g}.")
    checkpoint = stage.resume_folder / "checkpoint.safetensors"
    trained = train(data, config, validation, stage.seed, device, stage.log, checkpoint)

    folder = stage.paths.policy("dt", stage.seed)
    trained.policy.save(folder)
    stage.artifact(folder, "policy")
    cost = stage.paths.training("dt", stage.seed)
    stage.record_cost(cost, data.steps, trained.seconds)

    targets = cost.with_name("targets.csv")
    write_table(targets, ["target_return", "score"], trained.score_by_target.items())
    stage.artifact(targets)
    for target, score in trained.score_by_target.items():
        chosen = "  (chosen)" * (target == trained.policy.target_return)
        print(f"target return {target:6.2f}: {score:.3f} on validation{chosen}")
