"""The Prefect flow: a task for each stage that has work to do, as parallel as the graph allows."""

from __future__ import annotations

from pathlib import Path
from queue import SimpleQueue
from typing import Any

from prefect import flow, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.task_runners import ThreadPoolTaskRunner

from rlyard.pipeline.dvc.graph import Plan
from rlyard.pipeline.params.file import read_params
from rlyard.pipeline.paths import LEADERBOARD
from rlyard.pipeline.running.job_order import JobQueue, PlannedJob, jobs_for
from rlyard.pipeline.running.launch import plan_for_flow
from rlyard.pipeline.running.prefect_access import close_fallback_server
from rlyard.pipeline.running.runner import Runner, StageFailed
from rlyard.pipeline.workspace import exclusive, find_workspace
from rlyard.system.cores import usable_cores
from rlyard.system.files import read_json
from rlyard.tracking.relay import shared_relay

_COLUMNS = ("task", "agent", "split", "score", "env_steps", "train_seconds")

close_fallback_server()


def _is_worth_retrying(task: Any, task_run: Any, state: Any) -> bool:
    return not getattr(state.result(raise_on_failure=False), "by_user", False)


# DVC alone decides what is stale, so Prefect caches nothing.
@task(
    task_run_name="{stage}", retries=1, retry_condition_fn=_is_worth_retrying, cache_policy=NO_CACHE
)
def run_stage(stage: str, runner: Runner) -> None:
    runner.run(stage)


# A task is submitted only when it may start, so the threads are never the limit.
@flow(name="rlyard", task_runner=ThreadPoolTaskRunner(max_workers=4096))
def pipeline(
    stages: list[str] | None = None, jobs: int | None = None, champions: bool = True
) -> None:
    """Bring `stages`, or all, up to date. It waits for any other run in the workspace."""
    root = find_workspace()
    with exclusive(root, wait=True):
        _run_plan(root, plan_for_flow(root, stages or ()), jobs)
        if (not stages or "report" in stages) and (root / LEADERBOARD).exists():
            rows = [{key: row[key] for key in _COLUMNS} for row in read_json(root / LEADERBOARD)]
            create_table_artifact(rows, key="leaderboard")
            if champions:
                from rlyard.pipeline.nightly.champions import register_best

                for line in register_best(root):
                    print(line)


def _run_plan(root: Path, plan: Plan, cores: int | None) -> None:
    params = read_params(root)
    cores = cores or max(usable_cores() // params.compute.threads, 1)
    waits = {name: planned.waits for name, planned in plan.stages.items()}
    jobs = jobs_for(waits, params, scores_early=cores > 1, skipped=plan.skipped)
    with shared_relay(root), Runner(root, jobs, plan.graph) as runner:
        if cores > 1:
            runner.warm_up()
        errors = _dispatch(runner, jobs, JobQueue(jobs, cores))
    if errors:
        raise ExceptionGroup("; ".join(map(str, errors)), errors)


def _dispatch(runner: Runner, jobs: dict[str, PlannedJob], queue: JobQueue) -> list[Exception]:
    """Start each job in its turn, and return the errors. Jobs after a failed one never start."""
    futures: dict[str, Any] = {}
    ended: SimpleQueue[str] = SimpleQueue()
    errors: list[Exception] = []
    running = 0
    while True:
        while skipped := queue.take("skipped"):
            try:
                runner.record_skipped(skipped)
            except StageFailed as error:
                errors.append(error)
            else:
                for name in skipped:
                    queue.finish(name)
        for name in queue.take("here", "cluster", "spread"):
            earlier = [futures[each] for each in jobs[name].waits if each in futures]
            futures[name] = run_stage.submit(name, runner, wait_for=earlier, return_state=False)
            futures[name].add_done_callback(lambda _, name=name: ended.put(name))
            running += 1
        if not running:
            return errors
        future, running = futures[name := ended.get()], running - 1
        outcome = future.result(raise_on_failure=False)
        queue.finish(name, succeeded=future.state.is_completed())
        if not future.state.is_completed():
            errors.append(outcome if isinstance(outcome, Exception) else RuntimeError(future.state))
