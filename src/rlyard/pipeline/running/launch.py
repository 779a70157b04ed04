"""`rlyard run`: check everything, find what is stale, and only then start the flow."""

from __future__ import annotations

import contextlib
import importlib.util
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlyard.pipeline.dvc.graph import Plan, check_targets, plan_run
from rlyard.pipeline.dvc.input_links import link_inputs
from rlyard.pipeline.dvc.reproducing import Reproducer
from rlyard.pipeline.nightly.loop import before_run
from rlyard.pipeline.params.file import ParamsEdit, missing_blocks, parse_settings, tidy
from rlyard.pipeline.params.input_checks import check_inputs
from rlyard.pipeline.params.presets import preset_values, read_preset
from rlyard.pipeline.params.schema import PARAMS
from rlyard.pipeline.running.job_order import JobQueue, PlannedJob
from rlyard.pipeline.running.prefect_server import prefect_server
from rlyard.pipeline.running.runner import StageFailed
from rlyard.pipeline.workspace import exclusive
from rlyard.system.privacy import turn_off_analytics
from rlyard.system.subprocesses import quick_imports
from rlyard.tracking.journal import journals_folder
from rlyard.tracking.relay import relay, shared_relay

FLOW_FILE = "flows/pipeline.py"
# The plan on its way to the flow, by root and targets. A flow's own parameters go to the server.
_plans: dict[tuple[Path | str, ...], Plan] = {}


def launch(
    root: Path,
    targets: Sequence[str] = (),
    preset: str | None = None,
    settings: Sequence[str] = (),
    jobs: int | None = None,
    force: Sequence[str] = (),
    is_unattended: bool = False,
) -> list[StageFailed] | None:
    """Bring `targets` up to date. Return the failures, or None if there was nothing to do.

    The stages and groups in `force` run even if they are up to date or cached. A run that
    `is_unattended` takes in new data first, and its caller goes on with `after_run`.
    """
    turn_off_analytics()
    with contextlib.chdir(root), exclusive(root):
        values = parse_settings(settings)
        if preset:
            read_preset(root, preset)  # A wrong name is refused before params.yaml is touched.
            _tidy_params(root)
            values = preset_values(root, preset, values)
        if is_unattended:
            _tidy_params(root)
            before_run(root, ParamsEdit(root, missing_blocks(root) | values).params.nightly)
        edit = ready_params(root, values)
        if (targets or force) and edit.changed:
            check_targets(root, [*targets, *force])
        edit.write_and_report()
        plan = plan_run(root, targets, force)
        if not plan.with_work():
            _record_skipped(root, plan)
            if any(journals_folder(root).glob("*")):  # Left by a crash, or by a server's absence.
                with relay(root):
                    pass
            return None
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        print("Starting Prefect ...", flush=True)
        with prefect_server(root) as wait_for_server, shared_relay(root):
            flow = load_flow(root)
            wait_for_server()
            targets = [*targets, *force] if targets else []
            _plans[root, *targets] = plan
            try:
                return _run_flow(flow, targets, jobs)
            finally:
                _plans.clear()


def plan_for_flow(root: Path, targets: Sequence[str]) -> Plan:
    """Return the plan that `rlyard run` has just made, or else check the workspace and make one."""
    if (plan := _plans.pop((root, *targets), None)) and plan.graph.is_current():
        return plan
    ready_params(root).write()
    return plan_run(root, targets)


def _record_skipped(root: Path, plan: Plan) -> None:
    """Carry out a plan whose stages all have nothing to do."""
    jobs = {name: PlannedJob(each.waits, place="skipped") for name, each in plan.stages.items()}
    queue = JobQueue(jobs, cores=0)
    with Reproducer(root, plan.graph) as reproducer:
        while stages := queue.take("skipped"):
            reproducer.record_skipped(stages)
            for name in stages:
                queue.finish(name)


def ready_params(root: Path, values: dict[str, Any] | None = None) -> ParamsEdit:
    """Check the workspace with these changes to its params, which are left to be written."""
    _tidy_params(root)
    edit = ParamsEdit(root, missing_blocks(root) | (values or {}))
    with contextlib.chdir(root):
        check_inputs(edit.params)
        link_inputs(edit.params)
    return edit


def _tidy_params(root: Path) -> None:
    for change in tidy(root):
        print(f"In {PARAMS}, wrote {change}")


def load_flow(root: Path) -> Any:
    spec = importlib.util.spec_from_file_location("rlyard_flow", root / FLOW_FILE)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    with quick_imports():
        spec.loader.exec_module(module)
    return module.pipeline


def _run_flow(flow: Any, targets: list[str], jobs: int | None) -> list[StageFailed]:
    from prefect.events.worker import EventsWorker
    from prefect.exceptions import TerminationSignal
    from prefect.logging.handlers import APILogWorker

    try:
        flow(targets, jobs, champions=False)  # The command registers them, when asked.
    except ExceptionGroup as group:
        failures = [error for error in group.exceptions if isinstance(error, StageFailed)]
        if len(failures) < len(group.exceptions):
            raise
        return failures
    except TerminationSignal:
        raise KeyboardInterrupt from None
    finally:  # What Prefect still has queued must reach its server before that stops.
        EventsWorker.drain_all()
        APILogWorker.drain_all()
    return []
