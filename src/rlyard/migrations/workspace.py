"""`rlyard upgrade`: bringing the files of an earlier `rlyard init` up to date, with their edits."""

from __future__ import annotations

import contextlib
import difflib
import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from rlyard.migrations.merging import likely_origins, meaning, merge
from rlyard.pipeline.params.file import PARAMS, read_params, tidy
from rlyard.pipeline.params.schema import FORMAT_VERSION
from rlyard.pipeline.paths import SETTINGS, STATE, is_from_earlier_release
from rlyard.pipeline.workspace import TEMPLATE, exclusive, link_library
from rlyard.system.errors import UserError
from rlyard.system.files import (
    files_in,
    read_json,
    read_text,
    rewrite_bytes,
    rewrite_text,
    write_private,
)
from rlyard.system.locations import template_folder

DUE = "This workspace is from an earlier release. `rlyard upgrade` brings it up to date."
# Every version of the files that `rlyard init` has made, by path and fingerprint, oldest first.
KNOWN_FILES = Path(__file__).with_name("workspace_files.json")
_GRAPH = "dvc.yaml"
_EARLIER_FILES = STATE / "earlier-files"
_MOST_LINES_SHOWN = 30  # Of the user's edits to one file.


def fingerprint(file: Path) -> str:
    """The same whichever line endings git has given the file."""
    return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:16]


def template_files() -> dict[str, Path]:
    """What `rlyard init` makes today, but for params.yaml, by its path in a workspace."""
    template = template_folder()
    files = (file for name in TEMPLATE if name != PARAMS for file in files_in(template / name))
    return {str(file.relative_to(template)): file for file in files}


class _Action(Enum):
    """What an upgrade does with a file. The value starts the line that reports it."""

    UPDATE = "Updated"
    MERGE = "Updated, with your edits and comments,"
    ADD = "Added"
    REMOVE = "Removed"
    ASK = "Left to do:"


@dataclass(frozen=True)
class _Step:
    action: _Action
    name: str
    text: str = ""  # The merged file, or what the user has to do.


class _Plan:
    """What each of a workspace's files needs. Making the plan changes nothing."""

    def __init__(self, root: Path) -> None:
        self._root, self.new = root, template_files()
        self._known: dict[str, dict[str, str]] = read_json(KNOWN_FILES)
        self._unclear: set[str] = set()  # These edited files may be of today's version, or not.
        self._old: set[str] = set()  # These files are of an earlier version.
        there = [name for name in self.new if (root / name).is_file()]
        self.steps = [step for name in there if (step := self._bring_up_to_date(name))]
        if is_from_earlier_release(root) and _GRAPH not in self._old:
            self._old.add(_GRAPH)
            self._unclear.add(_GRAPH)
        for name in sorted(self._unclear) if self._old else ():
            self.steps.append(self._ask_to_merge(name, None))
        self._graph = self._planned_graph()
        self.steps += [_Step(_Action.ADD, name) for name in self.new if self._is_missed(name)]
        retired = (name for name in self._known if name not in self.new and (root / name).is_file())
        self.steps += filter(None, map(self._retire, retired))
        planned = {step.name for step in self.steps if step.action is _Action.ASK}
        for name in there:
            if name not in planned and (step := self._settle_offer(name)):
                self.steps.append(step)

    @property
    def waits_for_graph(self) -> bool:
        """Return whether an old dvc.yaml has to stay, and with it its own stages and params."""
        asked = (step.name for step in self.steps if step.action is _Action.ASK)
        return _GRAPH in self._old and _GRAPH in asked

    def is_unedited(self, name: str, suffix: str = "") -> bool:
        return fingerprint(self._root / f"{name}{suffix}") in self._known.get(name, ())

    def _text(self, name: str) -> str:
        return read_text(self._root / name).replace("\r\n", "\n")

    def _bring_up_to_date(self, name: str) -> _Step | None:
        today = fingerprint(self.new[name])
        earlier = [text for key, text in self._known.get(name, {}).items() if key != today]
        if not earlier or fingerprint(self._root / name) == today:
            return None
        if self.is_unedited(name):
            self._old.add(name)
            return _Step(_Action.UPDATE, name)
        if name.endswith(".md"):  # Nothing reads it, so the user's own words stay.
            return None
        own, new = self._text(name), read_text(self.new[name])
        origins = likely_origins(name, own, [*earlier, new])
        if meaning(name, origins[-1]) == meaning(name, new):
            if meaning(name, origins[0]) != meaning(name, new):
                self._unclear.add(name)
            return None
        merged = merge(name, own, origins[-1], new)
        if merged is not None and meaning(name, merged) == meaning(name, own):
            return None
        self._old.add(name)
        if merged is None:
            return self._ask_to_merge(name, origins[-1])
        return _Step(_Action.MERGE, name, merged)

    def _ask_to_merge(self, name: str, origin: str | None) -> _Step:
        lines = [
            f"your edits to {name} don't fit today's version, {name}.new. "
            f"Make them there, and rename it to {name}."
        ]
        if origin is None:
            lines[0] += " If yours needs nothing from it, delete it."
        else:
            own = self._text(name).splitlines()
            edits = list(difflib.unified_diff(origin.splitlines(), own, n=1, lineterm=""))[2:]
            lines += edits[:_MOST_LINES_SHOWN] + ["..."] * (len(edits) > _MOST_LINES_SHOWN)
        return _Step(_Action.ASK, name, "\n    ".join(lines))

    def _planned_graph(self) -> str:
        """Return the statements of dvc.yaml as it will be, without its comments."""
        step = next((each for each in self.steps if each.name == _GRAPH), None)
        if step is None or step.action is _Action.ASK:
            text = self._text(_GRAPH)
        else:
            text = step.text or read_text(self.new[_GRAPH])
        return "\n".join(meaning(_GRAPH, text) or [text])

    def _is_missed(self, name: str) -> bool:
        """Return whether to add a file. One that nothing needs may have been deleted on purpose."""
        if (self._root / name).exists():
            return False
        return bool(self._old) or name.startswith(("envs/", "flows/")) or name in self._graph

    def _retire(self, name: str) -> _Step | None:
        if name in self._graph:
            return None
        if self.is_unedited(name):
            return _Step(_Action.REMOVE, name)
        versions = self._known[name].values()
        if meaning(name, self._text(name)) in [meaning(name, each) for each in versions]:
            return None  # It stays for the user's comments.
        return _Step(
            _Action.ASK,
            name,
            f"{_GRAPH} no longer runs {name}, which you have edited. Make your edits in "
            "stages/train.py, which does its work, or in an algorithm of your own, and remove it.",
        )

    def _settle_offer(self, name: str) -> _Step | None:
        """Return the step for a NAME.new that an earlier upgrade left beside a current file."""
        if not (self._root / f"{name}.new").is_file():
            return None
        if self.is_unedited(name, ".new") and name not in self._unclear:
            return _Step(_Action.REMOVE, f"{name}.new")
        return _Step(_Action.ASK, name, f"rename {name}.new to {name}, or delete it.")


def is_due(root: Path) -> bool:
    """Return whether `rlyard upgrade` has anything to do, or to ask of the user."""
    return bool(_Plan(root).steps) or _has_old_params(root)


def _has_old_params(root: Path) -> bool:
    with contextlib.suppress(UserError):  # A fault in the file is reported where it is used.
        text = read_text(root / PARAMS)
        if not re.search(rf"^format_version: *{FORMAT_VERSION}\b", text, re.MULTILINE):
            return read_params(root).format_version < FORMAT_VERSION
    return False


def upgrade_params_alone(root: Path) -> Iterator[str]:
    """For an older params.yaml that was copied into a workspace of today."""
    has_settings = str(SETTINGS) in read_text(root / _GRAPH)
    is_current = re.search(rf"^format_version: *{FORMAT_VERSION}\b", read_text(root / PARAMS), re.M)
    if has_settings and not is_current:
        with contextlib.chdir(root), exclusive(root), contextlib.suppress(UserError):
            yield from _upgrade_params(root)  # What follows reports any fault in the file.


def _upgrade_params(root: Path) -> Iterator[str]:
    from rlyard.migrations.params import upgrade_params  # Slow to import.

    yield from (f"In {PARAMS}, wrote {change}" for change in tidy(root))
    yield from upgrade_params(root)


def upgrade_workspace(root: Path) -> Iterator[str]:
    """Upgrade a workspace, and yield a line for each thing that is done or left to do."""
    with contextlib.chdir(root), exclusive(root):
        yield from (f"In {PARAMS}, wrote {change}" for change in tidy(root))
        read_params(root)  # A fault in it stops us before anything is replaced.
        link_library(root)
        plan = _Plan(root)
        asked = [step for step in plan.steps if step.action is _Action.ASK]
        if plan.waits_for_graph:
            asked = [step for step in asked if step.name == _GRAPH]
            done = []
        else:
            done = [*_upgrade_params(root), *_change_files(root, plan)]
        for name in (step.name for step in asked if step.name in plan.new):
            offer = root / f"{name}.new"
            if not offer.exists() or plan.is_unedited(name, ".new"):  # The user may be half-way.
                rewrite_bytes(offer, plan.new[name].read_bytes())
    yield from done
    if done:
        yield "`git diff` shows the changes, and `rlyard status` what they make stale."
    yield from (f"{step.action.value} {step.text}" for step in asked)
    if asked:
        yield "The upgrade is not finished. Do that, and type `rlyard upgrade` again."
    elif not done:
        yield "This workspace is up to date."


def _change_files(root: Path, plan: _Plan) -> Iterator[str]:
    # The graph comes last: until it is replaced, an interrupted upgrade can be typed again.
    steps = sorted(plan.steps, key=lambda step: (step.name == _GRAPH, step.name))
    for step in steps:
        file = root / step.name
        if step.action is _Action.MERGE:
            copy = root / _EARLIER_FILES / f"{step.name}.{fingerprint(file)}"
            write_private(copy, file.read_bytes())
            rewrite_text(file, step.text)
        elif step.action is _Action.REMOVE:
            file.unlink()
        elif step.action is not _Action.ASK:
            rewrite_bytes(file, plan.new[step.name].read_bytes())
    for action in _Action:
        names = [step.name for step in steps if step.action is action]
        if names and action is not _Action.ASK:
            yield f"{action.value} {', '.join(names)}"
        if names and action is _Action.MERGE:
            yield f"  Your earlier versions are kept in {_EARLIER_FILES}."
