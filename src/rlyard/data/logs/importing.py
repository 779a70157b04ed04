"""Reading logs of any of the formats into one data set."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gymnasium import spaces

from rlyard.data.episodes import Dataset
from rlyard.data.logs import fitting, flat_files, hdf5, json_files, numpy_files, pickles
from rlyard.data.logs.config import LogsConfig
from rlyard.data.logs.own_spaces import flattened
from rlyard.data.logs.steps import as_found, episodes_from
from rlyard.data.remote import fetched
from rlyard.data.rllib_json import read_as_found
from rlyard.data.storage import MARKER, load_dataset
from rlyard.readers.workbooks import WORKBOOKS
from rlyard.system.errors import UserError
from rlyard.system.limits import MAX_LOG_BYTES, check_size
from rlyard.tasks.gymnasium.spaces import FlatActions, FlatObservations
from rlyard.tasks.interface import Context

log = logging.getLogger(__name__)

_FORMATS = {
    "rllib": (".json", ".jsonl", ".zip"),
    "hdf5": (".hdf5", ".h5"),
    "pickle": (".pkl", ".pickle", ".p"),
    "numpy": (".npz", ".npy"),
    "csv": (".csv", ".tsv", *WORKBOOKS),
    "parquet": (".parquet", ".pq"),
}
_BY_SUFFIX = {suffix: kind for kind, suffixes in _FORMATS.items() for suffix in suffixes}
_SIGNATURES = {b"\x89HDF": "hdf5", b"PAR1": "parquet", b"\x80": "pickle", b"{": "rllib"}


class Part(NamedTuple):
    """A part holds one file's steps, before they are fitted to any spaces."""

    path: Path
    format: str
    data: Dataset


def import_logs(config: LogsConfig, context: Context | None = None) -> Dataset:
    """Read logs into one data set. With `context`, they are fitted to that environment's spaces."""
    return join_parts(read_parts(config), config, context)


def read_parts(config: LogsConfig) -> list[Part]:
    """Read each file. RLlib's files are one part, since an episode may span them."""
    with fetched(config.files) as paths:
        each_once = {p.resolve(): (p, kind) for path in paths for p, kind in _sources(path)}
        found = list(each_once.values())
        if not found:
            suffixes = ", ".join(_BY_SUFFIX)
            raise UserError(f"{config.files[0]} is no Minari data set, and has no {suffixes} file.")
        parts = [Part(p, kind, _read(p, kind, config)) for p, kind in found if kind != "rllib"]
        if files := [path for path, kind in found if kind == "rllib"]:
            parts.append(Part(files[0], "rllib", read_as_found(files)))
    return parts


def join_parts(parts: list[Part], config: LogsConfig, context: Context | None = None) -> Dataset:
    """Return the parts as one data set, in the spaces of `context` or else in their own."""
    if config.actions_normalized and not context:
        raise UserError("Normalised actions need an environment, to give their bounds.")
    target = context
    action_values: tuple[tuple[float, ...], ...] = ()
    if target is None:
        target, actions = fitting.own_context([each.data for each in parts], config.action_space)
        action_values = actions.values
    fitted = []
    for path, kind, data in parts:
        if context and context.own_spaces:
            data = flattened(data, *context.own_spaces, path)
        normalized = config.actions_normalized
        if context and config.action_space:
            data = fitting.numbered(data, config.action_space, context.action_space)
        elif context and normalized is None and kind == "rllib":
            normalized = fitting.looks_normalized(data, context.action_space, path)
        elif context and normalized is None and data.actions_may_be_scaled:
            fitting.check_scale_is_known(data, context.action_space, path)
        data = fitting.fit(data, target, bool(normalized), path)
        episodes = [replace(each, source=each.source or path.name) for each in data.episodes]
        fitted.append(replace(data, episodes=episodes))
    same = all(each.conditions == fitted[0].conditions for each in fitted)
    return replace(
        fitted[0],
        episodes=[episode for each in fitted for episode in each.episodes],
        conditions=fitted[0].conditions if same else {},
        action_values=action_values,
    )


def _sources(path: Path) -> Iterator[tuple[Path, str]]:
    """Yield each file or Minari data set under `path`, with its format."""
    for folder in (path, path.parent, path.parent.parent):
        if (folder / MARKER).is_file() and folder / "data" in (path / "data", path, path.parent):
            yield folder, "minari"
            return
    if not path.is_dir():
        kind = _format_of(path)
        check_size(path.stat().st_size, MAX_LOG_BYTES, path)
        yield path, "json" if kind == "rllib" and json_files.is_plain_json(path) else kind
        return
    for each in sorted(path.iterdir()):
        is_folder = each.is_dir() and not each.is_symlink()
        if (is_folder or each.suffix.lower() in _BY_SUFFIX) and each.name[0] not in ".~_":
            yield from _sources(each)


def _format_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            start = file.read(4)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from None
    signed = (kind for signature, kind in _SIGNATURES.items() if start.startswith(signature))
    if kind := _BY_SUFFIX.get(path.suffix.lower()) or next(signed, None):
        return kind
    raise UserError(f"{path} is in no format that we read. Use one of: {', '.join(_BY_SUFFIX)}.")


def _read(path: Path, kind: str, config: LogsConfig) -> Dataset:
    if kind in ("csv", "parquet"):
        return (flat_files.read_csv if kind == "csv" else flat_files.read_parquet)(path, config)
    readers = {
        "minari": _read_minari,
        "hdf5": hdf5.read_hdf5,
        "pickle": pickles.read_pickle,
        "json": json_files.read_plain_json,
        "numpy": numpy_files.read_numpy,
    }
    return readers[kind](path)


def _read_minari(path: Path) -> Dataset:
    for file in (path / "data").glob("*.hdf5"):
        with hdf5.checked_file(file):
            pass
    for file in (path / "data").rglob("*.parquet"):
        flat_files.check_parquet(file)
    stored, episodes = load_dataset(path), []
    seen, done = stored.observation_space, stored.action_space
    observations = None if isinstance(seen, spaces.Box) else FlatObservations(seen)
    actions = None if isinstance(done, spaces.Box | spaces.Discrete) else FlatActions(done)
    if observations and observations.texts:
        log.warning(
            "%s: text is left out of the observation: %s.", path.name, ", ".join(observations.texts)
        )
    for number, each in enumerate(stored.episodes):
        if each.is_fragment:  # Only an import writes these, and it has checked them.
            episodes.append(each)
            continue
        columns = {
            "observations": observations.flatten_steps(each.observations)
            if observations
            else each.observations,
            "actions": actions.flatten_steps(each.actions) if actions else each.actions,
            "rewards": each.rewards,
            "terminals": each.terminals,
        }
        for own in episodes_from(columns, f"{path}, episode {number}"):
            episodes.append(replace(own, source=str(each.source)))
    seen = as_found(episodes, path).observation_space if observations else seen
    done = actions.space if actions else done
    return replace(stored, episodes=episodes, observation_space=seen, action_space=done)
