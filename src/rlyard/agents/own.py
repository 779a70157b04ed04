"""An algorithm of the user's own: what it is given, and how its result is stored."""

from __future__ import annotations

import inspect
import os
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ConfigDict
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from rlyard.data.episodes import Dataset
from rlyard.learning import job as shared
from rlyard.learning.algorithm import Algorithm
from rlyard.learning.job import NO_SIMULATOR, NoSimulator
from rlyard.learning.policy_folders import WEIGHTS, policy_folder
from rlyard.learning.trainer import Metrics, OneStepTrainer
from rlyard.learning.validation import SCORE
from rlyard.system.errors import DamagedFileError, UserError, suggestion
from rlyard.system.file_notes import note_named_files
from rlyard.system.plugins import import_factory, is_reference, local_source
from rlyard.system.seeding import stream_seed
from rlyard.system.settings import Settings
from rlyard.tasks.interface import BatchEnv, Context, Policy, Step
from rlyard.tasks.rollout import mean_score

Weights = Mapping[str, np.ndarray]
_OFFERED: dict[str, Any] = {}  # The classes that the running program has handed over, by reference.


class Learner(ABC):
    """The base class of a user's algorithm.

    The constructor takes the settings: the keys of its block in params.yaml, or the keywords of
    `rlyard.train`.
    One instance trains. New instances load the weights and act.
    If `act` keeps anything for later steps, name those attributes in the class attribute
    `remembers`, so that the policy can be served over HTTP.
    """

    conditions: dict[str, Any]  # The task, rules and reward of training. Set when it is loaded.

    @abstractmethod
    def train(self, job: Job) -> Weights:
        """Train, and return everything that acting needs as named arrays."""

    @abstractmethod
    def load(self, weights: Weights) -> None:
        """Take the arrays that `train` returned."""

    @abstractmethod
    def reset(self, context: Context) -> None:
        """Forget the last episode, and get ready for `context.batch_size` streams."""

    @abstractmethod
    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        """Return one action for each stream. `rewards` are those of the last actions."""


@dataclass
class Job:
    """One training run. It offers the train and validation splits, never the test split."""

    seed: int
    device: str  # auto, cpu or cuda.
    lower_is_better: bool
    log: Callable[[int, Mapping[str, float]], None]
    checkpoints: Path  # A folder that outlives a crash, but not a change of params, data or code.
    _load_data: Callable[[], Dataset]
    _make_env: Callable[[str, int], BatchEnv] | None
    env_steps: int = 0  # Taken so far in `make_env`'s environments, and those of `data` once used.
    _open: ExitStack = field(default_factory=ExitStack)
    # It gets the rewards of every training step, and whether each stream terminated.
    _on_rewards: Callable[[np.ndarray, np.ndarray], None] = lambda rewards, terminated: None

    @cached_property
    def data(self) -> Dataset:
        """Return the collected and imported episodes."""
        known = self._load_data().with_known_outcomes()
        # A termination is absorbing, so where its observation is missing, the last one stays.
        episodes = [
            replace(each, observations=each.padded_observations, has_last_observation=True)
            for each in known.episodes
        ]
        data = replace(known, episodes=episodes)
        self.env_steps += data.steps
        return data

    def make_env(self, copies: int = 1) -> BatchEnv:
        """Return the training split as a batch. Its copies all play the same episodes."""
        return _Counted(self._env("train", copies), self)

    def validate(self, policy: Policy) -> float:
        """Return the policy's score on the validation split."""
        return mean_score(self._validation, policy)

    @cached_property
    def _validation(self) -> BatchEnv:
        return self._env("validation", 1)

    def _env(self, split: str, copies: int) -> BatchEnv:
        if self._make_env is None:
            raise NoSimulator(NO_SIMULATOR)
        env = self._make_env(split, copies)
        self._open.callback(env.close)
        return env

    def close(self) -> None:
        self._open.close()


class _Counted:
    """An environment that adds its steps to the job's count."""

    def __init__(self, env: BatchEnv, job: Job) -> None:
        self._env, self._job, self._running = env, job, np.ones(env.context.batch_size, bool)
        self.context, self.results, self.close = env.context, env.results, env.close

    def reset(self, seed: int | None = None) -> np.ndarray:
        self._running = np.ones_like(self._running)
        # A learner may well use one seed for its own draws and for the episode.
        return self._env.reset(None if seed is None else stream_seed(seed, "environment"))

    def step(self, actions: np.ndarray) -> Step:
        step = self._env.step(actions)
        self._job.env_steps += int(np.count_nonzero(self._running))
        self._job._on_rewards(step.rewards[self._running], step.terminated[self._running])
        self._running = ~(step.terminated | step.truncated)
        return step


def offer_class(learner: type[Learner] | str) -> str:
    """Let `new_learner` use a class that the running program names. Return its `module:Class`."""
    if isinstance(learner, str):
        reference, kind = learner, import_factory(learner)
    else:
        reference, kind = f"{learner.__module__}:{learner.__name__}", learner
        reference = reference if is_reference(reference) else "__main__:Learner"
    _OFFERED[reference] = kind
    return reference


def imported_class(reference: str) -> type[Learner] | None:
    """Return the learner that a `module:Class` names, if the running program already has it."""
    module, _, name = reference.partition(":")
    found = getattr(sys.modules.get(module), name, None)
    return found if inspect.isclass(found) and issubclass(found, Learner) else None


def _class_named(reference: str) -> Any:
    """Return a learner's class. A policy's folder can't make this import any but local code."""
    module, _, name = reference.partition(":")
    if reference in _OFFERED:
        return _OFFERED[reference]
    if module == "__main__":
        if defined := imported_class(reference):
            return defined
        raise UserError(
            f"The class {name} was defined in a notebook or script, and is not defined here. Put "
            f"it in a module, and call rlyard.load_policy(folder, learner={name}).save(folder). "
            "In a workspace, that module belongs in controllers/."
        )
    if not (is_reference(reference) and local_source(reference)):
        raise UserError(
            f"{reference} must be a module:Class whose module is in controllers/. In Python, "
            "rlyard.load_policy also takes the class as `learner`."
        )
    return import_factory(reference)


def new_learner(reference: str, settings: Mapping[str, Any]) -> Learner:
    """Check a `module:Class` and its settings, and return a new instance."""
    kind = _class_named(reference)
    if not (inspect.isclass(kind) and issubclass(kind, Learner)):
        raise UserError(f"{reference} must be a subclass of rlyard.agents.own.Learner.")
    if lacking := sorted(kind.__abstractmethods__):
        raise UserError(f"{reference} has no method {lacking[0]}.")
    signature = inspect.signature(kind)
    try:
        signature.bind(**settings)
    except TypeError as error:
        unknown = [key for key in settings if key not in signature.parameters]
        hint = f" {suggestion(unknown[0], signature.parameters)}" if unknown else ""
        raise UserError(f"{reference}: {error}.{hint}") from None
    note_named_files(settings)
    return kind(**settings)


def save_policy(
    path: str | os.PathLike[str],
    reference: str,
    settings: Mapping[str, Any],
    weights: Weights,
    conditions: dict[str, Any],
) -> None:
    """Write a learner's weights to a policy's folder, which names its class and holds no code."""
    if not isinstance(weights, Mapping):
        raise UserError(f"{reference}: train must return a dict of arrays, not {type(weights)}.")
    arrays = {str(name): np.array(value, order="C") for name, value in weights.items()}
    for name, array in arrays.items():
        if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
            raise UserError(f"{reference}: train returned a {name} that is not all finite numbers.")
    config = {"learner": reference, "settings": dict(settings), "conditions": conditions}
    with policy_folder(path, "own", config) as folder:
        (folder / WEIGHTS).write_bytes(save(arrays))


def load(folder: Path, config: dict[str, Any], device: str) -> Learner:
    """Return a new learner that has loaded the weights in a policy's folder."""
    learner = new_learner(config["learner"], config["settings"])
    learner.load(read_weights(folder))
    learner.conditions = config["conditions"]
    return learner


def read_weights(folder: Path) -> Weights:
    try:
        return load_file(folder / WEIGHTS)
    except (OSError, SafetensorError) as error:
        raise DamagedFileError(folder / WEIGHTS, error) from None


class OwnConfig(Settings):
    """A user's settings. Every key goes to the class's constructor."""

    model_config = ConfigDict(extra="allow")


class OwnAlgorithm(Algorithm):
    """Adapts a user's `Learner`, named as `module:Class`, to the algorithm contract."""

    name, title, Config = "own", "Your own", OwnConfig
    # A learner may use the data. One that asks for a missing simulator is skipped at that point.
    needs = frozenset({"data"})
    can_do_without_data = True
    checks = "rlyard.agents.own_diagnosis:CHECKS"
    headlines = ("",)
    curve_unit = "step"

    def __init__(self, reference: str = "") -> None:
        self.reference = reference

    def settings_for_steps(
        self, config: OwnConfig, steps: int, streams: int
    ) -> dict[str, Any] | None:
        """Give the steps to a learner whose constructor has a parameter named `steps`."""
        try:
            kind = _class_named(self.reference)
        except UserError:  # `new_learner` reports this, before any training.
            return None
        takes_steps = inspect.isclass(kind) and "steps" in inspect.signature(kind).parameters
        return {"steps": steps} if takes_steps else None

    def trainer(self, config: OwnConfig, job: shared.TrainingJob) -> _OwnTrainer:
        return _OwnTrainer(self.reference, dict(config.model_extra or {}), job)

    def load(self, folder: Path, stored: dict[str, Any], device: str) -> Learner:
        return load(folder, stored, device)


class _OwnTrainer(OneStepTrainer):
    """Trains a `Learner`, in one call."""

    def __init__(self, reference: str, settings: dict[str, Any], job: shared.TrainingJob) -> None:
        super().__init__()
        self._reference, self._settings, task = reference, settings, job.task
        self._shared_log, self._started = job.log, time.process_time()
        job.checkpoints.mkdir(parents=True, exist_ok=True)
        self._may_have_resumed = any(job.checkpoints.iterdir())
        self._job = Job(
            job.seed,
            job.device,
            bool(task and task.lower_is_better),
            self._log,
            job.checkpoints,
            job.load_data,
            task.make_env if task else None,
            _on_rewards=self.progress.note_rewards,
        )

    def _log(self, step: int, metrics: Mapping[str, float]) -> None:
        self._shared_log(step, dict(metrics))
        if metrics.get(SCORE) is not None:
            spent = self._job.env_steps, round(time.process_time() - self._started, 2)
            self.progress.validations.append((SCORE, *spent, float(metrics[SCORE])))

    def make_policy(self) -> tuple[_OwnPolicy, Metrics]:
        weights = new_learner(self._reference, self._settings).train(self._job)
        self.env_steps = self._job.env_steps
        return _OwnPolicy(self._reference, self._settings, weights), {}

    def measure(self, job: shared.TrainingJob) -> dict[str, float]:
        """Return the rewards that it has met, unless it may have met others too."""
        has_met_others = self._may_have_resumed or "data" in vars(self._job)
        return {} if has_met_others else super().measure(job)

    def close(self) -> None:
        self._job.close()


@dataclass
class _OwnPolicy:
    reference: str
    settings: dict[str, Any]
    weights: Weights
    conditions: dict[str, Any] = field(default_factory=dict)

    def reset(self, context: Context) -> None:
        self._learner = new_learner(self.reference, self.settings)
        self._learner.load(self.weights)
        self._learner.conditions = self.conditions
        self._learner.reset(context)

    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        return self._learner.act(observations, rewards)

    def save(self, path: str | os.PathLike[str]) -> None:
        save_policy(path, self.reference, self.settings, self.weights, self.conditions)
