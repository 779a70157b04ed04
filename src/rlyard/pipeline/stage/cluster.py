"""Running a training stage on a Ray cluster, and applying the results that come back."""

from __future__ import annotations

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from rlyard.agents.registry import OWN
from rlyard.pipeline.dvc.lineage import Lineage
from rlyard.pipeline.loaded.record import Loaded
from rlyard.pipeline.loaded.recorder import note_all_in
from rlyard.pipeline.params.named_files import task_inputs
from rlyard.pipeline.params.schema import Params
from rlyard.pipeline.params.task_learners import learners_of
from rlyard.pipeline.paths import STARTS
from rlyard.pipeline.progress import PROGRESS
from rlyard.pipeline.resources import processes_of
from rlyard.pipeline.stage.load_watch import record_on_node
from rlyard.pipeline.stage.on_node import (
    ON_NODE,
    News,
    NodeJob,
    library_hash,
    read_files,
    run_job,
    write_files,
)
from rlyard.system.cores import thread_limits
from rlyard.system.errors import USER_ERROR_EXIT, UserError
from rlyard.system.local_ray import joined_ray
from rlyard.tracking.journal import Journal
from rlyard.tracking.outputs import Output
from rlyard.tracking.relay import PIPELINE_RUN

_TRIES, _POLL_SECONDS = 3, 5
_JOINING_SECONDS = 180  # For a cluster's first node to start, or its only one to come back.
_ALWAYS_SENT = ("params.yaml", "dvc.yaml", "envs")


def run_on_cluster(
    address: str,
    stage: str,
    params: Params,
    lineage: Lineage,
    resume_folder: Path,
    journal: Journal,
    outputs: Sequence[Output],
    telemetry: Output | None = None,
    params_file: bytes | None = None,
) -> None:
    """Run the current script on a node. If the node dies, another resumes from the checkpoint.

    Each node gets `params_file` as its params.yaml, even if the workspace's has changed since.
    """

    def make_job() -> NodeJob:
        job = job_for(sys.argv, stage, params, lineage, resume_folder)
        if PROGRESS in os.environ:
            job.variables[PROGRESS] = os.environ[PROGRESS]
        if params_file is not None:
            job.files[Path("params.yaml")] = params_file
        return job

    with joined_ray(address):
        for news in news_from_cluster(make_job, params, stage):
            sys.stdout.buffer.write(news.printed)
            sys.stdout.flush()
            take_in(news, journal, outputs, telemetry)
    if news.exit_code:
        raise SystemExit(USER_ERROR_EXIT if news.exit_code == USER_ERROR_EXIT else 1)
    if (record := record_on_node(stage)).exists():
        note_all_in(Loaded.read(record))


def user_code_paths(params: Params) -> list[Path]:
    """Return the files and folders that a training stage may load code of the user's from."""
    learners = (each for task in params.tasks for each in learners_of(params, task))
    has_own_learner = any(each.enabled and each.algorithm.name == OWN for each in learners)
    has_own_task = any(file.suffix == ".py" or file.is_dir() for _, file in task_inputs(params))
    if not (has_own_learner or has_own_task):
        return []
    packages = [file.parent for file in Path().glob("*/__init__.py")]
    return [Path("controllers"), Path("inputs"), *sorted([*Path().glob("*.py"), *packages])]


def job_for(
    arguments: list[str], stage: str, params: Params, lineage: Lineage, resume_folder: Path
) -> NodeJob:
    """Return a job with a snapshot of all that a stage needs from the workspace."""
    root = Path()
    inputs = list(map(Path, lineage.hashes))
    inputs += user_code_paths(params)
    inputs += [STARTS] if STARTS.is_dir() else []
    inputs += [Path("inputs")] if params.train.names else []  # An installed task may read these.
    variables = {"DVC_STAGE": stage, ON_NODE: lineage.key, PIPELINE_RUN: "node"}
    variables |= thread_limits(params.compute.threads)
    files = read_files(root, [*map(Path, _ALWAYS_SENT), *inputs, resume_folder])
    folders = [path for path in inputs if path.is_dir()]
    outputs = (*lineage.outputs, record_on_node(stage))
    return NodeJob(arguments, variables, files, folders, resume_folder, outputs, library_hash())


def news_from_cluster(
    make_job: Callable[[], NodeJob], params: Params, stage: str
) -> Iterator[News]:
    """Run a job on the connected cluster, and retry it if its node is lost.

    Yields an update, which may be empty, every few seconds. Closing the iterator cancels the job.
    """
    import ray

    task, errors = ray.remote(run_job), ray.exceptions
    for _ in range(_TRIES):
        deadline = time.monotonic() + _JOINING_SECONDS
        while not ray.cluster_resources().get("CPU"):
            if time.monotonic() > deadline:
                raise RuntimeError("The cluster has no node that offers a CPU.")
            time.sleep(_POLL_SECONDS)
            yield News()
        needs = _resources(params, stage, ray.nodes())
        stream, news = task.options(max_retries=0, **needs).remote(make_job()), News()
        node = None
        try:
            while news.exit_code is None:
                has_news = ray.wait([stream], timeout=_POLL_SECONDS)[0]
                # Ray knows within a minute that a node is cut off, but fails its task much later.
                node = news.node or node
                if not has_news and any(
                    n["NodeID"] == node and not n["Alive"] for n in ray.nodes()
                ):
                    raise errors.NodeDiedError("The node no longer answers.")
                yield (news := ray.get(next(stream)) if has_news else News())
            return
        except GeneratorExit:
            if news.exit_code is None and ray.is_initialized():
                ray.cancel(stream, force=True)
            raise
        except (errors.NodeDiedError, errors.WorkerCrashedError, errors.ObjectLostError):
            yield News(printed=b"Its node was lost. Resuming on another node.\n")
    raise RuntimeError(f"Its node was lost {_TRIES} times.")


def _resources(params: Params, stage: str, nodes: Sequence[Mapping]) -> dict[str, float]:
    """Return the CPUs and GPUs to request. Raise if no node has them, since Ray would just wait."""
    alive = [node["Resources"] for node in nodes if node["Alive"]]
    rllib, compute = processes_of(params, stage), params.compute
    has_gpu = any(node.get("GPU") for node in alive)
    if compute.device == "cuda" and not has_gpu:
        raise UserError("compute.device is cuda, but the cluster has no GPU.")
    # RLlib's processes request their own CPUs, and the stage's process waits while they work.
    cpus = 0 if any(rllib) else compute.threads
    gpus = has_gpu and compute.device != "cpu" and not rllib.learners
    if not any(node.get("CPU", 0) >= cpus and node.get("GPU", 0) >= gpus for node in alive):
        raise UserError(f"compute.threads is {cpus}, but no suitable node has so many CPUs.")
    if cpus + rllib.env_runners + rllib.learners > (there := sum(n.get("CPU", 0) for n in alive)):
        raise UserError(f"env_runners and learners need more than the cluster's {there:.0f} CPUs.")
    return {"num_cpus": cpus, "num_gpus": int(gpus)}


def take_in(
    news: News, journal: Journal, outputs: Sequence[Output] = (), telemetry: Output | None = None
) -> None:
    for event in news.events:
        if event["kind"] == "metrics" and "params" in event:
            journal.add_facts(event["params"])
        elif event["kind"] == "metrics":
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
