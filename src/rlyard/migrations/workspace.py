"""`rlyard upgrade`: bringing a workspace of an earlier release up to date, edits included."""

from __future__ import annotations

import contextlib
import subprocess
from collections.abc import Iterator
from pathlib import Path

from rlyard.migrations.old_scripts import UPGRADE_IS_DUE
from rlyard.migrations.outputs import LOCK, rename_locked_stages, restore_missing_outputs
from rlyard.migrations.params import has_old_params, upgrade_params
from rlyard.migrations.plan import GRAPH, Action, UpgradePlan, fingerprint
from rlyard.migrations.train_own import fold_in_preset, old_presets, own_learners
from rlyard.pipeline.params.file import tidy
from rlyard.pipeline.params.schema import PARAMS
from rlyard.pipeline.paths import EARLIER_FILES, LIBRARY
from rlyard.pipeline.workspace import exclusive
from rlyard.system.errors import UserError
from rlyard.system.files import read_text, rewrite_bytes, rewrite_text, write_private

UPDATE_IS_OFFERED = "Some of this workspace's files are out of date. Type `rlyard upgrade` to see."


def is_due(root: Path) -> bool:
    """Return whether `rlyard upgrade` has anything to do, or to ask of the user."""
    return bool(UpgradePlan(root).steps) or _has_other_changes(root)


def refuse_old_workspace(root: Path) -> list[str]:
    """Raise a UserError if the pipeline can't run before an upgrade.

    Return a line for the user if only files that it can run with are out of date.
    """
    plan = UpgradePlan(root)
    if plan.stops_pipeline or has_old_params(root):
        raise UserError(UPGRADE_IS_DUE)
    return [UPDATE_IS_OFFERED] if plan.steps or _has_other_changes(root) else []


def upgrade_before_run(root: Path) -> Iterator[str]:
    """Upgrade a workspace if that needs nothing from the user, and yield the lines to print."""
    plan = UpgradePlan(root)
    edited = [step.name for step in plan.questions if step.blocks or step.name.endswith(".py")]
    if edited and plan.stops_pipeline:
        names = ", ".join(dict.fromkeys(name or GRAPH for name in edited))
        raise UserError(
            f"This workspace is from an earlier release of rlyard, and you have edited {names}. "
            "Type `rlyard upgrade`, which shows your edits and says where they now go."
        )
    if plan.steps != plan.questions or _has_other_changes(root):
        yield "Upgrading this workspace, since it has files from an earlier release of rlyard."
        yield from upgrade_workspace(root)
    elif plan.questions:
        yield UPDATE_IS_OFFERED


def upgrade_workspace(root: Path) -> Iterator[str]:
    """Upgrade a workspace, and yield a line for each thing that is done or left to do."""
    with contextlib.chdir(root), exclusive(root):
        plan, done = UpgradePlan(root), list[str]()
        if plan.stops_pipeline:
            done += restore_missing_outputs(root)
        if not plan.is_blocked:
            done += _change_params(root)  # A fault in them stops us before a file is replaced.
            done += _remove_library_link(root)
            done += _change_files(root, plan)
            done += _fold_presets(root)
            if plan.stops_pipeline and (root / LOCK).exists():
                done.append(
                    f"The next run trains everything again. Today's results stay in DVC's cache, "
                    f"and their {LOCK} is kept as {_keep_copy(root, LOCK)}."
                )
        for name in (step.name for step in plan.questions if step.name in plan.new):
            offer = root / f"{name}.new"
            if not offer.exists() or plan.is_unedited(name, ".new"):  # The user may be half-way.
                rewrite_bytes(offer, plan.new[name].read_bytes())
    yield from done
    if done and not plan.is_blocked:
        yield "`git diff` shows the changes, and `rlyard status` what they make stale."
    yield from (f"{step.action.value} {step.text}" for step in plan.questions)
    if plan.questions:
        state = "No file was replaced" if plan.is_blocked else "The upgrade is not finished"
        yield f"{state}. Do what is left, and type `rlyard upgrade` again."
    elif not done:
        yield "This workspace is up to date."


def _has_other_changes(root: Path) -> bool:
    """Return whether the upgrade has work apart from the files in its plan."""
    return has_old_params(root) or (root / LIBRARY).is_symlink() or bool(old_presets(root))


def _change_params(root: Path) -> Iterator[str]:
    yield from (f"In {PARAMS}, wrote {change}" for change in tidy(root))
    learners = own_learners(read_text(root / PARAMS))
    yield from upgrade_params(root)
    rename_locked_stages(root, learners)


def _remove_library_link(root: Path) -> Iterator[str]:
    """Remove the link to the installed package that earlier releases made and committed."""
    if not (link := root / LIBRARY).is_symlink():
        return
    link.unlink()
    with contextlib.suppress(OSError):  # The folder stays if it holds the user's own files.
        link.parent.rmdir()
    with contextlib.suppress(OSError):  # If git can't do this, it shows the link as deleted.
        command = ["git", "update-index", "--force-remove", "--", str(LIBRARY)]
        subprocess.run(command, cwd=root, capture_output=True)
    yield f"Removed the link {LIBRARY}, which a workspace no longer needs."


def _keep_copy(root: Path, name: str) -> Path:
    """Copy a file to the folder of earlier files, and return the copy's path in the workspace."""
    copy = EARLIER_FILES / f"{name}.{fingerprint(root / name)}"
    write_private(root / copy, (root / name).read_bytes())
    return copy


def _change_files(root: Path, plan: UpgradePlan) -> Iterator[str]:
    # The graph comes last: until it is replaced, an interrupted upgrade can be typed again.
    steps = sorted(plan.steps, key=lambda step: (step.name == GRAPH, step.name))
    for step in steps:
        file = root / step.name
        if step.action is Action.MERGE:
            _keep_copy(root, step.name)
            rewrite_text(file, step.text)
        elif step.action is Action.REMOVE:
            file.unlink()
        elif step.action is not Action.ASK:
            rewrite_bytes(file, plan.new[step.name].read_bytes())
    for action in Action:
        names = [step.name for step in steps if step.action is action]
        if names and action is not Action.ASK:
            yield f"{action.value} {', '.join(names)}"
        if names and action is Action.MERGE:
            yield f"  Your earlier versions are kept in {EARLIER_FILES}."


def _fold_presets(root: Path) -> Iterator[str]:
    for name in old_presets(root):
        text = fold_in_preset(read_text(root / name), name)
        _keep_copy(root, name)
        rewrite_text(root / name, text)
        yield f"In {name}, wrote train in place of train_own."
