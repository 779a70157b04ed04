"""Train one of the user's own algorithms."""

import time
from contextlib import closing
from functools import partial

from rlyard.agents.own import Job, NoSimulator, new_learner, save_policy
from rlyard.data.storage import load_dataset
from rlyard.pipeline.stage import run_stage
from rlyard.system.errors import UnsupportedSpaceError
from rlyard.tasks.loading import load_task
from rlyard.tasks.log_task import has_simulator

with run_stage(trains=True) as stage:
    paths, own = stage.paths, stage.params.train_own.trained[stage.learner]
    folder, cost = (where(stage.learner, stage.seed) for where in (paths.policy, paths.training))
    task = load_task(paths.prepared) if has_simulator(paths.prepared) else None
    stage.resume_folder.mkdir(parents=True, exist_ok=True)
    job = Job(
        stage.seed,
        stage.params.compute.device,
        bool(task and task.lower_is_better),
        stage.log,
        stage.resume_folder,
        partial(load_dataset, paths.offline),
        task.make_env if task else None,
    )
    started = time.perf_counter()
    try:
        with closing(job):
            weights = new_learner(own.algorithm, own.settings).train(job)
    except (NoSimulator, UnsupportedSpaceError) as error:  # The other learners may suit the task.
        stage.skip(str(error).rstrip("."), folder, cost.parent)
    else:
        conditions = task.conditions if task else {"task": paths.task}
        save_policy(folder, own.algorithm, own.settings, weights, conditions)
        stage.artifact(folder, "policy")
        stage.record_cost(cost, job.env_steps, time.perf_counter() - started)
