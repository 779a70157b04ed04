"""The data that `dvc add` and `dvc import-url` track, and the .dvc files that point to it."""

from __future__ import annotations

from typing import Any

from rlyard.pipeline.dvc.definitions import StageGraph
from rlyard.system.errors import UserError

INPUTS = "inputs"
_EDITED = "edited_to"  # In an import's `meta`, this holds the hashes that a local edit gave it.


def is_pointer(stage: Any) -> bool:
    """Return whether a DVC stage only points to data. An import that isn't frozen downloads it."""
    return not stage.cmd and (stage.frozen or not stage.is_import) and not stage.is_partial_import


def data_stages(repo: Any) -> list[Any]:
    """Return DVC's stage for each .dvc file of an open repository."""
    others = (each.build(repo) for each in StageGraph(repo).stages.values() if not each.block)
    return [stage for stage in others if not stage.cmd]


def is_edited_import(stage: Any) -> bool:
    """Return whether an import's data was edited here after it was downloaded."""
    return isinstance(stage.meta, dict) and stage.meta.get(_EDITED) == _hashes(stage)


def _hashes(stage: Any) -> list[str]:
    return [out.hash_info.value for out in stage.outs]


def refresh_pointer(stage: Any, is_local_edit: bool = True) -> None:
    """Store a pointer's data as it is now, and write the new hashes into its .dvc file.

    Unlike `dvc repro`, this leaves the data's own files alone, since a logger may have one open,
    and asks no import's source whether it has changed.
    """
    before = _hashes(stage)
    for out in stage.outs:
        if not out.exists:
            raise UserError(f"{out} is missing. Type `dvc pull {stage.relpath}`.")
        if is_local_edit and out.hash_info and out.use_cache and out.changed_checksum():
            is_in_cache = out.cache.exists
            if not is_in_cache(out.hash_info.value) and is_in_cache(out.get_hash().value):
                raise UserError(
                    f"{stage.relpath} names a version of {out} that has not been downloaded. Type "
                    f"`dvc pull {stage.relpath}`, or `dvc add {out}` to keep the present one."
                )
    stage.save_outs()
    for out in stage.outs:
        out.commit(relink=False)
    if stage.is_import and is_local_edit and _hashes(stage) != before:
        stage.meta = {**(stage.meta if isinstance(stage.meta, dict) else {})}
        stage.meta[_EDITED] = _hashes(stage)
    stage.md5 = stage.compute_md5()
    stage.dump()
