"""Training one learner of any algorithm, from a stage's inputs to its outputs."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol, cast

from rlyard.agents.registry import find_algorithm
from rlyard.agents.starting import (
    STARTS_FROM,
    StartingPoint,
    add_experience,
    check_start_on_task,
    cost_of_start,
)
from rlyard.agents.stored_spaces import Spaces
from rlyard.agents.task_settings import settings_for_budget
from rlyard.data.episodes import Dataset
from rlyard.data.features import with_features
from rlyard.learning.algorithm import Algorithm
from rlyard.learning.fit import fit
from rlyard.learning.history import finite_numbers
from rlyard.learning.job import NoSimulator, TrainingJob
from rlyard.learning.levels import LevelKeeper
from rlyard.learning.metrics import Log
from rlyard.learning.trainer import Trainer
from rlyard.system.determinism import deterministic_kernels
from rlyard.system.errors import UnsupportedSpaceError, UserError, blaming
from rlyard.system.files import folder_hash
from rlyard.system.settings import Settings, merged
from rlyard.tasks.contract import Task, read_task
from rlyard.tasks.features.definition import OWN, SHARED, Choice, Features
from rlyard.tasks.features.task import FeatureTask
from rlyard.tasks.interface import Context
from rlyard.tasks.loading import has_simulator, load_task
from rlyard.tasks.logs.choices import ACTION_VALUES, Choices, NumberedTask

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LearnerRun:
    """One learner's settings and folders, for one task and seed."""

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
    learns_from: Sequence[str] | None = None  # The parts of the data that it gets. None: all.
    recorded: Sequence[str] | None = None  # With `logs` among those: the parts that are not logs.
    levels: Path | None = None  # Where to keep its improving policies, for `collect`.
    task_features: Choice = None
    deterministic: bool = True  # Whether a GPU must use only kernels that repeat.
    # The environment steps to take, if `settings` can't say that before the streams are counted.
    budget_steps: int | None = None
    start: StartingPoint | None = None  # `settings` must already have its sizes.


class Recorder(Protocol):
    """Where a run's metrics and files go: a stage."""

    def logger(self, headlines: tuple[str, ...], every: int = 1) -> Log: ...

    @property
    def progress(self) -> Callable[[float, float], None]: ...

    def artifact(self, path: Path, name: str | None = None) -> None: ...

    def record_cost(self, path: Path, env_steps: int, seconds: float, **more: Any) -> None: ...

    def describe_run(self, **facts: Any) -> None: ...

    def skip(self, reason: str, *folders: Path) -> None: ...


class NoData(UserError):
    """The parts of the mix that a learner asks for were not recorded on this task."""


# These mean that the learner doesn't suit the task, which others still may.
UNSUITED = (NoData, NoSimulator, UnsupportedSpaceError)


class Trained(NamedTuple):
    """A finished training run, whose policy has been saved. Its environments are still open."""

    policy: Any
    trainer: Trainer
    job: TrainingJob
    learned_from: list[str]  # The sources of the episodes that it read.
    config: Settings

    def evidence(self) -> dict[str, Any]:
        """Return what the learner's checks read beside its metrics, as training.json has it."""
        task, progress = self.job.task, self.trainer.progress
        repeat = task.action_repeat if task else 1
        validations = [
            {
                "split": metric.partition("/")[0],
                "env_steps": repeat * steps,
                "cpu_seconds": cpu,
                "score": score,
            }
            for metric, steps, cpu, score in progress.validations
        ]
        measures = {f"validation/{name}": each for name, each in progress.validation_noise.items()}
        try:
            if not self.job.start or self.job.start.trains:
                measures |= self.trainer.measure(self.job)
        except Exception as error:  # A finished policy is worth more than its diagnosis.
            logger.warning("Some checks are left out, since measuring the run raised %r.", error)
        own = getattr(self.trainer, "config", None)  # It may have filled in what was left open.
        config = own if isinstance(own, Settings) else self.config
        settings, measures = finite_numbers(config.model_dump()), finite_numbers(measures)
        return {"validations": validations, "settings": settings, "measures": measures}


def train_learner(run: LearnerRun, recorder: Recorder) -> None:
    """Train on a prepared task, and record the cost and the results. Skip an unsuited learner."""
    task = load_task(run.prepared) if has_simulator(run.prepared) else None
    log = recorder.logger(find_algorithm(run.algorithm).headlines)
    with ExitStack() as stack:
        try:
            done = stack.enter_context(trained(run, task, log, recorder.progress))
        except UNSUITED as error:
            recorder.skip(str(error).rstrip("."), run.policy, run.results)
            return
        recorder.artifact(run.policy, "policy")
        recorder.describe_run(
            data_set=", ".join(done.learned_from) or "none", policy_hash=folder_hash(run.policy)
        )
        repeat, progress = task.action_repeat if task else 1, done.trainer.progress
        recorder.record_cost(
            run.results / "training.json",
            repeat * done.trainer.env_steps,
            progress.seconds,
            learned_from=done.learned_from,
            **done.evidence(),
            **cost_of_start(run.start),
        )
        done.trainer.write_results(done.policy, done.job)
    for file in sorted(run.results.iterdir()):
        recorder.artifact(file)


@contextmanager
def trained(
    run: LearnerRun,
    plain_task: Task | None,
    log: Log,
    on_progress: Callable[[float, float], None],
    read_data: Callable[[], Dataset] | None = None,
) -> Iterator[Trained]:
    """Train a learner, and save its policy. The stages and `rlyard.train` both train with this.

    `read_data` gives the offline data in place of the folder `run.offline`.
    """
    algorithm, stored, task = find_algorithm(run.algorithm), read_task(run.prepared), plain_task
    features = _features_for(run, algorithm, task) if task else None
    if run.start:
        with blaming(STARTS_FROM):
            check_start_on_task(run.start, task, stored.get(ACTION_VALUES))
    if task and features:
        task = cast(Task, FeatureTask(task, features))
    conditions = task.conditions if task else {"task": stored["task"]}
    if values := stored.get(ACTION_VALUES):
        conditions = conditions | {ACTION_VALUES: values}
        task = cast(Task, NumberedTask(task, Choices(values))) if task else None
    share = _DataShare(run, task, features, read_data or partial(_read_folder, run.offline))
    has_data = run.learns_from is None or bool(run.learns_from)
    job = TrainingJob(
        run.seed,
        run.device,
        task,
        share.load,
        run.checkpoints,
        run.results,
        log,
        has_data,
        run.deterministic,
        run.start.load() if run.start else None,
    )
    levels = LevelKeeper(run.checkpoints / "levels", conditions) if run.levels else None
    with deterministic_kernels(run.device, run.deterministic), closing(job):
        if task and type(algorithm).check_spaces is not Algorithm.check_spaces:
            algorithm.check_spaces(job.training_env.context)
        if job.start and not task:
            with blaming(STARTS_FROM):
                job.start.policy.reset(_context_of(job.data))
        config = algorithm.Config.parse(_settings_for_task(run, algorithm, job), "The settings")
        if task and run.budget_steps:
            config = _within_budget(algorithm, config, run.budget_steps, task)
        job.on_validation = lambda scores: trainer.progress.note_validation(scores)
        with closing(algorithm.trainer(config, job)) as trainer:
            _announce(algorithm, trainer.networks)
            on_best = levels.add if levels else None
            policy = fit(trainer, job.judge, log, job.checkpoint, on_progress, on_best, job.start)
        policy.conditions, best_score = conditions, trainer.progress.best_score
        policy.save(run.policy)
        if spaces := Spaces.of_task(plain_task) if plain_task else share.spaces:
            spaces.add_to_policy(run.policy)
        if algorithm.starts_from:
            steps = (task.action_repeat if task else 1) * trainer.env_steps
            add_experience(run.policy, run.start, steps, used_data=bool(share.parts))
        if levels and run.levels:
            levels.publish(run.levels, policy, trainer.env_steps, best_score)
        if best_score is not None:
            scores = "is estimated to score" if task and task.is_estimated else "scores"
            print(f"Kept the policy that {scores} {best_score:.3f} on validation")
            if run.start:
                print(f"The policy that it started from {scores} {_start_score(trainer):.3f}")
        yield Trained(policy, trainer, job, share.parts, config)


def _start_score(trainer: Trainer) -> float:
    return trainer.progress.validations[0][-1]


def _context_of(data: Dataset) -> Context:
    return Context(data.observation_space, data.action_space, 1, 0, data.observation_names)


def _within_budget(algorithm: Algorithm, config: Settings, steps: int, task: Task) -> Settings:
    """Return the settings, changed so that training on this task takes `steps` steps."""
    with closing(task.make_training_env()) as env:
        streams = env.context.batch_size
    changes = settings_for_budget(algorithm, config, steps, streams, task.action_repeat)
    shown = ", ".join(f"{key} to {value}" for key, value in changes.items())
    print(f"The budget of {steps:,} steps sets {shown}")
    return algorithm.Config.parse(merged(config.model_dump(), changes), "budget.steps")


def _read_folder(folder: Path) -> Dataset:
    from rlyard.data.storage import load_dataset  # Minari is slow to import.

    return load_dataset(folder)


class _DataShare:
    """A learner's share of the offline data."""

    def __init__(
        self,
        run: LearnerRun,
        task: Task | None,
        features: Features | None,
        read: Callable[[], Dataset],
    ) -> None:
        self._run, self._task, self._features, self._read = run, task, features, read
        self.parts: list[str] = []  # The sources of the episodes that it has loaded.
        self.spaces: Spaces | None = None  # The data's, once it is loaded.

    def load(self) -> Dataset:
        wanted, recorded = self._run.learns_from, self._run.recorded
        if wanted is not None and not wanted:
            raise UserError("The learner asked for data, but its learns_from is none.")
        data = self._read()
        self.spaces = Spaces(
            data.observation_space, data.action_space, data.observation_names, periods=data.periods
        )
        episodes = [
            episode
            for episode in data.episodes
            if wanted is None
            or episode.source in wanted
            or (recorded is not None and episode.source not in recorded)
        ]
        if wanted and not episodes:
            raise NoData(f"nothing was recorded as {' or '.join(wanted)}")
        data, self.parts = (
            replace(data, episodes=episodes),
            list(dict.fromkeys(each.source for each in episodes)),
        )
        print(
            f"Read {data.steps:,} recorded steps"
            + (f" of {', '.join(self.parts)}" if wanted else "")
        )
        if data.action_values:  # The learner picks among them by number.
            choices = Choices(data.action_values)
            episodes = [replace(each, actions=choices.nearest(each.actions)) for each in episodes]
            data = replace(data, episodes=episodes, action_space=choices.space, action_values=())
        if not (self._task and self._features):
            return data
        with closing(self._task.make_training_env()) as env:
            return with_features(data, self._features, env.context.batch_size)


def _features_for(run: LearnerRun, algorithm: Algorithm, task: Task) -> Features | None:
    """Return the task's features that the learner asks for, if any."""
    if run.start:
        own = Features.of_conditions(run.start.stored.get("conditions") or {})
        if run.task_features and task.features and (run.task_features == "none") == bool(own):
            raise UserError(
                f"{STARTS_FROM}: task_features is {run.task_features}, but the policy has "
                f"{'some' if own else 'none'}. Its inputs come along, so set that to null."
            )
        return own
    listed = run.settings.get("observations") if algorithm.observation_keys else None
    if not (run.task_features or set(listed or ()) & {*OWN, *SHARED}):
        return None
    if (offered := task.features) is None:
        print("This task has no features, so the learner gets only observations.")
        return None
    return offered.chosen(run.task_features, listed)


def _announce(algorithm: Algorithm, networks: Any) -> None:
    weight = None if networks is None else next(networks.parameters(), None)
    if weight is not None:
        from rlyard.system.devices import describe_device

        print(f"Training {algorithm.title} on {describe_device(weight.device)}")


def _settings_for_task(run: LearnerRun, algorithm: Algorithm, job: TrainingJob) -> dict[str, Any]:
    """Return the settings, without the optional observations that this task's data lacks."""
    settings = dict(run.settings)
    for key in algorithm.observation_keys:
        if listed := settings.get(key):
            has_data = "data" in algorithm.needs and job.has_data
            source = job.data if has_data else job.validation_env.context
            unused = {*OWN, *SHARED} - set(source.observation_names)
            listed = [name for name in listed if name not in unused]
            lacking = set(listed) - set(source.observation_names)
            if lacking and key in run.borrowed_lists:
                settings[key] = None
            else:
                dropped = lacking & set(run.optional_observations)
                settings[key] = [name for name in listed if name not in dropped] or None
    return settings
