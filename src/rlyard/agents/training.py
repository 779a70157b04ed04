"""Training one learner of any algorithm, from a stage's inputs to its outputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from rlyard.agents.registry import find_algorithm
from rlyard.data.episodes import Dataset
from rlyard.learning.algorithm import Algorithm
from rlyard.learning.fit import Log, fit
from rlyard.learning.job import Job, NoSimulator
from rlyard.system.errors import UnsupportedSpaceError
from rlyard.tasks.contract import read_task
from rlyard.tasks.loading import has_simulator, load_task


@dataclass(frozen=True)
class LearnerRun:
    algorithm: str  # A name, or a module:Class.
    settings: Mapping[str, Any]
    seed: int
    device: str
    prepared: Path
    offline: Path
    checkpoints: Path
    policy: Path
    results: Path
    # Observations that are dropped from a setting's list if the task's data lacks them.
    optional_observations: Sequence[str] = ()
    # Settings that list another task's observations. They become null if the data lacks any.
    borrowed_lists: Sequence[str] = ()


class Recorder(Protocol):
    """Where a run's metrics and files go: a stage."""

    def logger(self, headlines: tuple[str, ...], every: int = 1) -> Log: ...

    @property
    def progress(self) -> Callable[[float, float], None]: ...

    def artifact(self, path: Path, name: str | None = None) -> None: ...

    def record_cost(self, path: Path, env_steps: int, seconds: float) -> None: ...

    def skip(self, reason: str, *folders: Path) -> None: ...


def train_learner(run: LearnerRun, recorder: Recorder) -> None:
    algorithm = find_algorithm(run.algorithm)
    task = load_task(run.prepared) if has_simulator(run.prepared) else None
    log, load_data = recorder.logger(algorithm.headlines), partial(_load_data, run.offline)
    job = Job(run.seed, run.device, task, load_data, run.checkpoints, run.results, log)
    with closing(job):
        try:
            config = algorithm.Config.parse(_settings_for_task(run, algorithm, job), "The settings")
            with closing(algorithm.trainer(config, job)) as trainer:
                _announce(algorithm, trainer.networks)
                policy = fit(trainer, job.judge, log, job.checkpoint, recorder.progress)
        except (NoSimulator, UnsupportedSpaceError) as error:  # Other learners may suit the task.
            recorder.skip(str(error).rstrip("."), run.policy, run.results)
            return
        policy.conditions = task.conditions if task else {"task": read_task(run.prepared)["task"]}
        policy.save(run.policy)
        recorder.artifact(run.policy, "policy")
        cost, progress = run.results / "training.json", trainer.progress
        recorder.record_cost(cost, trainer.env_steps, progress.seconds)
        if progress.best_score is not None:
            print(f"Kept the policy that scores {progress.best_score:.3f} on validation")
        trainer.write_results(policy, job)
    for file in sorted(run.results.iterdir()):
        recorder.artifact(file)


def _load_data(folder: Path) -> Dataset:
    from rlyard.data.storage import load_dataset  # Minari is slow to import.

    data = load_dataset(folder)
    print(f"Read {data.steps:,} recorded steps")
    return data


def _announce(algorithm: Algorithm, networks: Any) -> None:
    weight = None if networks is None else next(networks.parameters(), None)
    if weight is not None:
        from rlyard.system.devices import describe_device

        print(f"Training {algorithm.title} on {describe_device(weight.device)}")


def _settings_for_task(run: LearnerRun, algorithm: Algorithm, job: Job) -> dict[str, Any]:
    settings = dict(run.settings)
    for key in algorithm.observation_keys:
        if listed := settings.get(key):
            source = job.data if "data" in algorithm.needs else job.validation_env.context
            lacking = set(listed) - set(source.observation_names)
            if lacking and key in run.borrowed_lists:
                settings[key] = None
            else:
                dropped = lacking & set(run.optional_observations)
                settings[key] = [name for name in listed if name not in dropped] or None
    return settings
