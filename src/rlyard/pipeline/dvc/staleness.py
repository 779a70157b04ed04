"""Why each stage is stale: DVC's verdict in words, with the settings that are about to change."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from rlyard.pipeline.dvc.changes import changed_params
from rlyard.pipeline.loaded.revisions import KnownResults
from rlyard.pipeline.params.file import read_params
from rlyard.pipeline.params.settings_file import StageSettings, settings_among
from rlyard.pipeline.params.stage_settings import all_settings
from rlyard.pipeline.paths import FORCED

CONFIGURE = "configure"
_STATES = {"modified": "has changed", "deleted": "is missing", "new": "is new"}


def reasons_to_run(repo: Any, wanted: Collection[str]) -> dict[str, list[str]]:
    """The stale ones of these stages, which include all upstream of them. `repo` must be open."""
    status, reasons = _status_of(repo, wanted), {}
    upcoming: dict[Path, StageSettings] = {}
    known = KnownResults(Path())
    if CONFIGURE in wanted:
        upcoming = all_settings(read_params(Path()), known)
        # DVC always runs it, as it looks at what DVC can't. Here that has just been looked at.
        if changed := [each for each in status.pop(CONFIGURE, ()) if each != "always changed"]:
            status[CONFIGURE] = changed
        elif not all(_is_written(file, settings) for file, settings in upcoming.items()):
            status[CONFIGURE] = ["something that a stage loaded has changed"]
    for stage in repo.index.stages:
        name = stage.addressing
        if name not in wanted:
            continue
        own = ["it was forced"] if (FORCED / name).exists() else []
        if name in status and not any(each.hash_info for each in (*stage.deps, *stage.outs)):
            own.append("it has not run yet")
        elif not stage.frozen:
            settings = settings_among(each.def_path for each in stage.deps)
            changes = list(_settings_changes(stage, settings, upcoming, known)) if settings else []
            said = str(settings) if changes else None
            own += changes + list(_in_words(status.get(name, ()), said))
        if own or name in status:
            reasons[name] = own or ["DVC finds it changed"]
    return reasons


def _is_written(file: Path, settings: StageSettings) -> bool:
    return file.exists() and file.read_bytes() == settings.as_text().encode()


def _status_of(repo: Any, wanted: Collection[str]) -> dict[str, Any]:
    """DVC reads dvc.lock again for each target that is named, so name as few as possible."""
    graph = repo.index.graph
    stages = [stage for stage in graph if stage.addressing in wanted]
    if len(stages) == len(graph):
        return repo.status()
    upstream = {earlier.addressing for stage in stages for earlier in graph.successors(stage)}
    return repo.status(targets=sorted(set(wanted) - upstream), with_deps=True)


def _settings_changes(
    stage: Any, file: Path, upcoming: dict[Path, StageSettings], known: KnownResults
) -> Iterator[str]:
    """From the settings that the stage last ran with, to those that it would run with now."""
    recorded = next(each for each in stage.deps if Path(each.def_path) == file).hash_info.value
    if not (recorded and (file in upcoming or file.exists())):
        return
    content = upcoming[file].as_text().encode() if file in upcoming else file.read_bytes()
    if hashlib.md5(content, usedforsecurity=False).hexdigest() == recorded:
        return
    new, cached = (
        upcoming.get(file) or StageSettings.read(file),
        stage.repo.cache.local.oid_to_path(recorded),
    )
    old = StageSettings.read(Path(cached)) if Path(cached).exists() else new
    if old.skip != new.skip:
        yield f"it is now skipped: {new.skip}" if new.skip else "it is no longer skipped"
        return
    changes = changed_params(old.by_dotted_key(), new.by_dotted_key())
    edited = [path for path, md5 in new.code.items() if old.code.get(path, md5) != md5]
    changes += [f"{path} has changed" for path in edited] + known.changes_since(stage.addressing)
    yield from dict.fromkeys(changes) or ["its settings have changed"]


def _in_words(status: Any, leave_out: str | None) -> Iterator[str]:
    """DVC's status of one stage is a list of texts, and of blocks that name paths."""
    for entry in status:
        if isinstance(entry, str):
            yield entry.replace("changed command", "its command has changed")
            continue
        for paths in entry.values():
            for path, state in paths.items():
                if isinstance(state, dict):  # A params file, by key.
                    yield from (f"{key} {_STATES.get(own, own)}" for key, own in state.items())
                elif path != leave_out:
                    yield f"{path} {_STATES.get(state, f'is {state}')}"
