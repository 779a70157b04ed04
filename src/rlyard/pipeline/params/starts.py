"""The policies that learners start from: finding, checking and copying them.

A stage's settings hold only the hash of its source. `configure` copies the source to a folder of
that name among its own outputs, so DVC keeps it with every result that came from it.
"""

from __future__ import annotations

import hashlib
import logging
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from rlyard.agents.starting import STARTS_FROM, check_can_start, check_fits, settings_with_start
from rlyard.evaluation.untrained import is_trained
from rlyard.learning.policy_folders import CONFIG, WEIGHTS, is_registered, read_policy_config
from rlyard.pipeline.params import by_task, task_learners
from rlyard.pipeline.params.schema import PARAMS, Params
from rlyard.pipeline.params.stage_kinds import stage_kinds
from rlyard.pipeline.params.task_learners import TaskLearner
from rlyard.pipeline.paths import STARTS
from rlyard.system.errors import UserError, blaming
from rlyard.system.files import Scratch, atomic_folder, file_md5
from rlyard.system.settings import Settings

log = logging.getLogger(__name__)

_REWRITTEN = ("models", "results", "reports", "data/_settings")


class SourcePolicy(NamedTuple):
    """This is a private copy of the policy that a `starts_from` means at present."""

    scratch: Scratch
    name: str  # As it was written, or the version that an alias points at.

    @property
    def folder(self) -> Path:
        return self.scratch.path / "policy"

    @property
    def hash(self) -> str:
        """Return a hash of the policy's own files. Any others in its folder don't count."""
        files = [self.folder / name for name in (CONFIG, WEIGHTS)]
        hashes = " ".join(file_md5(file) for file in files if file.is_file())
        return hashlib.sha256(hashes.encode()).hexdigest()[:32]


class MadeBy(NamedTuple):
    """This names the stage of this workspace whose output a source is."""

    learner: TaskLearner
    seed: int

    @property
    def stage(self) -> str:
        return self.learner.stage(self.seed)


def starting_learners(params: Params) -> Iterator[TaskLearner]:
    """Yield each learner that is trained from a start."""
    for task in params.tasks:
        yield from (
            e for e in task_learners.learners_of(params, task) if e.is_trained and e.starts_from
        )


def made_by(params: Params, name: str | None) -> MadeBy | None:
    """Return the stage that writes the folder of this name, if one does."""
    folder = Path(name or "").resolve()
    for task in params.tasks if folder.is_relative_to(Path("models").resolve()) else ():
        for learner in (
            each for each in task_learners.learners_of(params, task) if each.is_trained
        ):
            for seed in params.seeds:
                if learner.policy(seed).resolve() == folder:
                    return MadeBy(learner, seed)
    return None


def source_policy(params: Params, task: str, name: str) -> SourcePolicy | None:
    """Return the policy that `name` means for a task.

    None means that it doesn't exist yet: a first learned champion, or the output of another stage.
    """

    def copy() -> SourcePolicy | None:
        source = SourcePolicy(Scratch(), name)
        if is_registered(name):
            from rlyard.tracking import registered_policies as registry

            try:
                version = registry.copy_registered_policy(name, Path.cwd(), task, source.folder)
            except registry.NoSuchAlias:
                return None
            # A rule or a planner is the champion only until a learned policy has won.
            is_usable = name.startswith("models:") or is_trained(str(source.folder))
            return source._replace(name=version) if is_usable else None
        if made_by(params, name):
            if not Path(name, CONFIG).is_file():
                return None
        else:
            _check_is_kept(params, task, name)
        read_policy_config(name)
        source.folder.mkdir()
        for file in filter(Path.is_file, (Path(name, CONFIG), Path(name, WEIGHTS))):
            shutil.copyfile(file, source.folder / file.name)
        return source

    return params.once(f"{STARTS_FROM} {name}", task, copy)


def _check_is_kept(params: Params, task: str, name: str) -> None:
    """Refuse a folder that a run may delete, or a learner's name in place of its folder."""
    learners = task_learners.learners_of(params, task) if task in params.tasks else []
    for learner in (each for each in learners if each.name == name and not Path(name).is_dir()):
        raise UserError(
            f"give the folder of one policy, such as {learner.policy(params.seeds[0])}."
        )
    folder = Path(name).resolve()
    is_rewritten = any(folder.is_relative_to(Path(top).resolve()) for top in _REWRITTEN)
    if is_rewritten or folder.is_relative_to(Path("data", task, "teachers").resolve()):
        read_policy_config(name)
        raise UserError(f"a run may delete {name}. {_copy_advice(name)}")


def _copy_advice(name: str) -> str:
    copy = f"mkdir -p policies && cp -rL {os.path.relpath(name)} policies/first"
    return f"Copy it with `{copy}`, and start from policies/first."


def earlier_learners(params: Params, learner: TaskLearner) -> list[TaskLearner]:
    """Return the learners that must be trained before this one: its source, teachers and theirs."""
    found: dict[tuple[str, str], TaskLearner] = {}
    pending = [learner]
    while pending:
        own = pending.pop()
        before = [source.learner] if (source := made_by(params, own.starts_from)) else []
        if own.needs_data and params.has_simulator(own.task):
            mix = by_task.collect_config(params, own.task).mix.values()
            recorded = {each.policy for each in mix} & task_learners.teachers(
                params, own.task
            ).keys()
            before += [e for e in task_learners.learners_of(params, own.task) if e.name in recorded]
        pending += [each for each in before if (each.task, each.name) not in found]
        found |= {(each.task, each.name): each for each in before}
    return list(found.values())


def config_with_start(learner: TaskLearner, params: Params, source: SourcePolicy) -> Settings:
    """Return a learner's settings, with its source's sizes and those for fine-tuning."""
    from rlyard.api.shipped import shipped_settings

    # A new workspace writes out some defaults, which are no one's choice.
    shipped = shipped_settings(params.kind_of(learner.task), learner.algorithm)
    own = task_learners.chosen_keys(
        params, learner.task, learner.name, learner.group, learner.algorithm
    )
    chosen: dict[str, Any] = {
        key: value
        for key, value in learner.written.items()
        if key in own or key not in shipped or value != shipped[key]
    }
    return settings_with_start(learner.algorithm, learner.config, chosen, source.folder)


def source_of(params: Params, learner: TaskLearner) -> SourcePolicy | None:
    """Return the policy that a learner starts from, or None if it has none at present."""
    if not learner.starts_from or _why_alias_is_unsuited(params, learner):
        return None
    return source_policy(params, learner.task, learner.starts_from)


def _why_alias_is_unsuited(params: Params, learner: TaskLearner) -> str:
    """Return why a learner can't start from what `champion` or `challenger` means today.

    Any learner may win those aliases. If that stopped the run, none could ever win them back.
    """
    name = str(learner.starts_from)
    is_alias = is_registered(name) and not name.startswith("models:")
    if is_alias and (source := source_policy(params, learner.task, name)):
        try:
            config_with_start(learner, params, source)
        except UserError as error:
            return str(error)
    return ""


def check_starts(params: Params) -> None:
    """Refuse a source that is missing, doesn't fit its learner, or comes from that learner."""
    for learner in starting_learners(params):
        name, key = str(learner.starts_from), task_learners.dotted_key(params, learner, STARTS_FROM)
        with blaming(f"{PARAMS}: {key}"):
            if maker := made_by(params, name):  # The rest is checked once it has been trained.
                _check_no_loop(params, learner, maker, name)
                check_can_start(learner.algorithm, maker.learner.algorithm.name)
            elif source := source_of(params, learner):
                config_with_start(learner, params, source)
                if context := _context_of(params, learner.task):
                    check_fits(source.folder, context)


def _check_no_loop(params: Params, learner: TaskLearner, maker: MadeBy, name: str) -> None:
    if (learner.task, learner.name) in (
        (e.task, e.name) for e in earlier_learners(params, learner)
    ):
        how = "is its own output"
        if (maker.learner.task, maker.learner.name) != (learner.task, learner.name):
            how = f"is made from what {learner.name} makes"
        raise UserError(
            f"{name} {how}, so each run would replace it and start again. {_copy_advice(name)} "
            "To go on from each night's best, start from champion."
        )


def _context_of(params: Params, task: str) -> Any:
    kind = params.kind_of(task)
    try:
        return kind.preview_context(task, by_task.task_config(params, task, kind))
    except Exception:  # The user's environment may raise anything, which `prepare` reports.
        return None


def keep_copies(params: Params) -> None:
    """Copy each source to where the stages read it, and say what each learner starts from."""
    wanted = []
    for each in starting_learners(params):
        if reason := _why_alias_is_unsuited(params, each):
            message = "On %s, %s starts from nothing, since the %s doesn't suit it: %s"
            log.warning(message, each.task, each.name, each.starts_from, reason)
        else:
            wanted.append((each.name, each.task, str(each.starts_from)))
    wanted += [each for stage in stage_kinds().values() for each in stage.own_starts(params)]
    for learner, task, name in wanted:
        if source := source_policy(params, task, name):
            print(f"On {task}, {learner} starts from {source.name}")
            with atomic_folder(STARTS / source.hash) as draft:
                shutil.copytree(source.folder, draft, dirs_exist_ok=True)
        elif is_registered(name):
            log.warning("%s has no learned %s yet, so %s starts from nothing.", task, name, learner)
        else:
            print(f"On {task}, {learner} waits until {name} has been trained")
