"""Train DreamerV2 on the collected data and then online. The best on validation is kept."""

from typing import Any

import numpy as np

from rlyard.pipeline.stage import Stage, run_stage
from rlyard.system.errors import UnsupportedSpaceError
from rlyard.tasks.log_task import REASON, has_simulator

HEADLINES = ("validation/score", "return", "model_loss", "critic_loss", "fps")  # For the terminal.


def train_and_inspect(stage: Stage) -> None:
    from rlyard.agents.dreamer.held_out import predict_windows, trajectories
    from rlyard.agents.dreamer.training import Clock, train
    from rlyard.agents.judging import Judge
    from rlyard.data.collection import record
    from rlyard.data.storage import load_dataset
    from rlyard.evaluation.prediction_plots import plot_errors, plot_trajectories
    from rlyard.system.devices import choose_device, describe_device
    from rlyard.system.tables import write_table
    from rlyard.tasks.loading import load_task
    from rlyard.tasks.rollout import mean_score

    task, data = load_task(stage.paths.prepared), load_dataset(stage.paths.offline)
    config = stage.params.train_world_model.on(data.observation_names)
    device = stage.params.compute.device
    where = describe_device(choose_device(device))
    print(f"Training on {data.steps:,} recorded steps and {config.steps:,} new ones ({where})")

    def log(clock: Clock, metrics: dict[str, Any]) -> None:
        for name in [name for name, value in metrics.items() if np.ndim(value)]:
            stage.video(clock.updates, name, metrics.pop(name))
        if headlines := {name: metrics.pop(name) for name in HEADLINES if name in metrics}:
            stage.log(clock.updates, headlines)
        if metrics:
            stage.log(clock.updates, metrics, quiet=True)

    with task.make_training_env() as env, task.make_env("validation") as validation:
        judge = Judge(lambda policy: mean_score(validation, policy), task.lower_is_better)
        trained = train(env, config, stage.resume_folder, data, judge, stage.seed, device, log)
        episodes = record(validation, trained.policy)
    folder = stage.paths.policy("dreamer", stage.seed)
    trained.policy.save(folder)
    stage.artifact(folder, "policy")
    cost = stage.paths.training("dreamer", stage.seed)
    stage.record_cost(cost, trained.env_steps, trained.seconds)
    print(f"Kept the policy that scores {trained.score:.3f} on validation")

    results, model = cost.parent, trained.policy.model
    prediction = predict_windows(model, episodes)
    if not prediction.real:  # The decoder has no keys.
        return
    own, repeating = prediction.errors()
    rows = list(zip(range(1, len(own) + 1), own.tolist(), repeating.tolist(), strict=True))
    write_table(results / "open_loop.csv", ["horizon", "model", "repeating"], rows)
    for horizon, error, baseline in rows:
        errors = {"open_loop/model": error, "open_loop/repeating": baseline}
        stage.log(horizon, errors, quiet=horizon != min(12, len(rows)))
    plot_errors(own, repeating, results / "open_loop.png")
    if series := trajectories(model, prediction):
        plot_trajectories(series, prediction.context, results / "trajectories.png")
    for key in model.observations.images.keys() & prediction.real.keys():
        stage.video(0, f"held_out_{key}", prediction.video(key))
    for file in sorted(results.iterdir()):
        stage.artifact(file)


with run_stage(trains=True) as stage:
    results = stage.paths.training("dreamer", stage.seed).parent
    outputs = stage.paths.policy("dreamer", stage.seed), results
    if not stage.params.train_world_model.enabled:
        stage.skip("enabled is false", *outputs)
    elif not has_simulator(stage.paths.prepared):
        stage.skip(REASON, *outputs)
    else:
        try:
            train_and_inspect(stage)  # Its imports are inside, so that skipping it costs nothing.
        except UnsupportedSpaceError as error:  # The other learners may suit the task.
            stage.skip(str(error).rstrip("."), *outputs)
