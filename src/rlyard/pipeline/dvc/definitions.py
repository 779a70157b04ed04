"""The stages of a workspace and their order, without the cost of DVC's objects for each.

DVC expands dvc.yaml. Its own object for a stage is built only when that stage runs, or when the
stage uses more than a command and local paths.
"""

from __future__ import annotations

import graphlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from rlyard.pipeline.lock_file import Entry
from rlyard.pipeline.paths import LOADED, SETTINGS
from rlyard.system.files import file_state

GRAPH, CONFIGURE = "dvc.yaml", "configure"
STAGE_BLOCK = "RLYARD_STAGE_BLOCK"  # The runner hands a stage its block of dvc.yaml in this.
_OUTPUT_KEYS = ("outs", "metrics", "plots")
_PLAIN_KEYS = {"cmd", "deps", "desc", "meta", "frozen", *_OUTPUT_KEYS}
_STORAGE_OPTIONS = {"cache", "persist"}
_PLAIN_PATH = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*")
_SCRIPT_COMMAND = re.compile(r"python stages/\w+\.py( [\w.-]+)*", re.ASCII)


@dataclass(frozen=True)
class StageDefinition:
    name: str
    deps: tuple[str, ...]  # Paths from the workspace's root.
    outs: tuple[str, ...]
    is_frozen: bool
    # Its block of the workspace's dvc.yaml, with variables filled in. Empty for another file's.
    block: Mapping[str, Any]
    is_plain: bool = False  # True if it has only a command, local paths and cached outputs.

    @classmethod
    def of_block(cls, repo: Any, name: str, block: Mapping[str, Any]) -> Self:
        outs: dict[str, Any] = {}
        for item in (item for key in _OUTPUT_KEYS for item in block.get(key, ())):
            outs |= item if isinstance(item, dict) else {item: {}}
        deps = tuple(block.get("deps", ()))
        if (
            block.keys() <= _PLAIN_KEYS
            and outs
            and all(
                isinstance(path, str) and _PLAIN_PATH.fullmatch(path) for path in (*deps, *outs)
            )
            and all(
                isinstance(own, dict) and not _STORAGE_OPTIONS & own.keys() for own in outs.values()
            )
        ):
            return cls(name, deps, tuple(outs), bool(block.get("frozen")), block, is_plain=True)
        return cls.of_dvc_stage(_build(repo, name, block, None), block)

    @classmethod
    def of_dvc_stage(cls, stage: Any, block: Mapping[str, Any]) -> Self:
        def paths(items: list[Any]) -> tuple[str, ...]:
            local = (each.fs_path for each in items if each.fs and each.protocol == "local")
            return tuple(os.path.relpath(path, stage.repo.root_dir) for path in local)

        return cls(stage.addressing, paths(stage.deps), paths(stage.outs), stage.frozen, block)

    @property
    def group(self) -> str:
        return self.name.partition("@")[0]

    @property
    def settings_file(self) -> str | None:
        return next((path for path in self.deps if path.startswith(f"{SETTINGS}/")), None)

    @property
    def script_arguments(self) -> list[str]:
        """Return the script in stages/ and its arguments, if the command has nothing else."""
        command = self.block.get("cmd")
        is_script = isinstance(command, str) and _SCRIPT_COMMAND.fullmatch(command)
        return str(command).split()[1:] if is_script and "wdir" not in self.block else []

    @property
    def can_be_skipped(self) -> bool:
        """Return whether `skip` in the stage's settings file applies to this stage itself."""
        has_record = any(f"/{LOADED}/" in path for path in self.outs)
        is_ours = has_record and self.settings_file and self.script_arguments
        return bool(is_ours and self.is_plain and not self.is_frozen)

    def build(self, repo: Any, entry: Entry | None = None) -> Any:
        """Return DVC's own object for the stage, with the hashes of its entry in dvc.lock."""
        if self.block:
            return _build(repo, self.name, self.block, entry)
        return repo.stage.get_target(self.name)


def _build(repo: Any, name: str, block: Mapping[str, Any], entry: Entry | None) -> Any:
    from dvc.stage.loader import StageLoader

    return StageLoader.load_stage(_graph_file(repo), name, dict(block), entry and dict(entry))


def _graph_file(repo: Any) -> Any:
    from dvc.dvcfile import load_file

    return load_file(repo, f"{repo.root_dir}/{GRAPH}")


def read_definition(repo: Any, name: str) -> StageDefinition:
    """Return one stage of dvc.yaml. The time that this takes doesn't grow with the study."""
    block = json.loads(os.environ.get(STAGE_BLOCK, "{}")).get(name)
    block = block or _graph_file(repo).resolver.resolve_one(name)[name]
    return StageDefinition.of_block(repo, name, block)


class StageGraph:
    """This holds every stage of an open repository, whose root must be the current folder.

    `upcoming` has blocks of params.yaml with values that are yet to be written there.
    """

    def __init__(self, repo: Any, upcoming: Mapping[str, Any] | None = None) -> None:
        self._sources = {f"{repo.root_dir}/{name}" for name in (GRAPH, "params.yaml")}
        self._states = {file: file_state(file) for file in self._sources}
        file = _graph_file(repo)
        if upcoming:
            file.resolver.context.merge_update(upcoming, overwrite=True)
        # A group that fans out over an empty list has no stage.
        self.groups: set[str] = set(file.contents.get("stages", {}))
        listed = (each for each in file.contents.get("vars", ()) if isinstance(each, str))
        self.variable_files = [os.path.normpath(each.partition(":")[0]) for each in listed]
        self.stages = {
            name: StageDefinition.of_block(repo, name, file.resolver.resolve_one(name)[name])
            for name in file.resolver.get_keys()
        }
        self.stages |= {each.name: each for each in self._in_other_files(repo)}
        try:
            self.needs = self._find_needs()  # The stages whose outputs each stage depends on.
            self.order = list(graphlib.TopologicalSorter(self.needs).static_order())
        except ValueError:
            repo.index.check_graph()  # DVC names the circle, or the outputs that overlap.
            raise

    def is_current(self) -> bool:
        """Return False if dvc.yaml or params.yaml has been written since they were read."""
        return all(file_state(file) == state for file, state in self._states.items())

    def _in_other_files(self, repo: Any) -> Iterator[StageDefinition]:
        """Yield the stages of `dvc add`'s files, and of any dvc.yaml in a subfolder."""
        from dvc.dvcfile import is_valid_filename, load_file

        root = repo.root_dir
        outputs = {f"{root}/{path}" for each in self.stages.values() for path in each.outs}
        for folder, folders, files in repo.dvcignore.walk(repo.fs, root, followlinks=False):
            for path in (f"{folder}/{name}" for name in files if is_valid_filename(name)):
                if path not in self._sources and not repo.scm.is_ignored(path):
                    for stage in load_file(repo, path).stages.values():
                        outputs.update(each.fs_path for each in stage.outs)
                        yield StageDefinition.of_dvc_stage(stage, {})
            folders[:] = [
                name
                for name in folders
                if f"{folder}/{name}" not in outputs
                and not repo.scm.is_ignored(f"{folder}/{name}/")
            ]

    def _find_needs(self) -> dict[str, list[str]]:
        makers: dict[str, str] = {}  # The stage that writes each output.
        makers_below: dict[str, set[str]] = {}  # The stages that write into each folder.
        for stage in self.stages.values():
            for path in stage.outs:
                if makers.setdefault(path, stage.name) != stage.name:
                    raise ValueError(f"Two stages write {path}.")
                for folder in _folders_above(path):
                    makers_below.setdefault(folder, set()).add(stage.name)
        if overlapping := makers.keys() & makers_below.keys():
            raise ValueError(f"The output {min(overlapping)} holds another.")
        needs = {}
        for stage in self.stages.values():
            found: set[str] = set()
            for path in stage.deps:
                found.update(
                    makers[each] for each in (path, *_folders_above(path)) if each in makers
                )
                found.update(makers_below.get(path, ()))
            needs[stage.name] = sorted(found)
        return needs


def _folders_above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path
