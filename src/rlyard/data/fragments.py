"""Storing the fragments of a shuffled log, concatenated in one HDF5 file.

Fragments are not episodes, and there may be millions of them. In Minari's layout each would need an
HDF5 group, which costs a millisecond and three kilobytes.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np

from rlyard.data.episodes import Episode


def write_fragments(path: Path, fragments: Sequence[Episode]) -> None:
    sources, numbers = np.unique([each.source for each in fragments], return_inverse=True)
    with h5py.File(path, "w") as file:
        for name in ("observations", "actions", "rewards"):
            file[name] = np.concatenate([getattr(each, name) for each in fragments])
        file["lengths"] = [len(each) for each in fragments]
        file["terminated"] = [each.terminated for each in fragments]
        file["has_last_observation"] = [each.has_last_observation for each in fragments]
        file["sources"], file["source_numbers"] = sources.tolist(), numbers


def read_fragments(path: Path) -> list[Episode]:
    with h5py.File(path, "r") as file:
        sources = file["sources"].asstr()[()]
        arrays = {name: file[name][()] for name in file}
    lengths, has_last = arrays["lengths"], arrays["has_last_observation"]
    observations = np.split(arrays["observations"], np.cumsum(lengths + has_last)[:-1])
    actions = np.split(arrays["actions"], np.cumsum(lengths)[:-1])
    rewards = np.split(arrays["rewards"], np.cumsum(lengths)[:-1])
    return [
        Episode(
            observations=observations[number],
            actions=actions[number],
            rewards=rewards[number],
            terminated=bool(arrays["terminated"][number]),
            source=sources[arrays["source_numbers"][number]],
            has_last_observation=bool(has_last[number]),
            is_fragment=True,
        )
        for number in range(len(lengths))
    ]
