"""A Gymnasium environment as the pipeline sees it. Its splits are episodes with different seeds."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import gymnasium
from gymnasium.utils.passive_env_checker import check_action_space, check_observation_space
from gymnasium.vector import VectorEnv
from gymnasium.wrappers import TimeLimit

from rlyard.system.errors import UnsupportedSpaceError, UserError
from rlyard.system.file_notes import note_named_files
from rlyard.system.plugins import source_hash
from rlyard.tasks.camera import renderer_of
from rlyard.tasks.contract import SPLITS, Sizes, Task, read_task, write_task
from rlyard.tasks.environment_errors import explaining_errors
from rlyard.tasks.episode_counts import Count, caveat, count_episodes
from rlyard.tasks.filming import Scene
from rlyard.tasks.gymnasium import checking
from rlyard.tasks.gymnasium.config import Environment, GymnasiumConfig
from rlyard.tasks.gymnasium.env import SIZE, GymBatch, env_maker, takes_size
from rlyard.tasks.gymnasium.filming import scene_of
from rlyard.tasks.gymnasium.masks import MASK
from rlyard.tasks.gymnasium.normalisers import observation_normalisers
from rlyard.tasks.gymnasium.probing import GymProbe
from rlyard.tasks.gymnasium.rendering import mujoco_rendering
from rlyard.tasks.gymnasium.vector.adapting import first_plain_env, holds_plain_envs
from rlyard.tasks.gymnasium.vector.batch import EndlessVectors, FirstEpisodes
from rlyard.tasks.gymnasium.vector.checking import later_episodes_repeat
from rlyard.tasks.gymnasium.vector.single import OneSlot
from rlyard.tasks.gymnasium.vector.slots import Slots
from rlyard.tasks.gymnasium.wrappers import ActionRepeat, FlatSpaces, wrapper_named
from rlyard.tasks.interface import FIRST_SEEDS
from rlyard.tasks.repeatability import SeedCheck

log = logging.getLogger(__name__)

_PREVIEW_EPISODES = 5
_FINDINGS = ("has_normaliser", "keeps_state", "caveat", "vector")  # From `prepare`'s checks.
_ARRAYS, _PLAIN_ENVS = "arrays", "plain environments"
_TRIAL_STREAMS = 4
_OWN_DATA = " With split_kwargs, each split can have data of its own."


@dataclass(frozen=True)
class GymnasiumTask(Task):
    name: str
    config: GymnasiumConfig
    has_mask: bool = False
    has_normaliser: bool = False  # True if a NormalizeObservation is switched off.
    keeps_state: bool = False  # True if play leaves state behind that a reset doesn't clear.
    caveat: str = ""  # What a reader of the test score must know of its episodes.
    vector: str = ""  # What its slots are, if it is a `VectorEnv`: `_ARRAYS` or `_PLAIN_ENVS`.
    factory: Callable[..., Any] | None = None  # Makes an environment that has no importable name.
    seedable_setting: str = ""  # How the user declares it unseedable, if not in params.yaml.
    lower_is_better: ClassVar[bool] = False
    has_training_batch: ClassVar[bool] = True

    @classmethod
    def load(cls, folder: Path) -> GymnasiumTask:
        stored = read_task(folder)
        config = GymnasiumConfig.parse(stored["config"], str(folder))
        found = {key: stored[key] for key in _FINDINGS if key in stored}
        return cls(stored["task"], config, stored.get(MASK, False), **found)

    @property
    def environment(self) -> str:
        return self._options.id

    @property
    def _options(self) -> Environment:
        return self.config.environment(self.name)

    @property
    def conditions(self) -> dict[str, Any]:
        options = self._options.model_dump(mode="json", exclude_defaults=True, exclude={"id"})
        mask = {MASK: True} if self.has_mask else {}
        raw = {"raw_observations": True} if self.has_normaliser else {}
        return {"task": self.name, "environment": self.environment} | options | mask | raw

    @property
    def action_repeat(self) -> int:
        return self._options.action_repeat

    def with_kwargs(self, more: dict[str, Any]) -> GymnasiumTask:
        """Return the task with more arguments for its environment."""
        entry = self._options.model_copy(update={"kwargs": self._options.kwargs | more})
        own = self.config.model_copy(update={"environments": {self.name: entry}})
        return replace(self, config=own)

    @property
    def _maker(self) -> Callable[..., Any]:
        return self.factory or env_maker(self.environment)

    def make_own(self, split: str, slots: int = 1) -> Any:
        """Return what the user's factory makes, with this many slots if it takes a size."""
        make, arguments = self._maker, self._options.kwargs_for(split)
        if takes_size(make, arguments):
            env = _called(self.environment, make, **arguments | {SIZE: slots})
            if isinstance(env, VectorEnv):
                return env
            env.close()  # That argument means something else to it.
        return _called(self.environment, make, **self._options.kwargs_for(split))

    def make_copy(self, split: str) -> FlatSpaces | ActionRepeat:
        """Return one new copy of a split's environment, within all its wrappers."""
        options, env = self._options, self.make_own(split)
        if isinstance(env, VectorEnv):
            env = OneSlot(Slots(env, self.environment))
        _check_kind(self.environment, env)
        has_limit = env.spec and env.spec.max_episode_steps
        if not (env.slots.has_time_limit if isinstance(env, OneSlot) else has_limit):
            env = TimeLimit(env, self.config.time_limit)
        for name, arguments in options.each_wrapper():
            env = _called(name, partial(wrapper_named(name), env), **arguments)
        try:
            flat = FlatSpaces(env)
        except UnsupportedSpaceError as error:
            raise UnsupportedSpaceError(f"{self.name}: {error}") from None
        return ActionRepeat(flat, options.action_repeat) if options.action_repeat > 1 else flat

    def _batch(self, split: str, count: int, copies: int = 1, scores: bool = False) -> GymBatch:
        """Return a batch.

        With `scores`, each episode gets a new copy that no earlier one affects.
        """
        return GymBatch(
            *(partial(self.make_copy, split), count, copies),
            first_seed=FIRST_SEEDS[split],
            name=self.environment,
            may_use_workers=self.config.workers,
            renews=scores or self.keeps_state,
            has_mask=self.has_mask,
            repeats=self._options.seedable,
        )

    @property
    def has_bulk_env(self) -> bool:
        """Return whether it is a `VectorEnv` that needs nothing done to each episode alone."""
        is_altered = self._options.wrappers or self.action_repeat > 1 or self.keeps_state
        return bool(self.vector) and not is_altered

    @property
    def is_batched(self) -> bool:
        return self.has_bulk_env and self.vector == _ARRAYS

    @property
    def _has_fixed_size(self) -> bool:
        return not takes_size(self._maker, self._options.kwargs)

    def _slots(self, split: str, count: int, may_use_processes: bool = False) -> Slots:
        return Slots(self.make_own(split, count), self.environment, may_use_processes)

    def make_bulk_env(self, streams: int) -> EndlessVectors:
        size = self._options.kwargs_for("train").get(SIZE, streams)
        make = partial(self._slots, "train", size, self.config.workers)
        return EndlessVectors(make, streams, self.config.time_limit, self.has_mask)

    def _first_episodes(self, split: str, count: int) -> FirstEpisodes:
        return FirstEpisodes(
            make=partial(self._slots, split, count),
            episodes=count,
            first_seed=FIRST_SEEDS[split],
            is_fixed=self._has_fixed_size,
            time_limit=self.config.time_limit,
            has_mask=self.has_mask,
        )

    def make_env(self, split: str, copies: int = 1) -> GymBatch | FirstEpisodes:
        count = getattr(self.config.episodes, split)
        if self.has_bulk_env and split == "validation" and copies == 1:
            return self._first_episodes(split, count)  # It is played often, so it must be quick.
        return self._batch(split, count, copies, scores=split != "train")

    def make_scoring_env(self, split: str) -> GymBatch | FirstEpisodes:
        """Return a batch in which no episode's luck depends on how another one is played."""
        count = getattr(self.config.episodes, split)
        if self.has_bulk_env and self.vector == _PLAIN_ENVS and self._has_fixed_size:
            return self._first_episodes(split, count)  # The same episodes, with fewer copies.
        return self._batch(split, count, scores=True)

    def make_training_env(self) -> GymBatch:
        return self._batch("train", 1)

    def make_training_batch(self, streams: int) -> GymBatch:
        return self._batch("train", streams)

    @property
    def has_renderer(self) -> bool:
        with closing(self.make_copy("test")) as env:
            return renderer_of(env) is not None

    def make_scene(self, split: str) -> Scene:
        def make(**arguments: Any) -> Any:
            return self.with_kwargs(arguments).make_copy(split)

        options = {"first_seed": FIRST_SEEDS[split], "has_mask": self.has_mask}
        return scene_of(make, self.environment, self.action_repeat, **options)

    def open_probe(self, split: str) -> GymProbe:
        """Return a new copy of a split's environment, for `prepare` to check."""
        return GymProbe(partial(self.make_copy, split), self.environment)

    def make_preview_env(self, copies: int = 1) -> GymBatch:
        """Return a batch of the first episodes of validation."""
        count = min(self.config.episodes.validation, _PREVIEW_EPISODES)
        return self._batch("validation", count, copies, scores=True)


def _called(name: str, make: Callable[..., Any], /, **arguments: Any) -> Any:
    note_named_files(arguments)  # MuJoCo, for example, reads its model in compiled code.
    try:
        with explaining_errors(name), mujoco_rendering():
            return make(**arguments)
    except TypeError as error:
        if "argument" not in str(error):
            raise
        raise UserError(f"{name} doesn't take the arguments {arguments}: {error}") from None


def _check_kind(name: str, env: Any) -> None:
    if hasattr(env, "possible_agents") and not isinstance(env, gymnasium.Env):
        raise UserError(
            f"{name} has several agents. Train it as a team: take it out of tasks, list a NAME in "
            f"train_marl.tasks, and set train_marl.NAME.environment to {name}."
        )
    if not isinstance(env, gymnasium.Env):
        raise UserError(f"{name} must give one gymnasium.Env or VectorEnv, not {type(env)}.")
    try:
        with warnings.catch_warnings(action="ignore"):  # Their advice is on matters of style.
            check_observation_space(env.observation_space)
            check_action_space(env.action_space)
    except (AssertionError, AttributeError, TypeError) as error:
        raise UserError(f"{name} must have Gymnasium's spaces: {error}.") from None


def _try_splits(task: GymnasiumTask, is_brief: bool) -> tuple[bool, bool]:
    """Play each split at random. Return whether the environment has a mask, and a normaliser."""
    counts = dict.fromkeys(SPLITS, 1) if is_brief else dict(task.config.episodes)
    with closing(task.open_probe("train")) as trained:
        checking.try_episodes(trained, range(counts["train"]))
    for split in ("validation", "test"):
        with closing(task.open_probe(split)) as probe:
            checking.check_same_spaces(trained.env, probe.env, split)
            first, count = FIRST_SEEDS[split], counts[split]
            checking.try_episodes(probe, range(first, first + count))
            trained.has_mask |= probe.has_mask
    if not is_brief:
        checking.say_what_is_adapted(trained, task.name)
    return trained.has_mask, bool(observation_normalisers(trained.env))


def _seedable_setting(task: GymnasiumTask) -> str:
    key, entry = f"gymnasium.environments.{task.name}", task.config.environments.get(task.name)
    setting = f"{key}.seedable to false"
    if not isinstance(entry, Environment):
        setting = f'{key} to {{id: "{task.environment}", seedable: false}}'
    return task.seedable_setting or setting


def _check_seeding(task: GymnasiumTask, options: Environment) -> bool:
    """Refuse episodes that don't follow their seed. Return whether play leaves state behind."""
    setting = _seedable_setting(task)
    splits = [split for split in SPLITS if split == "train" or getattr(options.split_kwargs, split)]
    keeps_state = False
    for split in splits:
        check = SeedCheck(partial(task.open_probe, split), task.environment, setting)
        keeps_state |= check.keeps_state(FIRST_SEEDS[split])
    if keeps_state:
        checking.check_that_wrappers_keep_no_state(partial(task.open_probe, "train"))
        log.warning("%s keeps state across resets, so each episode gets a new copy.", task.name)
    return keeps_state


def _kind_of_slots(task: GymnasiumTask) -> str:
    """Return the task's `vector`, and check the wrappers of any plain environments within it."""
    with closing(task.open_probe("train")) as probe:
        base = probe.env.unwrapped
    if not isinstance(base, OneSlot):
        return ""
    if not holds_plain_envs(base.slots.env):
        return _ARRAYS

    def make_plain() -> FlatSpaces:
        return FlatSpaces(first_plain_env(task.make_own("train")))

    checking.check_wrappers(partial(GymProbe, make_plain, task.environment))
    return _PLAIN_ENVS


def _check_whole_vector(task: GymnasiumTask, options: Environment) -> None:
    if not task.has_bulk_env:
        log.warning(
            "%s is played one sub-environment at a time, which is slow, since it has wrappers or "
            "an action_repeat in its settings, or keeps state across resets.",
            task.name,
        )
    elif (
        not later_episodes_repeat(partial(task.make_bulk_env, _TRIAL_STREAMS)) and options.seedable
    ):
        check = SeedCheck(
            partial(task.open_probe, "train"), task.environment, _seedable_setting(task)
        )
        raise check.refusal(
            "Two copies play different episodes after the first. Draw from generators that reset "
            "seeds, and keep them when a reset has no seed"
        )


def checked(task: GymnasiumTask, is_brief: bool = False) -> GymnasiumTask:
    """Reject an environment that can't be played correctly, or return the task with the findings.

    With `is_brief`, one episode of each split is tried, and no adaptation is reported.
    """
    options = task.config.environment(task.name)
    task.make_training_batch(2).close()  # This refuses a factory that gives one shared object.
    checking.check_wrappers(partial(task.open_probe, "train"))
    has_mask, has_normaliser = _try_splits(task, is_brief)
    keeps_state = options.seedable and _check_seeding(task, options)
    task = replace(task, has_mask=has_mask, has_normaliser=has_normaliser, keeps_state=keeps_state)
    task = replace(task, vector=_kind_of_slots(task))
    if task.vector and not is_brief:
        _check_whole_vector(task, options)
    return task


def count_and_warn(task: GymnasiumTask) -> tuple[dict[str, Count], str]:
    """Count each split's distinct episodes. Return the counts, and any caveat on the test split."""
    is_seedable = task.config.environment(task.name).seedable
    renews = task.keeps_state or not is_seedable
    counts = count_episodes(task.open_probe, dict(task.config.episodes), renews)
    if note := caveat(counts, is_seedable):
        is_seen = counts["test"].seen_in_training or counts["test"].seen_in_validation
        log.warning("%s: %s%s", task.name, note, _OWN_DATA if is_seen else "")
    return counts, note


def prepare(name: str, config: GymnasiumConfig, folder: Path) -> Sizes:
    """Check the environment, and write the task to `folder`. Return the splits' sizes."""
    own = {key: value for key, value in config.environments.items() if key == name}
    task = checked(GymnasiumTask(name, config.model_copy(update={"environments": own})))
    counts, note = count_and_warn(task)
    wrappers = [source_hash(wrapper) for wrapper, _ in config.environment(name).each_wrapper()]
    stored: dict[str, Any] = {
        "environment": task.environment,
        "code": source_hash(task.environment),
        "wrappers_code": wrappers,
        MASK: task.has_mask,
        "has_normaliser": task.has_normaliser,
        "keeps_state": task.keeps_state,
        "caveat": note,
        "episodes": {split: count._asdict() for split, count in counts.items()},
    }
    stored |= {"vector": task.vector} if task.vector else {}
    write_task(folder, name, config=task.config.model_dump(mode="json"), **stored)
    sizes: Sizes = {split: {"episodes": count.distinct} for split, count in counts.items()}
    for split in ("validation", "test"):
        if counts[split].seen_in_training:
            sizes[split]["seen in training"] = counts[split].seen_in_training
    return sizes
