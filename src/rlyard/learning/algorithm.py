"""The algorithm contract. A folder of agents/ lists its `ALGORITHMS` in its `__init__.py`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

from rlyard.system.settings import Settings

if TYPE_CHECKING:
    from rlyard.learning.job import TrainingJob
    from rlyard.learning.policy_step import PolicyStep
    from rlyard.learning.trainer import Trainer
    from rlyard.tasks.contract import TaskKind
    from rlyard.tasks.interface import Context, Policy


class Algorithm:
    """An algorithm's declaration. Every command imports it, so heavy imports go in its methods."""

    name: str  # Its name in params.yaml, and in the config.json of its policies.
    title: str  # Its name in the report.
    Config: type[Settings] = Settings
    # The pipeline's defaults on every task, where they differ from those of `Config`.
    defaults: Mapping[str, Any] = MappingProxyType({})
    # What a task must provide, or the algorithm is skipped. "data" is what `collect` records.
    # The others are in each `TaskKind.provides`, such as "simulator", "batteries" and "team".
    needs: frozenset[str] = frozenset()
    can_do_without_data = False  # True if it has "data" in `needs`, but `learns_from` may be none.
    # What its code imports beyond its own folder and the shared ones: folders of the library such
    # as "tasks/district", or single files. An edit to any of them retrains it.
    uses: tuple[str, ...] = ()
    # What `rlyard tune` searches by default, as `key=low..high`.
    search_space: tuple[str, ...] = ()
    observation_keys: tuple[str, ...] = ()  # The settings that list observations by name.

    # The algorithms whose policies it can fine-tune. Its trainer then needs `start_from`.
    starts_from: tuple[str, ...] = ()

    # The name of its stage in dvc.yaml and block in params.yaml. None: `train.learners` trains it.
    stage: str | None = None
    # `with_variants` sets these two: its versions for other tasks, and in each of those, its name.
    variants: tuple[Algorithm, ...] = ()
    variant_of: str | None = None
    seeded = True  # False: that stage runs once, and not for each of `seeds`.
    usual_seconds = 90  # Its training time at the default size. Longer stages start first.
    is_rule = False  # The report counts a rule among the untrained controllers.
    needed_observations: frozenset[str] = frozenset()  # Those that its policy must see.

    headlines: tuple[str, ...] = ("score", "loss")  # Suffixes of the metrics that are printed.
    curve_unit = "updates"  # The learning curve's x axis.
    curve_note = ""  # A caveat for the report's learning curve.
    # The `module:name` of its tuple of checks, which say what went wrong in a run. They belong in
    # its folder's diagnosis.py, since an edit to a file of that name retrains nothing.
    checks = ""

    def with_variants(self, *variants: Algorithm) -> Self:
        """Give this algorithm its versions for other kinds of task, and return it."""
        self.variants = variants
        for variant in variants:
            variant.variant_of = self.name
        return self

    def for_task(self, kind: TaskKind) -> Algorithm:
        """Return the first of itself and its variants whose needs the task meets, or else itself.

        A variant takes over its stage, its row in the report, and those keys of its block in
        params.yaml that the variant's `Config` has.
        """
        provided = kind.provides | {"data"}
        return next((each for each in (self, *self.variants) if each.needs <= provided), self)

    def defaults_given(self, values: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return `defaults`, which may depend on the settings from the task and params.yaml."""
        return self.defaults

    def check(self, config: Any) -> None:
        """Raise a ValueError for settings that `Config` allows, but the pipeline can't use."""

    def settings_for_steps(self, config: Any, steps: int, streams: int) -> dict[str, Any] | None:
        """Return the settings with which training takes `steps` environment steps in all.

        One copy of the task has `streams` streams. None means that it takes no such steps.
        """
        return {"steps": steps} if "steps" in self.Config.model_fields else None

    def settings_of_start(self, stored: Mapping[str, Any], config: Any) -> dict[str, Any]:
        """Return the settings, such as sizes, that the policy with this config.json decides.

        Raise a `UserError` if training with `config` can't start from it.
        """
        return {}

    def settings_for_fine_tuning(self, config: Any) -> dict[str, Any]:
        """Return the changes that suit a trained policy. A value that the user has set stays."""
        return {}

    def trains_nothing(self, values: Mapping[str, Any], has_data: bool) -> bool:
        """Return whether these values ask for no training, which is legal only with a start."""
        keys = ["updates", "iterations"]
        keys += [] if has_data and self.can_do_without_data else ["steps"]
        has_length = self.Config.model_fields.keys() & keys
        return any(values.get(key) == 0 and values[key] is not False for key in has_length)

    def check_spaces(self, context: Context) -> None:
        """Raise `UnsupportedSpaceError` if the task's spaces don't suit. Import nothing heavy."""

    def trainer(self, config: Any, job: TrainingJob) -> Trainer:
        """Return a trainer for one run. Raise `UnsupportedSpaceError` to skip this task."""
        raise NotImplementedError

    def load(self, folder: Path, stored: dict[str, Any], device: str) -> Policy:
        """Open a policy's folder. `stored` is its config.json."""
        raise NotImplementedError

    def export(self, policy: Any) -> PolicyStep | None:
        """Return one step of a loaded policy for ONNX, or None if it can't be exported."""
        return None


class Rule(Algorithm):
    """A controller with nothing to train and nothing to store."""

    is_rule = True
    can_be_champion = True  # False for a rule that is only a yardstick, and must never be served.

    def policy_class(self) -> type[Policy]:
        raise NotImplementedError
