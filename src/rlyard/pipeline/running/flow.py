"""The Prefect flow: a task for each stage that has work to do, as parallel as the graph allows."""

from __future__ import annotations

import contextlib
import functools
import traceback
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from prefect import flow, get_run_logger, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.runtime import deployment
from prefect.states import Failed, State
from prefect.task_runners import ThreadPoolTaskRunner

from rlyard.pipeline.dvc.graph import Plan
from rlyard.pipeline.nightly import loop, notices
from rlyard.pipeline.params.file import read_params
from rlyard.pipeline.paths import LEADERBOARD
from rlyard.pipeline.running.dropped_runs import sending_notices, tell_of_bad_run
from rlyard.pipeline.running.job_order import JobQueue, PlannedJob, jobs_for
from rlyard.pipeline.running.launch import plan_for_flow
from rlyard.pipeline.running.prefect_access import close_fallback_server
from rlyard.pipeline.running.prefect_logs import (
    current_task,
    flow_run_page,
    linking_to_mlflow,
    prefect_ui,
    send_log,
)
from rlyard.pipeline.running.runner import Runner, StageFailed, TaskLog
from rlyard.pipeline.running.sources_first import plans_in_turn
from rlyard.pipeline.running.telling import Teller
from rlyard.pipeline.workspace import exclusive, find_workspace
from rlyard.system.cores import usable_cores
from rlyard.system.errors import UserError
from rlyard.system.files import read_json
from rlyard.system.locations import enclosing_workspace
from rlyard.tracking.relay import shared_relay

_COLUMNS = ("task", "agent", "split", "score", "env_steps", "train_seconds")

close_fallback_server()


def _is_worth_retrying(task: Any, task_run: Any, state: Any) -> bool:
    return not getattr(state.result(raise_on_failure=False), "by_user", False)


# DVC alone decides what is stale, so Prefect caches nothing.
@task(
    task_run_name="{stage}", retries=1, retry_condition_fn=_is_worth_retrying, cache_policy=NO_CACHE
)
def run_stage(stage: str, runner: Runner, ui: str) -> None:
    own = current_task(ui)
    write = functools.partial(send_log, flow_run=own.flow_run, task_run=own.task_run)
    try:
        runner.run(stage, TaskLog(own, write))
    except StageFailed as error:
        error.page = own.task_page
        raise


def _tell_of_crash(flow: Any, flow_run: Any, state: Any) -> None:
    """Send the notice of a crash. Prefect calls this in the flow's process, or in its worker's."""
    if flow_run.deployment_id and (root := enclosing_workspace()):
        tell_of_bad_run(root, flow_run.model_copy(update={"state": state}))


# A task is submitted only when it may start, so the threads are never the limit.
@flow(
    name="rlyard", task_runner=ThreadPoolTaskRunner(max_workers=4096), on_crashed=[_tell_of_crash]
)
def pipeline(
    stages: list[str] | None = None, jobs: int | None = None, champions: bool = True
) -> State | None:
    """Bring `stages`, or all, up to date. It waits for any other run in the workspace.

    With `champions`, it also does what the block `nightly` of params.yaml describes.
    """
    root, context = find_workspace(), FlowRunContext.get()
    assert context and context.flow_run
    run, is_deployed = str(context.flow_run.id), bool(context.flow_run.deployment_id)
    ui = prefect_ui(None if is_deployed else root)
    teller = Teller(
        root, flow_run_page(ui, run), lambda text, level: send_log(text, run, None, level)
    )
    # A failure is told under the lock too, since a worker takes a run without it for dead.
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(exclusive(root, wait=True))
            if is_deployed:  # Runs are dropped because of this one, and no worker may be watching.
                stack.enter_context(sending_notices(root, "rlyard", [str(deployment.name)]))
            _bring_up_to_date(root, stages or [], jobs, ui, teller if champions else None)
        except Exception as error:
            if (champions or is_deployed) and notices.claim(root, run) is not False:
                teller.failed(error)
            if not isinstance(error, UserError | ExceptionGroup):
                get_run_logger().error(notices.secret_filter(root)(traceback.format_exc()))
            # The caller gets the error raised. Raising it here would bury the cause in the message.
            return Failed(message=notices.cause_of(root, error), data=error)
    return None


def _bring_up_to_date(
    root: Path, stages: list[str], jobs: int | None, ui: str, teller: Teller | None
) -> None:
    """Run the stale stages. Given a `teller`, do the rest of an unattended run's work too."""
    if teller:
        teller.begin()
        loop.before_run(root)
    for plan in plans_in_turn(root, plan_for_flow(root, stages), stages):
        _run_plan(root, plan, jobs, ui)
    has_report = not stages or "report" in stages
    if has_report and (root / LEADERBOARD).exists():
        rows = [{key: row[key] for key in _COLUMNS} for row in read_json(root / LEADERBOARD)]
        create_table_artifact(rows, key="leaderboard")
    if teller:
        for outcome in loop.after_run(root) if has_report else ():
            teller.report(outcome)
        teller.refuse_wrong_blocks()


def _run_plan(root: Path, plan: Plan, cores: int | None, ui: str) -> None:
    params = read_params(root)
    cores = cores or max(usable_cores() // params.compute.threads, 1)
    waits = {name: planned.waits for name, planned in plan.stages.items()}
    jobs = jobs_for(waits, params, scores_early=cores > 1, skipped=plan.skipped)
    with linking_to_mlflow(root), shared_relay(root), Runner(root, jobs, plan.graph) as runner:
        if cores > 1:
            runner.warm_up()
        errors = _dispatch(runner, jobs, JobQueue(jobs, cores), ui)
    if errors:
        raise ExceptionGroup("; ".join(map(str, errors)), errors)


def _dispatch(
    runner: Runner, jobs: dict[str, PlannedJob], queue: JobQueue, ui: str
) -> list[Exception]:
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
            futures[name] = run_stage.submit(name, runner, ui, wait_for=earlier, return_state=False)
            futures[name].add_done_callback(lambda _, name=name: ended.put(name))
            running += 1
        if not running:
            return errors
        future, running = futures[name := ended.get()], running - 1
        outcome = future.result(raise_on_failure=False)
        queue.finish(name, succeeded=future.state.is_completed())
        if not future.state.is_completed():
            errors.append(outcome if isinstance(outcome, Exception) else RuntimeError(future.state))
