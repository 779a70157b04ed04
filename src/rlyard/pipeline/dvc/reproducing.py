"""Doing for one stage what `dvc repro --single-item` does, with the graph read only once.

DVC's own objects decide whether the stage has changed, restore it from the run cache, and hash and
store its outputs. So plain `dvc repro` finds the same dvc.lock, cache and run cache as its own.
"""

from __future__ import annotations

import functools
import logging
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

from filelock import FileLock

from rlyard.pipeline.dvc.changes import list_changes
from rlyard.pipeline.dvc.data_files import INPUTS, is_pointer, refresh_pointer
from rlyard.pipeline.dvc.definitions import StageDefinition, StageGraph
from rlyard.pipeline.dvc.forcing import drop_from_run_cache
from rlyard.pipeline.dvc.hashes import PathHashes
from rlyard.pipeline.dvc.lineage import Lineage
from rlyard.pipeline.dvc.placeholders import CACHED_OBJECTS, write_placeholders
from rlyard.pipeline.dvc.repair import RUNNER_LOCK
from rlyard.pipeline.dvc.repository import explaining_dvc_errors, open_repo
from rlyard.pipeline.dvc.unattended import before_reading_inputs
from rlyard.pipeline.lock_file import LOCK, Entry, LockFile
from rlyard.pipeline.params.settings_file import StageSettings
from rlyard.pipeline.paths import FORCED
from rlyard.pipeline.resuming import forget
from rlyard.system.errors import UserError

# It runs the commands of DVC's stage, and returns the inputs that the stage says it used, if any.
Execute = Callable[[StageDefinition, Any], Lineage | None]


class Reproducer:
    """This brings stages up to date one by one. Its methods may be called from any thread.

    Within its block, `root` is the current folder.
    """

    def __init__(self, root: Path, graph: StageGraph | None = None) -> None:
        self._root, self._graph = root.absolute(), graph
        self._turn, self._stack = threading.RLock(), ExitStack()
        self._lock_file: LockFile | None = None

    def __enter__(self) -> Self:
        self._repo = self._stack.enter_context(open_repo(self._root, locked=False))
        self._stack.enter_context(FileLock(self._root / RUNNER_LOCK))
        # The runner reports for itself, and these would add tracebacks to a full disk's error.
        for logger in map(logging.getLogger, ("dvc", "dvc_data", "dvc_objects")):
            self._stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        return self

    def __exit__(self, *_: object) -> None:
        with self._turn:
            self._stack.close()

    def reproduce(self, name: str, execute: Execute) -> bool:
        """Bring a stage up to date, and return whether its command had to run."""
        held = ExitStack()
        try:
            with self._locked() as (graph, lock_file):
                definition = _definition_of(graph, name)
                self._drop_if_forced(definition, lock_file)
                if INPUTS in definition.deps:
                    before_reading_inputs(self._repo)
                stage = definition.build(self._repo, lock_file.entries.get(name))
                held.enter_context(self._path_locks(stage))
                if not stage.changed():
                    return False
                if is_pointer(stage):
                    refresh_pointer(stage)
                    return False
                if not self._needs_its_command(stage):
                    self._record(definition, stage, lock_file)
                    return False
            used = execute(definition, stage)
            with self._locked() as (_, lock_file):
                self._store_outputs(stage, used)
                self._record(definition, stage, lock_file)
            return True
        finally:
            with self._turn:
                held.close()

    def record_skipped(self, names: Sequence[str]) -> None:
        """Write the placeholders and the entries of stages that have nothing to do.

        None of these stages may depend on another of them.
        """
        with self._locked() as (graph, lock_file):
            stages = [_definition_of(graph, name) for name in names]
            read = functools.cache(lambda file: StageSettings.read(Path(file)))
            for stage in stages:
                if not (stage.can_be_skipped and read(stage.settings_file).skip):
                    raise UserError(
                        f"{stage.name} has been given work since the run began. Run it again."
                    )
                write_placeholders(stage)
                (FORCED / stage.name).unlink(missing_ok=True)
            for md5, content in CACHED_OBJECTS.items():
                if not self._repo.cache.local.exists(md5):
                    self._repo.cache.local.add_bytes(md5, content)
            hashes = PathHashes(self._repo)
            entries = {stage.name: _entry_of(stage, hashes) for stage in stages}
            if changes := {n: own for n, own in entries.items() if own != lock_file.entries.get(n)}:
                lock_file.update(changes)
                self._repo.scm_context.track_file(LOCK)

    @contextmanager
    def _locked(self) -> Iterator[tuple[StageGraph, LockFile]]:
        from dvc.repo import lock_repo

        with self._turn, explaining_dvc_errors(), lock_repo(self._repo):
            if not (self._graph and self._graph.is_current()):
                self._graph = StageGraph(self._repo)
            self._lock_file = self._lock_file or LockFile(self._root)
            self._lock_file.refresh()
            with self._repo.scm_context(quiet=True):
                yield self._graph, self._lock_file

    def _path_locks(self, stage: Any) -> Any:
        """Return DVC's locks, which keep its commands away from the paths of a running stage."""
        from dvc.rwlock import rwlock

        read = [each.fs_path for each in stage.deps if each.fs and each.protocol == "local"]
        written, repo = [each.fs_path for each in stage.outs], self._repo
        hard_links = repo.config["core"].get("hardlink_lock", False)
        return rwlock(repo.tmp_dir, repo.fs, " ".join(sys.argv), read, written, hard_links)

    def _drop_if_forced(self, definition: StageDefinition, lock_file: LockFile) -> None:
        """If the stage is marked as forced, delete its result and checkpoints for these inputs."""
        if (mark := FORCED / definition.name).exists():
            drop_from_run_cache(definition.build(self._repo))
            if definition.name in lock_file.entries:
                lock_file.update({definition.name: None})
            forget(self._root, definition.name)
            mark.unlink()

    def _needs_its_command(self, stage: Any) -> bool:
        """Return whether a changed stage must run. If not, DVC has brought it up to date here."""
        from dvc.stage.cache import RunCacheNotFoundError

        if stage.frozen or not stage.cmd:
            stage.run()
            return False
        stage.remove_outs()
        try:
            self._repo.stage_cache.restore(stage)
        except RunCacheNotFoundError:
            stage.save_deps()  # It raises if one is missing.
            return True
        self._store_outputs(stage, used=None)
        return False

    def _store_outputs(self, stage: Any, used: Lineage | None) -> None:
        from dvc.exceptions import DvcException
        from dvc.stage.serialize import to_single_stage_lockfile

        stage.save(run_cache=False)
        if used and (
            changes := used.changes_to(Lineage.of_record(to_single_stage_lockfile(stage)))
        ):
            raise UserError(
                f"{list_changes(changes)} as it ended, so its result is not kept. Run it again."
            )
        try:
            stage.commit()
        except DvcException as error:  # It doesn't name the cause if the cache can't be written.
            raise OSError(f"DVC could not store its outputs. Is the disk full? {error}") from error
        if all(out.use_cache or out.is_metric or out.is_plot for out in stage.outs):
            self._repo.stage_cache.save(stage)

    def _record(self, definition: StageDefinition, stage: Any, lock_file: LockFile) -> None:
        from dvc.stage.serialize import to_single_stage_lockfile

        if definition.block:
            lock_file.update({definition.name: to_single_stage_lockfile(stage)})
            self._repo.scm_context.track_file(LOCK)
        else:
            stage.dump(update_pipeline=False)


def _definition_of(graph: StageGraph, name: str) -> StageDefinition:
    if name not in graph.stages:
        raise UserError(f"dvc.yaml and params.yaml no longer have the stage {name}. Run it again.")
    return graph.stages[name]


def _entry_of(stage: StageDefinition, hashes: PathHashes) -> Entry:
    entry: dict[str, Any] = {"cmd": stage.block["cmd"], "deps": [], "outs": []}
    for key, paths in (("deps", stage.deps), ("outs", stage.outs)):
        for path in sorted(paths):
            if (found := hashes.of(path)) is None:
                raise UserError(f"{stage.name} depends on {path}, which is missing.")
            entry[key].append(found.as_item(path))
    return entry
