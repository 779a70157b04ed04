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
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

import rlyard
from rlyard.agents.apg.training import APG
from rlyard.agents.dreamer import training as dreamer
from rlyard.agents.dt import training as dt
from rlyard.agents.judging import Judge
from rlyard.agents.loading import make_policy
from rlyard.agents.mbmpo.training import MBMPO
from rlyard.agents.rules.hourly import HourlyRule, tune_hourly_rule
from rlyard.agents.rules.noise import Perturbed
from rlyard.data.collection import Behaviour, collect
from rlyard.data.episodes import Dataset
from rlyard.data.storage import load_dataset
from rlyard.pipeline.params import Params
from rlyard.pipeline.params_file import read_params
from rlyard.system.cores import limit_threads
from rlyard.system.devices import choose_device, describe_device
from rlyard.tasks.district.plant import Plant
from rlyard.tasks.district.task import DistrictTask, prepare
from rlyard.tasks.rollout import mean_score
from rlyard.tracking.telemetry import Telemetry

WORST_SCORE, LARGEST_GAP = 0.9, 0.005
Log = Callable[..., None]


class Stopped(Exception):
    pass


def recorded(params: Params, task: DistrictTask, folder: Path) -> Dataset:
    env, config = task.make_training_env(), params.collect
    HourlyRule(tune_hourly_rule(Plant(env))).save(folder / "rule")
    behaviours, config = {}, config.on("district", lacking=("apg", "mpc"))
    for name, episodes in config.episodes_by_name().items():
        each = config.mix[name]
        policy = make_policy(each.policy, {"hourly_rule": folder / "rule"})
        behaviours[name] = Behaviour(Perturbed(policy, each.noise, each.scale), episodes)
    collect(env, behaviours, folder / "data", folder / "progress", conditions=task.conditions)
    return load_dataset(folder / "data")


def train_apg(params: Params, task: DistrictTask, data: Dataset, folder: Path, log: Log) -> Any:
    learner = APG(task.make_training_env(), params.train_apg.settings, 0, "cuda")
    return SimpleNamespace(policy=learner.train(log=log, checkpoint=folder / "checkpoint"))


def train_dt(params: Params, task: DistrictTask, data: Dataset, folder: Path, log: Log) -> Any:
    validation = dt.Validation(partial(task.make_env, "validation"), True, task.make_preview_env)
    return dt.train(data, params.train_dt, validation, 0, "cuda", log, folder / "checkpoint")


def train_dreamer(params: Params, task: DistrictTask, data: Dataset, folder: Path, log: Log) -> Any:
    judge = Judge(partial(mean_score, task.make_env("validation")), True)
    env = task.make_training_env()
    return dreamer.train(env, params.train_world_model, folder, data, judge, 0, "cuda", log)


def train_mbmpo(params: Params, task: DistrictTask, data: Dataset, folder: Path, log: Log) -> Any:
    judge = Judge(partial(mean_score, task.make_env("validation")), True)
    learner = MBMPO(task.make_training_env(), params.train_mbmpo, data, judge, 0, "cuda")
    learner.train(log, folder / "checkpoint")
    return learner


LEARNERS = {"apg": train_apg, "dt": train_dt, "dreamer": train_dreamer, "mbmpo": train_mbmpo}


def check(name: str, params: Params, task: DistrictTask, data: Dataset, folder: Path) -> bool:
    def stop_after_a_checkpoint(*_: object) -> None:
        if list(folder.glob("checkpoint*")):
            raise Stopped

    samples: list[dict[str, float]] = []
    started = time.perf_counter()
    with Telemetry(lambda step, readings: samples.append(dict(readings))):
        with contextlib.suppress(Stopped):
            LEARNERS[name](params, task, data, folder, stop_after_a_checkpoint)
        trained = LEARNERS[name](params, task, data, folder, lambda *_: None)
    seconds = time.perf_counter() - started
    trained.policy.save(folder / "policy")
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
    parser.add_argument("learners", nargs="*", default=list(LEARNERS))
    learners = parser.parse_args().learners
    limit_threads(1)
    print(f"{describe_device(choose_device('cuda'))}, torch {torch.__version__}")
    params = read_params(Path.cwd())
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        prepare(params.district, folder / "task")
        task = DistrictTask.load(folder / "task")
        data = recorded(params, task, folder)
        failed = [name for name in learners if not check(name, params, task, data, folder / name)]
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
