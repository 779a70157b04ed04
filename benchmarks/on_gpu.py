"""Each torch learner on a GPU, at the sizes of params.yaml, with the telemetry beside it.

    python benchmarks/on_gpu.py [apg dt dreamer mbmpo]

A learner trains on the district, and is stopped once and resumed on the way. Its saved policy must
beat idle batteries clearly, and score the same on the CPU. This needs no DVC, Prefect or MLflow.
"""

from __future__ import annotations

import argparse
import contextlib
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

import rlyard
from rlyard.agents.loading import make_policy
from rlyard.agents.rules.hourly import HourlyRule, tune_hourly_rule
from rlyard.agents.rules.noise import Perturbed
from rlyard.data.collection import Behaviour, collect
from rlyard.data.episodes import Dataset
from rlyard.data.features import with_features
from rlyard.data.storage import load_dataset
from rlyard.learning.fit import Log, fit, no_log
from rlyard.learning.job import Job
from rlyard.pipeline.params.by_task import Learner, collect_config, learner_named
from rlyard.pipeline.params.file import read_params
from rlyard.pipeline.params.schema import Params
from rlyard.system.cores import limit_threads
from rlyard.system.devices import choose_device, describe_device
from rlyard.tasks.district.plant import Plant
from rlyard.tasks.district.preparing import prepare
from rlyard.tasks.district.task import FEATURES, DistrictTask
from rlyard.tasks.features.task import FeatureTask
from rlyard.tasks.rollout import mean_score
from rlyard.tracking.telemetry import Telemetry

LEARNERS = ["apg", "dt", "dreamer", "mbmpo"]
WORST_SCORE, LARGEST_GAP = 0.9, 0.005


class Stopped(Exception):
    pass


def recorded(params: Params, task: DistrictTask, folder: Path) -> Dataset:
    """The mix of params.yaml, without the teachers that need training."""
    env, behaviours = task.make_training_env(), {}
    config = collect_config(params, "district").without({"apg", "mpc"})
    HourlyRule(tune_hourly_rule(Plant(env))).save(folder / "rule")
    for name, episodes in config.episodes_by_name().items():
        each = config.mix[name]
        policy = make_policy(each.policy, {"hourly_rule": folder / "rule"})
        behaviours[name] = Behaviour(Perturbed(policy, each.noise, each.scale), episodes)
    collect(env, behaviours, folder / "data", folder / "progress", conditions=task.conditions)
    return load_dataset(folder / "data")


def check(learner: Learner, task: DistrictTask, data: Dataset, folder: Path) -> bool:
    seen: Any = task
    if features := FEATURES.chosen(None, getattr(learner.config, "observations", None)):
        buildings = task.make_training_env().context.batch_size
        seen, data = FeatureTask(task, features), with_features(data, features, buildings)

    def train(log: Log) -> Any:
        job = Job(0, "cuda", seen, lambda: data, folder, folder, log)
        with contextlib.closing(job):
            trainer = learner.algorithm.trainer(learner.config, job)
            return fit(trainer, job.judge, log, job.checkpoint)

    def stop_after_a_checkpoint(*_: object) -> None:
        if list(folder.glob("checkpoint*")):
            raise Stopped

    samples: list[dict[str, float]] = []
    started = time.perf_counter()
    with Telemetry(lambda step, readings: samples.append(dict(readings))):
        with contextlib.suppress(Stopped):
            train(stop_after_a_checkpoint)
        policy = train(no_log)
    seconds, name = time.perf_counter() - started, learner.name
    policy.conditions = seen.conditions
    policy.save(folder / "policy")
    on_gpu, on_cpu = (
        mean_score(task.make_env("validation"), rlyard.load_policy(folder / "policy", device))
        for device in ("cuda", "cpu")
    )
    print(f"{name}: {seconds:.0f} s; validation {on_gpu:.4f} on the GPU, {on_cpu:.4f} on the CPU")
    readings = [key for key in samples[-1] if key.startswith("system/gpu_0")]
    for key in readings:
        print(f"  {key}: at most {max(sample[key] for sample in samples):.0f}")
    return bool(readings) and on_gpu <= WORST_SCORE and abs(on_gpu - on_cpu) <= LARGEST_GAP


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("learners", nargs="*", default=LEARNERS)
    names = parser.parse_args().learners
    limit_threads(1)
    print(f"{describe_device(choose_device('cuda'))}, torch {torch.__version__}")
    params = read_params(Path.cwd())
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        prepare(params.district, folder / "task")
        task = DistrictTask.load(folder / "task")
        data = recorded(params, task, folder)
        learners = [learner_named(params, "district", name) for name in names]
        failed = [each.name for each in learners if not check(each, task, data, folder / each.name)]
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
