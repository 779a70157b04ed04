"""Why each stage is stale: DVC's rules in words, with the settings that are about to change."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rlyard.pipeline.dvc.changes import changed_params
from rlyard.pipeline.dvc.definitions import CONFIGURE, StageDefinition
from rlyard.pipeline.dvc.hashes import PathHashes, md5_of
from rlyard.pipeline.dvc.placeholders import has_only_placeholders
from rlyard.pipeline.loaded.revisions import KnownResults
from rlyard.pipeline.lock_file import Entry, LockFile, hashes_in
from rlyard.pipeline.params.file import read_params
from rlyard.pipeline.params.settings_file import StageSettings
from rlyard.pipeline.params.stage_settings import all_settings
from rlyard.pipeline.paths import FORCED

_STATES = {"modified": "has changed", "deleted": "is missing", "new": "is new"}
_NOT_RUN, ALWAYS_CHANGED = "it has not run yet", "always changed"
_NEW_COMMAND = "its command has changed"


class Staleness:
    """This says why stages are stale. With `runs_configure`, it uses their upcoming settings."""

    def __init__(self, repo: Any, lock: LockFile, runs_configure: bool) -> None:
        self._repo, self._entries, self._hashes = repo, lock.entries, PathHashes(repo)
        self._known, self._forced = KnownResults(Path(), lock), {f.name for f in FORCED.glob("*")}
        upcoming = all_settings(read_params(Path()), self._known) if runs_configure else {}
        self._upcoming = {str(file): settings for file, settings in upcoming.items()}
        self._upcoming_md5s = {file: settings.md5 for file, settings in self._upcoming.items()}
        self._settings_changes = functools.cache(self._compare_settings)

    def is_skipped(self, stage: StageDefinition) -> bool:
        settings = self._upcoming.get(stage.settings_file or "")
        return bool(settings and settings.skip and stage.can_be_skipped)

    def has_placeholders(self, stage: StageDefinition) -> bool:
        """Return whether a skipped stage's outputs are already as it would leave them."""
        entry = self._entries.get(stage.name, {})
        return has_only_placeholders(entry) and not any(self._changed(stage.outs, entry, "outs"))

    def reasons(self, stage: StageDefinition) -> list[str]:
        """Return why the stage would run. The list is empty if the stage is up to date."""
        reasons = ["it was forced"] if stage.name in self._forced else []
        entry = self._entries.get(stage.name) if stage.block else {}
        if entry is None:
            return [*reasons, _NOT_RUN]
        changes = list(self._changes(stage, entry))
        if stage.name == CONFIGURE and self._upcoming:
            # DVC always runs it, as it looks at what DVC can't. Here that has just been looked at.
            changes = [each for each in changes if each != ALWAYS_CHANGED]
            if not changes and not all(map(self._is_written, self._upcoming)):
                changes = ["rlyard's code or something that a stage loaded has changed"]
        elif (file := stage.settings_file) and not stage.is_frozen:
            said = self._settings_changes(file, recorded := hashes_in(entry, "deps").get(file))
            if said is not None:
                loaded = [] if self.is_skipped(stage) else self._known.changes_since(stage.name)
                reasons += dict.fromkeys([*said, *loaded]) or ["its settings have changed"]
            # DVC deletes the settings before `configure` starts, so they are gone if that failed.
            if said is not None or (recorded and recorded == self._upcoming_md5s.get(file)):
                changes = [each for each in changes if not each.startswith(f"{file} ")]
        return reasons + changes

    def _is_written(self, file: str) -> bool:
        found = self._hashes.of(file)
        return found is not None and found.md5 == self._upcoming_md5s[file]

    def _changes(self, stage: StageDefinition, entry: Entry) -> Iterator[str]:
        items = [*entry.get("deps", ()), *entry.get("outs", ())]
        if not (stage.is_plain and all(each.get("hash") == "md5" for each in items)):
            yield from _changes_by_dvc(stage.build(self._repo, entry))
            return
        if not stage.is_frozen:
            yield from self._changed(stage.deps, entry, "deps")
        yield from self._changed(stage.outs, entry, "outs")
        if entry["cmd"] != stage.block["cmd"]:
            yield _NEW_COMMAND

    def _changed(self, paths: tuple[str, ...], entry: Entry, key: str) -> Iterator[str]:
        recorded = hashes_in(entry, key)
        for path in paths:
            if (found := self._hashes.of(path)) is None:
                yield f"{path} is missing"
            elif found.md5 != recorded.get(path):
                yield f"{path} has changed"
            elif key == "outs" and not self._hashes.is_in_cache(found):
                yield f"{path} is not in cache"

    def _compare_settings(self, file: str, recorded: str | None) -> list[str] | None:
        """Describe the changes since the settings with the `recorded` hash, or return None."""
        if not (recorded and (file in self._upcoming or Path(file).exists())):
            return None
        if recorded == (self._upcoming_md5s.get(file) or md5_of(Path(file).read_bytes())):
            return None
        new = self._upcoming.get(file) or StageSettings.read(Path(file))
        cached = Path(self._repo.cache.local.oid_to_path(recorded))
        old = StageSettings.read(cached) if cached.exists() else new
        if old.skip != new.skip:
            return [f"it is now skipped: {new.skip}" if new.skip else "it is no longer skipped"]
        edited = [path for path, md5 in new.code.items() if old.code.get(path, md5) != md5]
        changes = changed_params(old.by_dotted_key(), new.by_dotted_key())
        return changes + [f"{path} has changed" for path in edited]


def _changes_by_dvc(stage: Any) -> Iterator[str]:
    """Yield what `dvc status` says of one of DVC's stages, without waiting for its paths' locks."""
    for item in stage.outs if stage.frozen else [*stage.deps, *stage.outs]:
        for path, state in item.status().items():
            if isinstance(state, dict):  # It is a params file, with a state for each key.
                yield from (f"{key} {_STATES.get(own, own)}" for key, own in state.items())
            else:
                yield f"{path} {_STATES.get(state, f'is {state}')}"
    if stage.is_callback or stage.always_changed:
        yield ALWAYS_CHANGED
    if stage.changed_stage():
        yield _NEW_COMMAND if stage.cmd else "its file has changed"
