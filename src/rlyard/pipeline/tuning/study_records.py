"""Keeping a study's scores comparable: it is renewed if packages or outside files have changed."""

from __future__ import annotations

import hashlib
import itertools
from pathlib import Path

import optuna

from rlyard.pipeline.loaded.present import Present
from rlyard.pipeline.loaded.record import Loaded
from rlyard.system.variables import variable_hash

_LOADED = "loaded"  # The study's attribute that holds the record of all its trials.


def current_study_name(start: str, basis: str, storage: optuna.storages.BaseStorage) -> str:
    """Return the first name for this basis whose study, if there is one, is not out of date."""
    records = {
        study.study_name: study.user_attrs.get(_LOADED) for study in storage.get_all_studies()
    }
    present = Present(Path())
    marks = (hashlib.sha256(f"{basis}{n}".encode()).hexdigest()[:8] for n in itertools.count())
    names = (f"{start}-{mark}" for mark in marks)
    return next(name for name in names if present.matches(Loaded(**records.get(name) or {})))


def add_record(study: optuna.Study, trial: Loaded) -> None:
    """Add what a trial loaded from outside its copy of the workspace, as this machine has it."""
    present = Present(Path())
    marks = {name: present.package_mark(name) for name in trial.packages}
    outside = [key for key in trial.files | trial.named_files if Path(key).is_absolute()]
    own = Loaded(
        packages={name: mark for name, mark in marks.items() if mark},
        files={key: present.file_hash(key) for key in outside},
        variables={name: variable_hash(name) for name in trial.variables},
    )
    earlier = Loaded(**study.user_attrs.get(_LOADED, {}))
    study.set_user_attr(_LOADED, own.joined_with(earlier).model_dump())
