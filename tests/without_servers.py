"""Running a workspace as `rlyard run` does, but without Prefect's server and MLflow's relay.

DVC's hashes, cache and lock are real, and each stage has its own process and its record of what it
loaded. So this suits a test of what is stale afterwards.
"""

import contextlib
import io
import os
from unittest import mock

from rlyard.pipeline.dvc.graph import plan_run
from rlyard.pipeline.running.job_order import jobs_for
from rlyard.pipeline.running.launch import ready_params
from rlyard.pipeline.running.runner import Runner
from rlyard.pipeline.running.sources_first import plans_in_turn
from rlyard.tracking.relay import PIPELINE_RUN


def run_without_servers(root, values=None, scores_early=False):
    """Write `values` into params.yaml, run the stale stages in turn, and return what was shown."""
    (edit := ready_params(root, values)).write()
    with (
        contextlib.chdir(root),
        mock.patch.dict(os.environ, {PIPELINE_RUN: "test"}),  # So that no stage starts a relay.
        contextlib.redirect_stdout(printed := io.StringIO()),
    ):
        for plan in plans_in_turn(root, plan_run(root)):
            waits = {name: each.waits for name, each in plan.stages.items()}
            jobs = jobs_for(waits, edit.params, scores_early, plan.skipped)
            with Runner(root, jobs, plan.graph) as runner:
                for name, job in jobs.items():
                    runner.record_skipped([name]) if job.place == "skipped" else runner.run(name)
    return printed.getvalue()
