"""RLlib's offline files: one JSON batch a line, plain or zipped."""

from __future__ import annotations

import base64
import json
import pickle
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import lz4.frame
import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Discrete

from rlyard.data.episodes import Dataset, Episode
from rlyard.data.logs.steps import episodes_from
from rlyard.data.remote import PathLike, fetched
from rlyard.data.safe_pickle import load_arrays
from rlyard.system.errors import UserError
from rlyard.system.files import decode_text, lines_of
from rlyard.system.limits import MAX_LINE_BYTES, MAX_LOG_BYTES, check_archive, check_size

# The limit for one decompressed column in one line. RLlib's own files are 64 MB.
MAX_COLUMN_BYTES = 1 << 30
Columns = dict[str, np.ndarray]  # Keyed by the names that `episodes_from` takes.
_NAMES = {
    "obs": "observations",
    "new_obs": "next_observations",
    "actions": "actions",
    "rewards": "rewards",
    "eps_id": "episode",
    "agent_index": "agent",
}


def read_rllib_json(
    paths: PathLike | Sequence[PathLike],
    observation_space: Space,
    action_space: Space,
    actions_normalized: bool = False,
) -> Dataset:
    """Read files, folders, globs or URLs. Episodes may be interleaved, or span lines and files.

    `actions_normalized` says that the files hold actions in [-1, 1] rather than in the space's
    own scale. Either way they come back in the space's scale, clipped as an environment clips.
    """
    with fetched(paths) as found:
        return _read(_files_in(found), observation_space, action_space, actions_normalized)


def read_as_found(files: list[Path]) -> Dataset:
    """Read files without an environment. The spaces are unbounded, in the first batch's shapes."""
    for where, batch in _batches(files):
        shapes = [
            _array(batch.get(name, []), f"{where}: {name}", np.float32).shape[1:]
            for name in ("obs", "actions")
        ]
        if 0 in (*shapes[0], *shapes[1]):
            raise UserError(f"{where}: a step has no observation or no action.")
        return _read(files, Box(-np.inf, np.inf, shapes[0]), Box(-np.inf, np.inf, shapes[1]), False)
    raise UserError(f"{files[0]}: the files hold no steps.")


def _read(
    files: list[Path], observation_space: Space, action_space: Space, actions_normalized: bool
) -> Dataset:
    parts: dict[str, list[np.ndarray]] = defaultdict(list)
    sizes: dict[str, int] = defaultdict(int)
    for number, (where, batch) in enumerate(_batches(files)):
        columns = _columns(batch, where, observation_space, action_space)
        file = where.rpartition(", line ")[0].partition(".zip/")[0]
        sizes[file] += sum(values.nbytes for values in columns.values())
        check_size(sizes[file], MAX_LOG_BYTES, f"{file}, unpacked,")
        if "new_obs" not in batch:
            # Ids repeat between recordings. With no observations to confirm a join, an episode
            # stays within its file or, if it has no id, within its line.
            recording = len(sizes) if "eps_id" in batch else number
            columns["environment"] = np.full(len(columns["rewards"]), recording)
        if parts and parts.keys() != columns.keys():
            raise UserError(f"{where}: the column new_obs is in some lines, and missing in others.")
        for name, values in columns.items():
            parts[name].append(values)
    joined = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
    if not joined or not (episodes := episodes_from(joined, str(files[0]))):
        raise UserError(f"{files[0]}: the files hold no steps.")
    episodes = [_in_space(each, action_space, actions_normalized) for each in episodes]
    return Dataset(episodes, observation_space, action_space)


def _files_in(paths: list[Path]) -> list[Path]:
    files = []
    for path in paths:
        inside = sorted(path.iterdir()) if path.is_dir() else []
        found = [p for p in inside if p.suffix in (".json", ".zip") and p.name[0] != "."]
        if path.is_dir() and not found:
            raise UserError(f"{path}: found no .json or .zip file there.")
        files += found or [path]
    return files


def _lines(file: Path) -> Iterator[tuple[str, str]]:
    def numbered(name: object, text: str) -> Iterator[tuple[str, str]]:
        for number, line in enumerate(lines_of(text), 1):
            check_size(len(line), MAX_LINE_BYTES, f"{name}, line {number}")
            if line.strip():
                yield f"{name}, line {number}", line

    try:
        if file.suffix.lower() != ".zip":
            check_size(file.stat().st_size, MAX_LOG_BYTES, file)
            yield from numbered(file, decode_text(file.read_bytes(), file))
            return
        with zipfile.ZipFile(file) as archive:
            check_archive(archive, MAX_LOG_BYTES, file)
            for name in sorted(archive.namelist()):
                if name.endswith(".json") and not Path(name).name.startswith("."):
                    where = f"{file}/{name}"
                    with archive.open(name) as member:
                        # With a size given, no more is unpacked than the archive declares.
                        size = archive.getinfo(name).file_size
                        text = decode_text(member.read(size), where)
                    yield from numbered(where, text)
    except (OSError, EOFError, RuntimeError, UnicodeError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{file} can't be read: {error}.") from None


def _batches(files: list[Path]) -> Iterator[tuple[str, dict[str, Any]]]:
    for file in files:
        for where, line in _lines(file):
            try:
                record = json.loads(line)
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                raise UserError(f"{where}: not a JSON object. RLlib writes one batch a line.")
            if record.get("type") == "MultiAgentBatch":
                batches = record.get("policy_batches")
                if not isinstance(batches, dict) or len(batches) != 1:
                    raise UserError(f"{where}: policy_batches must hold exactly one policy.")
                (record,) = batches.values()
            yield where, record if isinstance(record, dict) else {}


def _array(value: Any, where: str, dtype: type, room: int = MAX_COLUMN_BYTES) -> np.ndarray:
    try:
        if isinstance(value, str):
            unpacker = lz4.frame.LZ4FrameDecompressor()
            payload = unpacker.decompress(base64.b64decode(value), max_length=room)
            if not unpacker.eof:
                raise ValueError("it is cut off, or the column is over the limit of 1 GiB")
            value = load_arrays(payload)
        elif isinstance(value, list) and value and isinstance(value[0], str) and len(value[0]) > 24:
            each = max(room // len(value), 1)  # Packed step by step.
            value = [_array(str(item), where, dtype, each) for item in value]
        with np.errstate(over="ignore"):  # Overflow gives infinity, which is rejected below.
            array: np.ndarray = np.asarray(value, dtype=dtype)
    except (ValueError, TypeError, OverflowError, RuntimeError, pickle.UnpicklingError) as error:
        raise UserError(f"{where} is not an array of numbers: {error}.") from None
    if array.ndim == 0 or not np.isfinite(array).all():
        raise UserError(f"{where} must be a list of finite numbers.")
    return array


def _columns(batch: dict[str, Any], where: str, observations: Space, actions: Space) -> Columns:
    shapes = {"rewards": (), "obs": observations.shape, "actions": actions.shape}
    if "new_obs" in batch:
        shapes["new_obs"] = observations.shape
    flags = ("dones", "terminateds", "truncateds", "eps_id", "agent_index")
    shapes |= {name: () for name in flags if name in batch}
    columns: Columns = {}
    for name, shape in shapes.items():
        if name not in batch:
            raise UserError(f"{where}: the column {name} is missing.")
        dtype = np.int64 if name in flags else np.float32
        array = _array(batch[name], f"{where}: {name}", dtype)
        expected = (len(columns.get("rewards", array)), *(shape or ()))
        if len(array) != expected[0] or array.size != np.prod(expected):
            raise UserError(
                f"{where}: {name} has shape {array.shape}, but this environment needs {expected}."
            )
        columns[name] = array.reshape(expected)
    if isinstance(actions, Discrete):
        legal = int(actions.start) + np.arange(int(actions.n))
        if not np.isin(columns["actions"], legal).all():
            raise UserError(f"{where}: actions has values outside {actions}.")
    zeros = np.zeros(len(columns["rewards"]), np.int64)
    columns = dict.fromkeys(flags, zeros) | columns
    if "terminateds" not in batch:  # Older files can't tell a time limit from a true end.
        columns["terminateds"] = columns["dones"] & ~columns["truncateds"]
    renamed = {ours: columns[theirs] for theirs, ours in _NAMES.items() if theirs in columns}
    ends = columns["dones"] | columns["terminateds"] | columns["truncateds"]
    return renamed | {"terminals": columns["terminateds"] != 0, "ends": ends != 0}


def _in_space(episode: Episode, space: Space, normalized: bool) -> Episode:
    actions = episode.actions
    if isinstance(space, Box):
        if normalized and space.is_bounded():
            actions = space.low + (actions + 1) / 2 * (space.high - space.low)
        actions = np.clip(actions, space.low, space.high)
    return replace(episode, actions=actions.astype(space.dtype))
