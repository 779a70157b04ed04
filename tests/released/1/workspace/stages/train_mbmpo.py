"""Train MB-MPO from the collected data and new real steps. The best on validation is kept."""

from functools import partial

from rlyard.pipeline.stage import Stage, run_stage
from rlyard.system.errors import UnsupportedSpaceError
from rlyard.tasks.log_task import REASON, has_simulator

HEADLINES = ("validation/score", "real/return", "model/disagreement")  # For the terminal.


def train(stage: Stage) -> None:
    from rlyard.agents.judging import Judge
    from rlyard.agents.mbmpo.training import MBMPO
    from rlyard.data.storage import load_dataset
    from rlyard.system.devices import describe_device
    from rlyard.tasks.loading import load_task
    from rlyard.tasks.rollout import mean_score

    def log(env_steps: int, metrics: dict[str, float]) -> None:
        stage.log(env_steps, {name: metrics.pop(name, None) for name in HEADLINES})
        stage.log(env_steps, metrics, quiet=True)

    task, data = load_task(stage.paths.prepared), load_dataset(stage.paths.offline)
    config = stage.params.train_mbmpo.on(data.observation_names)
    with task.make_training_env() as env, task.make_env("validation") as validation:
        judge = Judge(partial(mean_score, validation), task.lower_is_better)
        learner = MBMPO(env, config, data, judge, stage.seed, stage.params.compute.device)
        where = describe_device(learner.actor.device)
        print(f"Training for {config.iterations} iterations, from {data.steps:,} steps ({where})")
        policy = learner.train(log, stage.resume_folder / "checkpoint.safetensors")

    folder, progress = stage.paths.policy("mbmpo", stage.seed), learner.progress
    policy.save(folder)
    stage.artifact(folder, "policy")
    cost = stage.paths.training("mbmpo", stage.seed)
    stage.record_cost(cost, progress.env_steps, progress.seconds)
    print(f"Kept the policy that scores {progress.best_score:.3f} on validation")
    if "mbmpo" not in stage.params.learners:
        print("To rank it, add mbmpo to evaluate.learners.")


with run_stage(trains=True) as stage:
    results = stage.paths.training("mbmpo", stage.seed).parent
    outputs = stage.paths.policy("mbmpo", stage.seed), results
    if not stage.params.train_mbmpo.enabled:
        stage.skip("enabled is false", *outputs)
    elif not has_simulator(stage.paths.prepared):
        stage.skip(REASON, *outputs)
    else:
        try:
            train(stage)  # Its imports are inside, so that skipping it costs nothing.
        except UnsupportedSpaceError as error:  # The other learners may suit the task.
            stage.skip(str(error).rstrip("."), *outputs)
