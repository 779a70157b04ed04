"""Sending a training stage to a Ray cluster, and taking in what comes back."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from rlyard.pipeline.lineage import Lineage
from rlyard.pipeline.needs import has_own_processes, rllib_config
from rlyard.pipeline.on_node import (
    ON_NODE,
    Job,
    News,
    library_hash,
    read_files,
    run_job,
    write_files,
)
from rlyard.pipeline.params import Params
from rlyard.pipeline.paths import LIBRARY
from rlyard.system.cores import thread_limits
from rlyard.system.errors import USER_ERROR_EXIT, UserError
from rlyard.system.local_ray import joined_ray
from rlyard.tracking.journal import Journal
from rlyard.tracking.outputs import Output
from rlyard.tracking.relay import PIPELINE_RUN

_TRIES = 3
# Not all are dependencies: `prepare` watches the user's code, and stands for it.
_ALWAYS = ("params.yaml", "dvc.yaml", "envs", "controllers")


def run_on_cluster(
    address: str,
    stage: str,
    params: Params,
    lineage: Lineage,
    resume_folder: Path,
    journal: Journal,
    outputs: Sequence[Output],
    telemetry: Output | None = None,
) -> None:
    """Run this very script on a node. If that dies, another goes on from the last checkpoint."""
    root = Path()
    inputs = [path for path in map(Path, lineage.hashes) if not path.is_relative_to(LIBRARY)]
    if params.gymnasium.environments or params.train_marl.own or params.train_own.learners:
        inputs += [Path("inputs"), *root.glob("*.py")]
    variables = {"DVC_STAGE": stage, ON_NODE: lineage.key, PIPELINE_RUN: "node"}
    variables |= thread_limits(params.compute.threads)
    with joined_ray(address):
        import ray

        task = ray.remote(run_job)
        for tries in range(1, _TRIES + 1):
            needs = _needs(params, stage, ray.nodes())
            files = read_files(root, [*map(Path, _ALWAYS), *inputs, resume_folder])
            folders = [path for path in inputs if path.is_dir()]
            job = Job(
                sys.argv, variables, files, folders, resume_folder, lineage.outputs, library_hash()
            )
            try:
                for each in task.options(max_retries=0, **needs).remote(job):
                    _take_in(news := ray.get(each), journal, outputs, telemetry)
                break
            except (
                ray.exceptions.NodeDiedError,
                ray.exceptions.WorkerCrashedError,
                ray.exceptions.ObjectLostError,
            ):
                if tries == _TRIES:
                    raise RuntimeError(f"Its node was lost {_TRIES} times.") from None
                print("Its node was lost. Going on elsewhere.", flush=True)
    if news.exit_code:
        raise SystemExit(USER_ERROR_EXIT if news.exit_code == USER_ERROR_EXIT else 1)


def _needs(params: Params, stage: str, nodes: Sequence[Mapping]) -> dict[str, float]:
    """Ray would wait for ever for what no node has."""
    alive = [node["Resources"] for node in nodes if node["Alive"]]
    rllib, compute = rllib_config(params, stage), params.compute
    has_gpu = any(node.get("GPU") for node in alive)
    if compute.device == "cuda" and not has_gpu:
        raise UserError("compute.device is cuda, but the cluster has no GPU.")
    # RLlib's processes ask for their own, and the stage's process waits while they work.
    cpus = 0 if has_own_processes(rllib) else compute.threads
    gpus = has_gpu and compute.device != "cpu" and not rllib.learners
    if not any(node.get("CPU", 0) >= cpus and node.get("GPU", 0) >= gpus for node in alive):
        raise UserError(f"compute.threads is {cpus}, but no suitable node has so many CPUs.")
    if cpus + rllib.env_runners + rllib.learners > (there := sum(n.get("CPU", 0) for n in alive)):
        raise UserError(f"env_runners and learners need more than the cluster's {there:.0f} CPUs.")
    return {"num_cpus": cpus, "num_gpus": int(gpus)}


def _take_in(
    news: News, journal: Journal, outputs: Sequence[Output], telemetry: Output | None
) -> None:
    sys.stdout.buffer.write(news.printed)
    sys.stdout.flush()
    for event in news.events:
        if event["kind"] == "metrics":
            is_telemetry = any(name.startswith("system/") for name in event["metrics"])
            journal(event["step"], event["metrics"])
            for output in filter(None, [telemetry] if is_telemetry else outputs):
                output(event["step"], event["metrics"])
        elif event["kind"] == "artifact":
            with tempfile.TemporaryDirectory() as folder:
                write_files(Path(folder), event["files"])
                if event["files"]:
                    journal.add_artifact(Path(folder, event["name"]), event["name"])
    write_files(Path(), news.written)
    for path in news.removed:
        path.unlink(missing_ok=True)
    for path in news.folders:
        path.mkdir(parents=True, exist_ok=True)
