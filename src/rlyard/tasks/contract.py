"""The task contract. A kind of task is a folder whose `__init__.py` sets `KIND` to a `TaskKind`."""

from __future__ import annotations

import inspect
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

from rlyard.system.files import atomic_folder, read_versioned, write_json
from rlyard.system.settings import Settings
from rlyard.tasks.features.definition import Features
from rlyard.tasks.filming import Scene
from rlyard.tasks.interface import BatchEnv, BulkEnv, Context, Quantity, RestartableEnv

FORMAT_VERSION = 2
SPLITS = ("train", "validation", "test")
Sizes = dict[str, dict[str, int]]  # By split: counts to show, such as {"episodes": 30}.


def write_task(folder: Path, name: str, **description: Any) -> None:
    with atomic_folder(folder, marker="task.json") as draft:
        stamp = {"format_version": FORMAT_VERSION, "task": name}
        write_json(draft / "task.json", stamp | description)


def read_task(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / "task.json", FORMAT_VERSION)


class Task(ABC):
    """A prepared task provides the environments of its three splits."""

    lower_is_better: ClassVar[bool]
    is_estimated: ClassVar[bool] = False  # True if its environments are learned from logs.
    has_training_batch: ClassVar[bool] = False  # True if it has `make_training_batch`.

    @classmethod
    @abstractmethod
    def load(cls, folder: Path) -> Self:
        """Open what `TaskKind.prepare` wrote."""

    @property
    @abstractmethod
    def conditions(self) -> dict[str, Any]:
        """Return the task's settings that are stored with the data and policies made on it."""

    @abstractmethod
    def make_env(self, split: str, copies: int = 1) -> BatchEnv:
        """Return an environment for `split`. Its copies are consecutive, and share episodes."""

    def make_training_env(self) -> BatchEnv:
        """Return the environment for online learning and for recording data."""
        return self.make_env("train")

    def make_training_batch(self, streams: int) -> RestartableEnv:
        """Return an environment with this many independent training episodes, side by side."""
        raise NotImplementedError

    @property
    def is_batched(self) -> bool:
        """Return whether the streams of `make_bulk_env` step as whole arrays, and so are cheap."""
        return False

    @property
    def has_bulk_env(self) -> bool:
        """Return whether the task has `make_bulk_env`."""
        return self.is_batched

    def make_bulk_env(self, streams: int) -> BulkEnv:
        """Return a training environment with about this many streams, which restart in bulk."""
        raise NotImplementedError

    def make_scoring_env(self, split: str) -> BatchEnv:
        """Return the environment in which `evaluate` plays a split."""
        return self.make_env(split)

    @property
    def features(self) -> Features | None:
        """Return the features that a learner may get beside the observations, if there are any."""
        return None

    @property
    def action_repeat(self) -> int:
        """Return how many steps the environment takes for each action of a policy."""
        return 1

    def make_preview_env(self, copies: int = 1) -> BatchEnv:
        """Return a cheaper validation environment, for a quick look during training."""
        return self.make_env("validation", copies)

    @property
    def has_renderer(self) -> bool:
        """Return False if this task draws nothing, although its kind `can_be_filmed`."""
        return True

    def make_scene(self, split: str) -> Scene:
        """Return one stream of a split, which draws itself. The kind must set `can_be_filmed`."""
        raise NotImplementedError

    @property
    def is_fast(self) -> bool:
        """Return whether copies of the training split are cheap, with episodes of equal length."""
        return False


class TaskKind:
    """A subclass declares a kind of task. Every command imports it, so it must import quickly.

    Parts that are named as `module:name` are imported only by the stages that use them.
    An edit within the subfolder report/ retrains nothing.
    """

    name: str  # The name of the task, and of its block in params.yaml.
    # Another kind's name, if this one has that kind's task and block under certain settings.
    variant_of: str | None = None
    Config: type[Settings] | None = None  # That block's schema. Every key needs a default.
    task: str  # Its `Task` class.
    scorer = "rlyard.tasks.scorer:Scorer"
    report = "rlyard.tasks.reporting:TaskReport"
    # These name functions of (task, split, on_progress). The oracle returns actions and their
    # score. The lower bound returns a score that no controller can beat, or None.
    oracle: str | None = None
    lower_bound: str | None = None
    attack: str | None = None  # Its `Attack` class, if `train_red` can attack its controllers.

    # An algorithm is skipped unless its `needs` are among these. `collect` always provides "data".
    provides: frozenset[str] = frozenset({"simulator"})
    # The untrained baselines that appear on the leaderboard.
    baselines: tuple[str, ...] = ("random",)
    uses: tuple[str, ...] = ()  # The other folders of tasks/ and readers/ that its code imports.
    # Slow modules that all of its stages import. `rlyard run` imports them once for all.
    slow_imports: tuple[str, ...] = ()
    side_environments: tuple[str, ...] = ()  # The folders of envs/ that its results depend on.
    # The observations that the task's defaults use. A learner skips any that a data set lacks.
    main_observations: tuple[str, ...] = ()
    # Keys of its block that only `Scorer.conclude` and the report get, and that retrain nothing.
    scoring_keys: tuple[str, ...] = ()
    # For a game that is learned by self-play: its two sides, and a `module:name` of its scripted
    # players by side. Its settings for self-play are under `self_play` in its defaults.yaml.
    sides: tuple[str, ...] = ()
    scripted_players = ""
    can_be_filmed = False  # True if its task has `make_scene`.
    # For a game: a `module:function` of (settings, players by side, seed) that yields a match's
    # `Moment`s, with the first side's rewards. A player that is None plays at random.
    match_film = ""
    # Measures that every row of the stored leaderboard has. They are null on other kinds of task.
    stored_measures: tuple[str, ...] = ()
    is_estimated = False  # True if its simulator is one that `fit_to_logs` learns.
    # The streams of its training environment. None means that its data decides.
    streams: int | None = None
    precedence = 0  # If several kinds claim a task's name, the highest precedence wins.

    @property
    def block(self) -> str:
        """Return the key of this kind's block in params.yaml."""
        return self.variant_of or self.name

    def claims(self, task: str, config: Any, has_logs: bool) -> bool:
        """Return whether this entry of `tasks` is of this kind."""
        return task == self.name

    def lists(self, task: str, config: Any) -> bool:
        """Return whether this kind's block defines a task of this name. It overrides `claims`."""
        return False

    def recognises(self, stored: Mapping[str, Any]) -> bool:
        """Return whether this kind wrote that task.json."""
        return stored.get("task") == self.name

    def defaults(self, name: str) -> dict[str, Any]:
        """Return the task's settings for an algorithm, or for `collect`, from its defaults.yaml."""
        return dict(self._defaults.get(name, {}))

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        from ruamel.yaml import YAML  # Here, since side environments lack it.

        file = Path(inspect.getfile(type(self))).with_name("defaults.yaml")
        return YAML(typ="safe").load(file) if file.exists() else {}

    def check(self, task: str, config: Any) -> None:
        """Quickly reject settings that can't work. The message starts with the offending key."""

    def action_repeat(self, task: str, config: Any) -> int:
        """Return the `action_repeat` that the task will have once it is prepared."""
        return 1

    def input_files(self, task: str, config: Any) -> Iterable[tuple[str, Path]]:
        """Return the user's files that `prepare` reads, each with the key that names it."""
        return ()

    def prepare(self, task: str, config: Any, folder: Path) -> Sizes:
        """Fetch and check the task's data, and write all that `Task.load` needs to `folder`."""
        write_task(folder, task, config=config.model_dump(mode="json") if config else {})
        return {}

    def fit_to_logs(self, logs: Any, settings: Any, folder: Path) -> None:
        """Update the prepared task from its logs, once they are imported as a `Dataset`."""

    def preview_context(self, task: str, config: Any) -> Context | None:
        """Return the task's context if it is quick to find, so learners can be checked early."""
        return None

    def open_environment(self, name: str) -> BatchEnv | None:
        """Return the environment that `rlyard data import --env NAME` means, if of this kind."""
        return None

    def quantity(self, name: str, conditions: Mapping[str, Any]) -> Quantity:
        """Return an observation's unit and range, for a policy made under `conditions`."""
        return Quantity()

    @property
    def task_class(self) -> type[Task]:
        return pkgutil.resolve_name(self.task)
