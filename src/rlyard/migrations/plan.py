"""Working out what an upgrade must do with each file that `rlyard init` once made."""

from __future__ import annotations

import difflib
import hashlib
import re
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from rlyard.migrations.merging import likely_origins, meaning, merge
from rlyard.migrations.old_scripts import KNOWN_FILES, is_old_script
from rlyard.pipeline.params.schema import PARAMS
from rlyard.pipeline.paths import LIBRARY
from rlyard.pipeline.workspace import TEMPLATE
from rlyard.system.files import files_in, read_json, read_text
from rlyard.system.locations import template_folder

GRAPH = "dvc.yaml"
_MOST_LINES_SHOWN = 30  # The limit for showing the user's edits to one file.
_WHERE_EDITS_GO = (
    "A setting now goes in params.yaml, and your own algorithm, controller or environment in "
    "controllers/ or inputs/. Other code can go before or after the script's one call, or in a "
    "stage of your own in dvc.yaml."
)


def fingerprint(file: Path) -> str:
    """Return a hash of the file that doesn't depend on the line ends that git has given it."""
    return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:16]


def template_files() -> dict[str, Path]:
    """Return the files that `rlyard init` makes, except params.yaml, by path in a workspace."""
    template = template_folder()
    files = (file for name in TEMPLATE if name != PARAMS for file in files_in(template / name))
    return {str(file.relative_to(template)): file for file in files}


class Action(Enum):
    """What an upgrade does with a file. The value starts the line that reports it."""

    UPDATE = "Updated"
    MERGE = "Updated, with your edits and comments,"
    ADD = "Added"
    REMOVE = "Removed"
    ASK = "Left to do:"


@dataclass(frozen=True)
class Step:
    """A step is one action of the upgrade on one file."""

    action: Action
    name: str  # It is empty for an edit that the user must make to dvc.yaml in place.
    text: str = ""  # The merged file, or what the user has to do.
    blocks: bool = False  # Whether no file may be changed until the user has done that.


class UpgradePlan:
    """A plan lists the steps that bring a workspace's files up to date.

    Making it changes nothing.
    """

    def __init__(self, root: Path) -> None:
        self._root, self.new = root, template_files()
        self._known: dict[str, dict[str, str]] = read_json(KNOWN_FILES)
        self._unclear: set[str] = set()  # These edited files may be of today's version, or not.
        self._old: set[str] = set()  # These files are of an earlier version.
        present = [name for name in self.new if (root / name).is_file()]
        self.steps = [step for name in present if (step := self._bring_up_to_date(name))]
        for name in sorted(self._unclear) if self._old else ():
            self.steps.append(self._ask_to_merge(name, None))
        self._graph = self._planned_graph()
        self.steps += self._ask_to_correct_graph()
        self.steps += [Step(Action.ADD, name) for name in self.new if self._is_missed(name)]
        retired = (name for name in self._known if name not in self.new and (root / name).is_file())
        self.steps += filter(None, map(self._retire, retired))
        asked = {step.name for step in self.questions}
        for name in present:
            if name not in asked and (step := self._settle_offer(name)):
                self.steps.append(step)

    @property
    def questions(self) -> list[Step]:
        """Return the steps that only the user can take."""
        return [step for step in self.steps if step.action is Action.ASK]

    @property
    def is_blocked(self) -> bool:
        """Return whether the whole upgrade has to wait for the user."""
        return any(step.blocks for step in self.steps)

    @property
    def stops_pipeline(self) -> bool:
        """Return whether the pipeline can't run until the upgrade is done."""
        return self.is_blocked or any(name == GRAPH or name.endswith(".py") for name in self._old)

    def is_unedited(self, name: str, suffix: str = "") -> bool:
        """Return whether a file is exactly a version that `rlyard init` has made."""
        return fingerprint(self._root / f"{name}{suffix}") in self._known.get(name, ())

    def _text(self, name: str) -> str:
        return read_text(self._root / name).replace("\r\n", "\n")

    def _bring_up_to_date(self, name: str) -> Step | None:
        today = fingerprint(self.new[name])
        earlier = [text for key, text in self._known.get(name, {}).items() if key != today]
        if not earlier or fingerprint(self._root / name) == today:
            return None
        if self.is_unedited(name):
            self._old.add(name)
            return Step(Action.UPDATE, name)
        if name.endswith(".md"):  # Nothing reads it, so the user's own words stay.
            return None
        own, new = self._text(name), read_text(self.new[name])
        if name.endswith(".py") and is_old_script(own) != is_old_script(new):
            origins = likely_origins(name, own, earlier)
        else:
            origins = likely_origins(name, own, [*earlier, new])
        if meaning(name, origins[-1]) == meaning(name, new):
            if meaning(name, origins[0]) != meaning(name, new):
                self._unclear.add(name)
            return None
        merged = merge(name, own, origins[-1], new)
        if merged is not None and meaning(name, merged) == meaning(name, own):
            return None
        if merged is None and name.endswith(".py") and not is_old_script(own):
            self._unclear.add(name)
            return None
        self._old.add(name)
        if merged is None:
            return self._ask_to_merge(name, origins[-1])
        return Step(Action.MERGE, name, merged)

    def _ask_to_merge(self, name: str, origin: str | None) -> Step:
        request = (
            f"your edits to {name} don't fit today's version, {name}.new. "
            f"Make them there, and rename it to {name}."
        )
        if origin is None:
            return Step(Action.ASK, name, f"{request} If yours needs nothing from it, delete it.")
        if name.endswith(".py"):
            request = (
                f"you have edited {name}, whose code has moved into the library. {_WHERE_EDITS_GO} "
                f"Then rename today's version, {name}.new, to {name}."
            )
        blocks = name == GRAPH or name.endswith(".py")
        return Step(Action.ASK, name, request + self._edits(name, origin), blocks)

    def _edits(self, name: str, origin: str) -> str:
        """Return the user's edits to a file as the indented lines of a diff."""
        own = self._text(name).splitlines()
        edits = list(difflib.unified_diff(origin.splitlines(), own, n=1, lineterm=""))[2:]
        if (more := len(edits) - _MOST_LINES_SHOWN) > 0:
            edits[_MOST_LINES_SHOWN:] = [f"... and {more} more lines"]
        return "".join(f"\n    {line}" for line in edits)

    def _planned_graph(self) -> str:
        """Return the statements of dvc.yaml as it will be, without its comments."""
        step = next((each for each in self.steps if each.name == GRAPH), None)
        if step and step.action is Action.MERGE:
            text = step.text
        elif step and (step.action is Action.UPDATE or step.blocks):
            text = read_text(self.new[GRAPH])
        else:
            text = self._text(GRAPH)
        return "\n".join(meaning(GRAPH, text) or [text])

    def _ask_to_correct_graph(self) -> list[Step]:
        """Return a step for each name in the user's part of dvc.yaml that the upgrade removes."""
        remedies = {r"train_own(?=[.\"])": "Write train in its place"}
        for name in self._known.keys() - self.new.keys():
            if name.startswith("stages/"):
                remedies[re.escape(name)] = "Use `stages/train.py --learner NAME` in its place"
        if (self._root / LIBRARY).is_symlink() or not (self._root / LIBRARY).is_dir():
            remedies[rf"(?<![\w/]){LIBRARY}\b[\w/.]*"] = (
                "Remove it: rlyard now watches its own code"
            )
        steps = []
        for pattern, remedy in remedies.items():
            if match := re.search(pattern, self._graph):
                request = f"{GRAPH} names {match[0]}, which is gone after the upgrade. {remedy}."
                steps.append(Step(Action.ASK, "", request, blocks=True))
        return steps

    def _is_missed(self, name: str) -> bool:
        """Return whether to add a file. One that nothing needs may have been deleted on purpose."""
        if (self._root / name).exists():
            return False
        return bool(self._old) or name.startswith(("envs/", "flows/")) or name in self._graph

    def _retire(self, name: str) -> Step | None:
        """Return the step for a file that `rlyard init` no longer makes."""
        if self.is_unedited(name):
            return Step(Action.REMOVE, name)
        own = self._text(name)
        if not is_old_script(own):  # The user has given the name to a file of their own.
            return None
        origin = likely_origins(name, own, list(self._known[name].values()))[-1]
        if meaning(name, own) == meaning(name, origin):
            return None  # It stays for the user's comments.
        request = (
            f"you have edited {name}, whose work stages/train.py now does. {_WHERE_EDITS_GO} "
            f"Then remove {name}."
        )
        return Step(Action.ASK, name, request + self._edits(name, origin), blocks=True)

    def _settle_offer(self, name: str) -> Step | None:
        """Return the step for a NAME.new that an earlier upgrade left beside a current file."""
        if not (self._root / f"{name}.new").is_file():
            return None
        if self.is_unedited(name, ".new") and name not in self._unclear:
            return Step(Action.REMOVE, f"{name}.new")
        return Step(Action.ASK, name, f"rename {name}.new to {name}, or delete it.")
