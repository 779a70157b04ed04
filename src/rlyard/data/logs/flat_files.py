"""Reading a CSV, xlsx or Parquet file with one transition in each row."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute, parquet

from rlyard.data.episodes import Dataset
from rlyard.data.logs import csv_columns
from rlyard.data.logs.array_cells import holds_arrays, read_arrays
from rlyard.data.logs.columns import FLAGS, IDS, NAMES, REQUIRED, VECTORS, recognised
from rlyard.data.logs.config import LogsConfig
from rlyard.data.logs.steps import as_found, episodes_from
from rlyard.readers.tables import natural_order, plain_name, read_table
from rlyard.system.errors import UserError, suggestion
from rlyard.system.limits import MAX_DEPTH, MAX_LOG_BYTES, MAX_TABLE_BYTES, check_size

# Suffixes that are not vector components, as in action_prob.
_NOT_A_COMPONENT = re.compile(r"(log_?)?p(rob)?s?|(mask|dist|logits|in|out)(_.*)?")
_EXPECTED = "columns such as obs_0, action_0 and reward"
Places = dict[str, dict[str, int]]  # For each of our field names: component label -> column index.


def _part_of(header: str) -> tuple[str, str] | None:
    """Return the vector and component that a header names: `obs_3` gives (observations, 3).

    A component may also have a name, as in `obs_hour`.
    """
    name = plain_name(header)
    if name.endswith("_next"):  # As in obs_hour_next.
        name = f"next_{name.removesuffix('_next')}"
    for ours in VECTORS:
        if found := re.fullmatch(rf"(?:{'|'.join(NAMES[ours])})(?:_(.+)|(\d*))", name):
            return ours, found[1] or found[2]
    return None


def _is_known(config: LogsConfig) -> Callable[[str], bool]:
    named = set(map(plain_name, (*config.observations, *config.actions, config.reward or "reward")))
    return lambda cell: bool(plain_name(cell) in named or _part_of(cell) or recognised([cell]))


def _places(header: Sequence[str], config: LogsConfig, path: Path) -> Places:
    columns = defaultdict(list)
    for index, name in enumerate(header):
        columns[plain_name(name)].append(index)

    def column(name: str) -> int:
        if len(found := columns.get(plain_name(name), [])) != 1:
            hint = "" if found else " " + suggestion(name, header)
            raise UserError(f"{path} needs exactly one column named {name}.{hint}")
        return found[0]

    given = {"observations": config.observations, "actions": config.actions}
    given["rewards"] = (config.reward,) if config.reward else ()
    places = {ours: {plain_name(n): column(n) for n in names} for ours, names in given.items()}
    taken = {index for parts in places.values() for index in parts.values()}
    free = [name for index, name in enumerate(header) if index not in taken]
    for ours in VECTORS:
        if not places.get(ours):
            places[ours] = {label: column(name) for label, name in _parts(ours, free, path).items()}
    for ours, key in recognised(free).items():
        if ours not in VECTORS and not places.get(ours):
            places[ours] = {"": column(key)}
    for ours in REQUIRED:
        if not places[ours]:
            option = ours.removesuffix("s") if ours == "rewards" else ours
            raise UserError(
                f"{path} has no {ours} among its columns. Call them as in obs_0, action_0 and "
                f"reward, or name yours with --{option} (in params.yaml or Python, {option})."
            )
    seen, after = places["observations"], places["next_observations"]
    if config.observations:
        later = [(label, name) for label in seen for name in (f"{label}_next", f"next_{label}")]
        own = {label: column(name) for label, name in later if name in columns}
        # Otherwise pair obs_hour with next_obs_hour, or the first named column with next_obs_0.
        labels = [(_part_of(label) or ("", str(place)))[1] for place, label in enumerate(seen)]
        after = own or {
            k: after[label] for k, label in zip(seen, labels, strict=True) if label in after
        }
    if after and set(after) != set(seen):
        label = min(set(after) ^ set(seen))
        raise UserError(f"{path}: only one of the observation and the next has a part {label}.")
    places["next_observations"] = {label: after[label] for label in seen if after}
    return {ours: parts for ours, parts in places.items() if parts}


def _stem(header: str, label: str) -> str:
    """Return a header without its component: `obs_3` and `obs_3_next` give `obs`."""
    return plain_name(header).removesuffix("_next").removesuffix(label).rstrip("_")


def _parts(ours: str, header: Sequence[str], path: Path) -> dict[str, str]:
    """Return one vector's headers by label, in numerical order or else in the file's order."""
    found = [
        (part[1], name)
        for name in header
        if (part := _part_of(name)) and part[0] == ours and not _NOT_A_COMPONENT.fullmatch(part[1])
    ]
    kinds = {(_stem(name, label), label.isdigit(), not label): name for label, name in found}
    if len(kinds) > 1 or len(dict(found)) < len(found):
        option = ours.removeprefix("next_")
        raise UserError(
            f"{path}: it is unclear which of {', '.join(kinds.values())} and the like are the "
            f"{ours}. Name them with --{option} (in params.yaml, {option})."
        )
    is_numbered = any(label.isdigit() for label, _ in found)
    return dict(sorted(found, key=lambda each: natural_order(each[0])) if is_numbered else found)


def _dataset(
    path: Path,
    header: Sequence[str],
    places: Places,
    read: Callable[[str, int], np.ndarray],
    line: Callable[[int], int],
) -> Dataset:
    columns = {}
    for ours, parts in places.items():
        each = (read(ours, column) for column in parts.values())
        with np.errstate(over="ignore"):  # Overflow gives infinity, which is rejected later.
            arrays = [a.astype(np.float32) if ours in VECTORS else a for a in each]
        columns[ours] = (
            arrays[0]
            if list(parts) == [""]
            else np.column_stack([a.reshape(len(a), -1) if a.ndim > 2 else a for a in arrays])
        )

    def locate(ours: str, row: int) -> str:
        own = list(places[ours].values())
        worst = int(np.isfinite(np.ravel(columns[ours][row])).argmin())
        return f"{path}, column '{header[own[min(worst, len(own) - 1)]]}', row {line(row)}"

    def names_of(ours: str) -> tuple[str, ...]:
        labels = tuple(places[ours])
        named = all(label and not label.isdigit() for label in labels)
        return labels if named and columns[ours].shape[1:] == (len(labels),) else ()

    data = as_found(episodes_from(columns, str(path), locate), path, names_of("observations"))
    return replace(data, action_names=names_of("actions"))


def read_csv(path: Path, config: LogsConfig) -> Dataset:
    table = read_table(path, _is_known(config), _EXPECTED, limit=MAX_LOG_BYTES)
    places = _places(table.header, config, path)
    if not table.rows:
        raise UserError(f"{path} holds no steps.")
    measured = [column for ours in REQUIRED for column in places[ours].values()]
    csv_columns.refuse_totals(table, measured, {c for own in places.values() for c in own.values()})

    def read(ours: str, column: int) -> np.ndarray:
        if ours in IDS:
            return csv_columns.read_ids(table, column)
        if ours in FLAGS:
            return csv_columns.read_flags(table, column)
        if ours == "step":
            return csv_columns.read_steps(table, column)
        return csv_columns.read_values(table, column, allow_blank=ours == "next_observations")

    return _dataset(path, table.header, places, read, table.lines.__getitem__)


@contextmanager
def _reading_parquet(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise UserError(f"{path} is not a readable Parquet file ({str(error)[:200]}).") from None


def check_parquet(path: Path) -> None:
    with _reading_parquet(path):
        metadata, size = parquet.read_metadata(path), 0
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns)):
                # Run-length and dictionary encoding make even the uncompressed pages small.
                size += max(chunk.total_uncompressed_size, 4 * chunk.num_values)
    check_size(size, MAX_LOG_BYTES, f"{path}, unpacked,")


def read_parquet(path: Path, config: LogsConfig) -> Dataset:
    check_parquet(path)
    with _reading_parquet(path):
        schema = parquet.read_schema(path)
        header, places = schema.names, _places(schema.names, config, path)
        # Keep text dictionary-encoded, or one long id would be copied into each of its rows.
        texts = [field.name for field in schema if re.search("string|binary", str(field.type))]
        with parquet.ParquetFile(path, read_dictionary=texts) as file:

            def read(ours: str, column: int) -> np.ndarray:
                name = header[column]
                return _as_array(file.read([name])[name], ours, f"{path}, column '{name}'")

            return _dataset(path, header, places, read, lambda row: row + 1)


def _are_printed_arrays(values: Any) -> bool:
    """Return whether a dictionary-encoded column holds printed arrays, within the size limit."""
    if not (pa.types.is_dictionary(values.type) and "string" in str(values.type.value_type)):
        return False
    size = compute.sum(compute.binary_length(values.dictionary).take(values.indices)).as_py() or 0
    return size <= MAX_TABLE_BYTES and holds_arrays(values.dictionary)


def _as_array(column: Any, ours: str, where: str) -> np.ndarray:
    """Convert a Parquet column to an array. Lists become axes, and missing numbers become NaN."""
    values, shape = column.combine_chunks(), [len(column)]
    if ours == "next_observations" and 0 < values.null_count < len(values):
        known = _as_array(column.drop_null(), ours, where)
        whole = np.full((len(values), *known.shape[1:]), np.nan)
        whole[np.asarray(values.is_valid())] = known
        return whole
    while hasattr(values, "value_lengths") and len(shape) <= MAX_DEPTH:
        lengths = values.value_lengths().fill_null(-1).to_numpy()
        ragged = (lengths != lengths[:1]) | (lengths < 0)
        if ragged.any():
            line = ragged.argmax() // np.prod(shape[1:], dtype=int) + 1
            raise UserError(f"{where}, row {line}: the lists differ in length.")
        values, shape = values.flatten(), [*shape, int(lengths[0]) if len(lengths) else 0]
    kind = values.type
    if pa.types.is_floating(kind) or pa.types.is_boolean(kind) or pa.types.is_integer(kind):
        if ours not in IDS:
            numbers = values.cast(pa.float64(), safe=False)
            return numbers.to_numpy(zero_copy_only=False).reshape(shape)
    elif ours not in (*IDS, *FLAGS):
        if len(shape) == 1 and _are_printed_arrays(values):
            texts = values.cast(pa.string())
            return read_arrays(texts.fill_null(""), lambda row: f"{where}, row {row + 1}", False)
        raise UserError(f"{where} holds {kind}, not numbers.")
    coded = compute.dictionary_encode(values)
    codes = coded.indices.fill_null(-1).to_numpy()
    if ours in IDS:
        return np.where(codes < 0, np.nan, codes).reshape(shape)
    truths = [csv_columns.truth_of(str(word)) for word in coded.dictionary.to_pylist()]
    return np.array([*truths, np.nan])[codes].reshape(shape)
