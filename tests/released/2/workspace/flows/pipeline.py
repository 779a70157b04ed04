"""The Prefect flow: one task for each stale stage of dvc.yaml, as parallel as the graph allows."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from prefect import flow, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.task_runners import ThreadPoolTaskRunner

from rlyard.pipeline.dvc.graph import stages_to_run
from rlyard.pipeline.params.file import read_params
from rlyard.pipeline.paths import LEADERBOARD
from rlyard.pipeline.running.launch import ready_params
from rlyard.pipeline.running.runner import Runner, StageFailed
from rlyard.pipeline.running.schedule import jobs_for
from rlyard.pipeline.workspace import exclusive, find_workspace
from rlyard.system.cores import usable_cores
from rlyard.system.files import read_json
from rlyard.tracking.relay import shared_relay

COLUMNS = ("task", "agent", "split", "score", "env_steps", "train_seconds")


def worth_retrying(task: Any, task_run: Any, state: Any) -> bool:
    return not getattr(state.result(raise_on_failure=False), "by_user", False)


# DVC alone decides what is stale, so Prefect caches nothing.
@task(task_run_name="{stage}", retries=1, retry_condition_fn=worth_retrying, cache_policy=NO_CACHE)
def run_stage(stage: str, runner: Runner) -> None:
    runner.run(stage)


# A task that waits for others holds a thread, so threads are plenty; the runner limits the work.
@flow(name="rlyard", task_runner=ThreadPoolTaskRunner(max_workers=256))
def pipeline(
    stages: list[str] | None = None, jobs: int | None = None, champions: bool = True
) -> None:
    """Bring `stages`, or all, up to date. It waits for any other run in the workspace."""
    root = find_workspace()
    with exclusive(root, wait=True):
        (edit := ready_params(root)).write()
        run_stages(root, stages, jobs or max(usable_cores() // edit.params.compute.threads, 1))
        if (not stages or "report" in stages) and (root / LEADERBOARD).exists():
            rows = [{key: row[key] for key in COLUMNS} for row in read_json(root / LEADERBOARD)]
            create_table_artifact(rows, key="leaderboard")
            if champions:
                from rlyard.pipeline.running.champions import register_best

                for line in register_best(root):
                    print(line)


def run_stages(root: Path, stages: list[str] | None, jobs: int) -> None:
    with shared_relay(root):
        plan = stages_to_run(root, stages or ())
        planned = jobs_for(plan, read_params(root), scores_early=jobs > 1)
        with Runner(root, jobs, len(plan), planned) as runner:
            futures: dict[str, Any] = {}
            for stage, job in planned.items():
                earlier = [futures[name] for name in job.waits]
                futures[stage] = run_stage.submit(
                    stage, runner, wait_for=earlier, return_state=False
                )
            for future in futures.values():
                future.wait()
    # Stages after a failed one never start, and have nothing to add.
    failed = [future for future in futures.values() if future.state.is_failed()]
    if failed:
        errors: list[StageFailed] = [future.result(raise_on_failure=False) for future in failed]
        raise ExceptionGroup("; ".join(map(str, errors)), errors)
