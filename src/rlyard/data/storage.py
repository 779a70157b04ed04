"""Data sets on disk, in Minari's HDF5 format."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import minari
from minari.dataset.minari_storage import MinariStorage

from rlyard.data.episodes import Dataset, Episode
from rlyard.system.errors import UserError
from rlyard.system.files import atomic_folder, check_version, read_json

FORMAT_VERSION = 1
MARKER, _STEPS = "data/metadata.json", "data/main_data.hdf5"


def save_dataset(
    dataset: Dataset, path: str | os.PathLike[str], episodes: Iterable[Episode] | None = None
) -> None:
    """Write a Minari data set. If given, `episodes` is streamed in place of `dataset.episodes`."""
    with atomic_folder(Path(path), marker=MARKER) as folder:
        storage = MinariStorage.new(
            folder / "data", dataset.observation_space, dataset.action_space, jpeg_encoding=False
        )
        totals = _write_episodes(
            folder / _STEPS, dataset.episodes if episodes is None else episodes
        )
        storage.update_metadata(
            totals
            | {
                "dataset_size": storage.get_size(),
                "dataset_id": "rlyard/offline-v0",
                "minari_version": minari.__version__,
                "rlyard": {
                    "format_version": FORMAT_VERSION,
                    "observation_names": dataset.observation_names,
                    "periods": dataset.periods,
                    "conditions": dataset.conditions,
                },
            }
        )


def _write_episodes(path: Path, episodes: Iterable[Episode]) -> dict[str, int]:
    """Write Minari's layout directly. Its writer makes arrays resizable, which is twice as slow."""
    count = steps = 0
    with h5py.File(path, "a", track_order=True) as file:
        for episode in episodes:
            group = file.create_group(f"episode_{count}")
            group.attrs.update(id=count, total_steps=len(episode), source=episode.source)
            arrays = {
                "observations": episode.observations,
                "actions": episode.actions,
                "rewards": episode.rewards,
                "terminations": episode.terminals,
                "truncations": episode.truncations,
            }
            _write_arrays(group, arrays)
            count, steps = count + 1, steps + len(episode)
    return {"total_episodes": count, "total_steps": steps}


def _write_arrays(group: h5py.Group, arrays: dict[str, Any]) -> None:
    for name, values in arrays.items():
        if isinstance(values, tuple):
            values = {f"_index_{index}": part for index, part in enumerate(values)}
        if isinstance(values, dict):
            _write_arrays(group.create_group(name), values)
        else:
            group.create_dataset(name, data=values)


def load_dataset(path: str | os.PathLike[str]) -> Dataset:
    """Open a Minari data set: ours, or any other that stores its spaces."""
    file = Path(path) / MARKER
    metadata = read_json(file)
    if not isinstance(metadata, dict) or not {"observation_space", "action_space"} <= set(metadata):
        raise UserError(
            f"{file} stores no spaces, so Minari would run the code of the environment that it "
            "names. Save the data set again with its spaces."
        )
    ours = metadata.get("rlyard", {"format_version": FORMAT_VERSION})
    check_version(ours, FORMAT_VERSION, file)
    try:
        storage = MinariStorage.read(file.parent)
        indices = range(storage.total_episodes)
        sources = [each.get("source", "") for each in storage.get_episode_metadata(indices)]
        episodes = [
            Episode(e["observations"], e["actions"], e["rewards"], bool(e["terminations"][-1]), who)
            for e, who in zip(storage.get_episodes(indices), sources, strict=True)
        ]
    except (OSError, LookupError, AssertionError, TypeError, ValueError) as error:
        raise UserError(f"{path}: the data set is damaged ({error!r}).") from None
    return Dataset(
        episodes,
        storage.observation_space,
        storage.action_space,
        tuple(ours.get("observation_names", ())),
        ours.get("periods", {}),
        ours.get("conditions", {}),
    )
