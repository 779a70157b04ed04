"""Train a policy by gradient descent through the simulator. The best on validation is kept."""

from functools import partial

from rlyard.pipeline.stage import Stage, run_stage
from rlyard.system.errors import UnsupportedSpaceError


def train(stage: Stage) -> None:
    from rlyard.agents.apg.training import APG
    from rlyard.agents.judging import Judge
    from rlyard.system.devices import describe_device
    from rlyard.tasks.district.task import DistrictTask
    from rlyard.tasks.rollout import mean_score

    task, config = DistrictTask.load(stage.paths.prepared), stage.params.train_apg.settings
    with task.make_training_env() as env:
        learner = APG(env, config, stage.seed, stage.params.compute.device)
    print(f"Training for {config.updates} updates ({describe_device(learner.device)})")
    with task.make_env("validation") as validation:
        policy = learner.train(
            Judge(partial(mean_score, validation), task.lower_is_better),
            stage.logger(("score",), every=2),
            stage.resume_folder / "checkpoint.safetensors",
        )
    policy.conditions = task.conditions
    policy.save(folder)
    stage.artifact(folder, "policy")
    stage.record_cost(cost, learner.env_steps, learner.seconds)
    print(f"Kept the policy that scores {learner.best_score:.3f} on validation")
    if "apg" not in stage.params.learners:
        print("To rank it, add apg to evaluate.learners.")


with run_stage(trains=True) as stage:
    folder, cost = stage.paths.policy("apg", stage.seed), stage.paths.training("apg", stage.seed)
    if not stage.params.train_apg.enabled:
        stage.skip("enabled is false", folder, cost.parent)
    elif stage.paths.task != "district":
        stage.skip("only the district has a differentiable simulator", folder, cost.parent)
    else:
        try:
            train(stage)  # Its imports are inside, so that skipping it costs nothing.
        except UnsupportedSpaceError as error:
            stage.skip(str(error).rstrip("."), folder, cost.parent)
