"""`rlyard data import` on the default run's amount of data, and on ten times as much.

    python benchmarks/import_scale.py FOLDER [FORMAT...]

The steps are random numbers in the district's shapes. It fails if ten times the data takes over
twelve times the CPU time or the memory. FOLDER needs 5 GB.
"""

from __future__ import annotations

import base64
import json
import os
import pickle
import shutil
import subprocess
import sys
from collections.abc import Callable
from multiprocessing import Process
from pathlib import Path

import h5py
import lz4.frame
import numpy as np
import pyarrow as pa
from figures import checking, new_parser
from gymnasium.spaces import Box
from pyarrow import csv, parquet

from rlyard.data.episodes import Dataset, Episode
from rlyard.data.logs.pickles import FIELDS, write_pickle
from rlyard.data.storage import save_dataset

EPISODES, LENGTH, OBSERVATIONS, MOST_GROWTH = 913, 720, 28, 12


def made_up(times: int) -> Dataset:
    rng = np.random.default_rng(0)
    shapes = (LENGTH + 1, OBSERVATIONS), (LENGTH, 1), (LENGTH,)
    episodes = [
        Episode(*(rng.random(shape, np.float32).round(3) for shape in shapes))
        for _ in range(EPISODES * times)
    ]
    return Dataset(episodes, Box(0, 1, (OBSERVATIONS,)), Box(0, 1, (1,)))


def column(data: Dataset, name: str) -> np.ndarray:
    return np.concatenate([getattr(each, name)[:LENGTH] for each in data.episodes])


def as_hdf5(data: Dataset, path: Path) -> None:
    with h5py.File(path, "w") as file:
        for name in (*FIELDS, "truncations"):
            file[name] = column(data, name)


def as_table(data: Dataset) -> pa.Table:
    columns = {name: column(data, name) for name in ("rewards", "truncations")}
    for name in FIELDS[:3]:
        columns |= {f"{name}_{i}": own for i, own in enumerate(column(data, name).T.copy())}
    return pa.table(columns)


def as_rllib(data: Dataset, path: Path) -> None:
    def packed(array: np.ndarray) -> str:
        return base64.b64encode(lz4.frame.compress(pickle.dumps(array))).decode()

    with path.open("w") as file:
        for number, each in enumerate(data.episodes):
            batch = {
                "obs": packed(each.observations[:-1]),
                "new_obs": packed(each.observations[1:]),
            }
            plain = {"actions": each.actions.tolist(), "rewards": each.rewards.tolist()}
            print(json.dumps(batch | plain | {"eps_id": [number] * LENGTH}), file=file)


WRITERS: dict[str, Callable[[Dataset, Path], None]] = {
    "minari": save_dataset,
    "hdf5": as_hdf5,
    "pkl": write_pickle,
    "json": as_rllib,
    "parquet": lambda data, path: parquet.write_table(as_table(data), path),
    "csv": lambda data, path: csv.write_csv(as_table(data), path),
}


def write(kind: str, times: int, path: Path) -> None:
    WRITERS[kind](made_up(times), path)


def measure(folder: Path, kind: str, times: int) -> tuple[float, float]:
    """Import a made-up log, and return the CPU seconds and the peak MB that this took."""
    folder.mkdir(parents=True)
    writer = Process(target=write, args=(kind, times, folder / f"log.{kind}"))
    writer.start()  # A separate process writes it, so the import doesn't inherit its memory.
    writer.join()
    command = [sys.executable, "-m", "rlyard", "data", "import", f"log.{kind}", "--to", "imported"]
    with (folder / "printed").open("w") as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        usage = os.wait4(process.pid, 0)[2]
    if f"{EPISODES * times * LENGTH:,} steps" not in (printed := (folder / "printed").read_text()):
        sys.exit(f"The import failed:\n{printed}")
    shutil.rmtree(folder)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("formats", nargs="*", default=list(WRITERS))
    arguments = parser.parse_args()
    with checking(__file__, arguments.publish) as figures:
        for kind in arguments.formats:
            sizes = {f"x{n}": measure(arguments.folder / f"{kind}-{n}", kind, n) for n in (1, 10)}
            figures.growth(kind, sizes, MOST_GROWTH)


if __name__ == "__main__":
    main()
