"""Data sets on disk, in Minari's HDF5 format."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

import minari
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from rlyard.data.episodes import Dataset, Episode
from rlyard.system.errors import UserError
from rlyard.system.files import atomic_folder, check_version, read_json

FORMAT_VERSION = 1
MARKER = "data/metadata.json"


def save_dataset(
    dataset: Dataset, path: str | os.PathLike[str], episodes: Iterable[Episode] | None = None
) -> None:
    """Write a folder that Minari opens. `episodes` streams in place of the data set's own."""
    sources = []

    def buffer(episode: Episode) -> EpisodeBuffer:
        sources.append({"source": episode.source})
        return EpisodeBuffer(
            observations=episode.observations,
            actions=episode.actions,
            rewards=episode.rewards,
            terminations=episode.terminals,
            truncations=episode.truncations,
        )

    with atomic_folder(Path(path), marker=MARKER) as folder:
        storage = MinariStorage.new(
            folder / "data", dataset.observation_space, dataset.action_space, jpeg_encoding=False
        )
        storage.update_episodes(map(buffer, dataset.episodes if episodes is None else episodes))
        storage.update_episode_metadata(sources)
        storage.update_metadata(
            {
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
