"""The Prefect flow: one task for each stale stage of dvc.yaml, as parallel as the graph allows."""

from __future__ import annotations

from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.task_runners import ThreadPoolTaskRunner

from rlyard.pipeline.graph import stages_to_run
from rlyard.pipeline.params_file import read_params
from rlyard.pipeline.runner import Runner, StageFailed
from rlyard.pipeline.workspace import exclusive, find_workspace
from rlyard.system.cores import usable_cores
from rlyard.tracking.relay import shared_relay


def worth_retrying(task: Any, task_run: Any, state: Any) -> bool:
    return not getattr(state.result(raise_on_failure=False), "by_user", False)


# DVC alone decides what is stale, so Prefect caches nothing.
@task(task_run_name="{stage}", retries=1, retry_condition_fn=worth_retrying, cache_policy=NO_CACHE)
def run_stage(stage: str, runner: Runner) -> None:
    runner.run(stage)


# A task that waits for others holds a thread, so threads are plenty; the runner limits the work.
@flow(name="rlyard", task_runner=ThreadPoolTaskRunner(max_workers=256))
def pipeline(stages: list[str] | None = None, jobs: int | None = None) -> None:
    root = find_workspace()
    jobs = jobs or max(usable_cores() // read_params(root).compute.threads, 1)
    with exclusive(root), shared_relay(root):
        plan = stages_to_run(root, stages or ())
        with Runner(root, jobs, len(plan)) as runner:
            futures: dict[str, Any] = {}
            for stage, waits in plan.items():
                earlier = [futures[name] for name in waits]
                futures[stage] = run_stage.submit(
                    stage, runner, wait_for=earlier, return_state=False
                )
            for future in futures.values():
                future.wait()
    # Stages after a failed one never start, and have nothing to add.
    failed = [future for future in futures.values() if future.state.is_failed()]
    if failed:
        errors: list[StageFailed] = [future.result(raise_on_failure=False) for future in failed]
        raise ExceptionGroup("Some stages failed", errors)
