"""Data sets on disk, in Minari's HDF5 format.

Minari needs an observation after every step. A last step that has none is therefore kept in its
episode's attributes, and other programs see only the whole transitions before it. Nor do they see
fragments, which have a file of their own.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import minari
import numpy as np
from minari.dataset.minari_storage import MinariStorage

from rlyard.data.episodes import Dataset, Episode
from rlyard.data.fragments import read_fragments, write_fragments
from rlyard.system.errors import UserError
from rlyard.system.files import atomic_folder, check_version, read_json

FORMAT_VERSION = 2
MARKER, _STEPS = "data/metadata.json", "data/main_data.hdf5"
_FRAGMENTS = "fragments.hdf5"  # Beside the steps.
# An imported episode's source is its file's name. These formats need not have next observations.
_IMPORTED = re.compile(r".*\.(csv|tsv|xls[xm]|parquet|pq|hdf5|h5|pkl|pickle|p)", re.IGNORECASE)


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
                    "action_values": dataset.action_values,
                },
            }
        )


def _write_episodes(path: Path, episodes: Iterable[Episode]) -> dict[str, int]:
    """Write Minari's layout directly. Its writer makes arrays resizable, which is twice as slow."""
    count, steps, fragments = 0, 0, []
    with h5py.File(path, "a", track_order=True) as file:
        for whole in episodes:
            if whole.is_fragment:
                fragments.append(whole)
                continue
            group, episode = file.create_group(f"episode_{count}"), whole.whole_transitions()
            if not whole.has_last_observation:
                group.attrs.update(
                    last_action=whole.actions[-1],
                    last_reward=whole.rewards[-1],
                    last_terminated=whole.terminated,
                )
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
    if fragments:
        write_fragments(path.with_name(_FRAGMENTS), fragments)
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
        pairs = zip(
            storage.get_episodes(indices), storage.get_episode_metadata(indices), strict=True
        )
        episodes = [_episode(arrays, attributes) for arrays, attributes in pairs]
        if (fragments := file.with_name(_FRAGMENTS)).exists():
            episodes += read_fragments(fragments)
    except (OSError, LookupError, AssertionError, TypeError, ValueError) as error:
        raise UserError(f"{path}: the data set is damaged ({error!r}).") from None
    if ours["format_version"] == 1:
        episodes = _without_repeated_ends(episodes)
    return Dataset(
        episodes,
        storage.observation_space,
        storage.action_space,
        tuple(ours.get("observation_names", ())),
        ours.get("periods", {}),
        ours.get("conditions", {}),
        action_values=tuple(map(tuple, ours.get("action_values", ()))),
    )


def _episode(arrays: dict[str, Any], attributes: dict[str, Any]) -> Episode:
    actions, rewards = arrays["actions"], arrays["rewards"]
    has_last_observation = "last_action" not in attributes
    if has_last_observation:
        terminated = arrays["terminations"][-1]
    else:
        actions = np.concatenate([actions, np.array([attributes["last_action"]], actions.dtype)])
        rewards = np.concatenate([rewards, np.array([attributes["last_reward"]], rewards.dtype)])
        terminated = attributes["last_terminated"]
    return Episode(
        observations=arrays["observations"],
        actions=actions,
        rewards=rewards,
        terminated=bool(terminated),
        source=attributes.get("source", ""),
        has_last_observation=has_last_observation,
    )


def _without_repeated_ends(episodes: list[Episode]) -> list[Episode]:
    """Remove the repeated observation with which format 1 padded episodes that lacked their last.

    That format padded either all of a file's episodes, or none.
    """
    padded = {each.source for each in episodes if _IMPORTED.fullmatch(each.source)}
    for each in episodes:
        if each.source in padded and not np.array_equal(*each.observations[-2:]):
            padded.remove(each.source)
    return [
        replace(each, observations=each.observations[:-1], has_last_observation=False)
        if each.source in padded
        else each
        for each in episodes
    ]
