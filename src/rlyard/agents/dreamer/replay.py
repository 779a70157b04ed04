"""Episodes on disk and in memory, up to a capacity, and sequences drawn from them.

`online_share` limits the offline data. A teacher may act on more history than the model gets, and
in its data an action then seems to cause what it only anticipates.
"""

from __future__ import annotations

import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rlyard.agents.dreamer.config import BatchShape, ReplayConfig
from rlyard.system.errors import DamagedFileError, UserError
from rlyard.system.files import atomic_file, read_versioned, write_json

FORMAT_VERSION = 1
_NOT_RECENT = 0.9  # The share of the replay's steps that come before the recent ones.
_STAMP, _FILE = "replay.json", re.compile(r"episode-(\d+)\.npz")

# Each array has a row for the first observation, and then one a step. A row holds the action and
# the reward that led to its observation. A row that `is_terminal` and not `is_last` is a log's
# termination whose observation is missing, and holds a filler in its place.
Arrays = Mapping[str, np.ndarray]


def steps_in(episode: Arrays) -> int:
    return len(episode["reward"]) - 1


def _ends_unseen(episode: Arrays) -> bool:
    return bool(
        "is_terminal" in episode and episode["is_terminal"][-1] and not episode["is_last"][-1]
    )


class Replay:
    """The replay buffer. It holds the episodes numbered `span`, and drops the oldest when full.

    The files stay until `delete_unused_files`, since the last checkpoint may still need them.
    """

    def __init__(self, folder: Path, config: ReplayConfig, span: Sequence[int] = (0, 0)) -> None:
        self._folder, self._config, (self._first, end) = folder, config, span
        stamp = folder / _STAMP
        if stamp.exists():
            read_versioned(stamp, FORMAT_VERSION)
        else:
            write_json(stamp, {"format_version": FORMAT_VERSION})
        self.episodes = [self._read(number) for number in range(self._first, end)]
        self.steps = sum(map(steps_in, self.episodes))
        self._has_unseen_ends = any(map(_ends_unseen, self.episodes))
        self._rows = np.array([len(each["reward"]) for each in self.episodes], int)

    @classmethod
    def reopen(cls, folder: Path, config: ReplayConfig) -> Replay:
        """Open the episodes that the folder held at its last `delete_unused_files`."""
        stored = (
            read_versioned(folder / _STAMP, FORMAT_VERSION) if (folder / _STAMP).exists() else {}
        )
        return cls(folder, config, stored.get("span", (0, 0)))

    @property
    def span(self) -> tuple[int, int]:
        return self._first, self._first + len(self.episodes)

    def _path(self, number: int) -> Path:
        return self._folder / f"episode-{number:08}.npz"

    def _read(self, number: int) -> Arrays:
        try:
            with np.load(self._path(number)) as arrays:
                return dict(arrays)
        except (FileNotFoundError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise DamagedFileError(self._path(number), error) from None
        except OSError as error:
            raise UserError(f"{self._path(number)} can't be read ({error}).") from None

    def add(self, episode: Arrays) -> None:
        has_images = any(values.ndim > 2 for values in episode.values())
        compression = zipfile.ZIP_DEFLATED if has_images else zipfile.ZIP_STORED
        # np.savez would take an observation named `file` for its own argument.
        with (
            atomic_file(self._path(self.span[1])) as draft,
            zipfile.ZipFile(draft, "w", compression) as archive,
        ):
            for key, values in episode.items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.save(member, values)
        self.episodes.append(episode)
        self.steps += steps_in(episode)
        self._has_unseen_ends |= _ends_unseen(episode)
        while 0 < self._config.capacity < self.steps and len(self.episodes) > 1:
            self.steps -= steps_in(self.episodes.pop(0))
            self._first += 1
        self._rows = np.append(self._rows, len(episode["reward"]))[-len(self.episodes) :]

    def delete_unused_files(self) -> None:
        """Delete the files of episodes that the replay doesn't hold."""
        write_json(self._folder / _STAMP, {"format_version": FORMAT_VERSION, "span": self.span})
        for path in self._folder.iterdir():
            if (match := _FILE.fullmatch(path.name)) and int(match[1]) not in range(*self.span):
                path.unlink()

    def sample(
        self,
        shape: BatchShape,
        rng: np.random.Generator,
        ongoing: Sequence[Arrays] = (),
        offline: int = 0,
    ) -> dict[str, np.ndarray]:
        """Draw (length, batch, ...) arrays. Each sequence joins parts of episodes end to end.

        Each part starts with `is_first`, so no state, reward or action leaks from one to the next.
        The episodes numbered `offline` and later get at least `online_share` of the draws.
        """
        draw = self._even_parts if self._config.by_length else self._parts
        parts, batch = list(draw(shape, rng, ongoing, offline)), {}
        for key in parts[0][0]:
            joined = np.concatenate([episode[key][rows] for episode, rows in parts])
            batch[key] = _by_time(joined, shape).copy()
        return self._marked(batch) | {"is_first": _is_first(parts, shape)}

    def _marked(self, batch: dict[str, Any]) -> dict[str, Any]:
        """Add `is_unseen` for the rows that have no observation, if the replay has any."""
        if not self._has_unseen_ends:
            return batch
        return batch | {"is_unseen": batch["is_terminal"] & ~batch["is_last"]}

    def _parts(
        self, shape: BatchShape, rng: np.random.Generator, ongoing: Sequence[Arrays], offline: int
    ) -> Iterator[tuple[Arrays, slice]]:
        """Yield the episodes and their rows that fill one sequence after another."""
        config, episodes = self._config, [*self.episodes, *ongoing] if ongoing else self.episodes
        held = max(offline - self._first, 0)
        old, new = episodes[:held], episodes[held:]
        favours_new = 0 < len(new) < config.online_share * len(episodes)
        longest = min(config.maxlen or shape.length, shape.length)
        for _ in range(shape.batch):
            row = 0
            while row < shape.length:
                pool = episodes
                if favours_new:
                    pool = new if rng.random() < config.online_share else old
                episode = pool[rng.integers(len(pool))]
                rows = len(episode["reward"])
                wanted = int(rng.integers(min(config.minlen, longest), longest + 1))
                length = min(wanted, rows, shape.length - row)
                # A start that would overrun is moved back, which shows the model more endings.
                starts = rows - length + 1 + length * config.prioritize_ends
                start = min(int(rng.integers(starts)), rows - length)
                yield episode, slice(start, start + length)
                row += length

    def _even_parts(
        self, shape: BatchShape, rng: np.random.Generator, ongoing: Sequence[Arrays], offline: int
    ) -> Iterator[tuple[Arrays, slice]]:
        """Yield parts in which every row is equally likely, at the ends of episodes too.

        A sequence starts at any row. If its episode ends, it goes on from the start of another.
        """
        episodes, config = [*self.episodes, *ongoing], self._config
        rows = np.append(self._rows, [len(each["reward"]) for each in ongoing]).astype(int)
        ends, held = rows.cumsum(), max(offline - self._first, 0)
        first_new = ends[held - 1] if held else 0
        favours_new = 0 < ends[-1] - first_new < config.online_share * ends[-1]
        pools = np.tile([0, len(episodes)], (shape.batch, 1))  # The episodes for each sequence.
        if favours_new:
            is_new = rng.random(shape.batch) < config.online_share
            pools[is_new, 0] = pools[~is_new, 1] = held
        if config.recent_share:
            first_recent = max(ends.searchsorted(_NOT_RECENT * ends[-1]), held * (held < len(rows)))
            pools[rng.random(shape.batch) < config.recent_share] = first_recent, len(episodes)
        places = rng.integers(*np.append(0, ends)[pools].T)
        numbers = ends.searchsorted(places, "right")
        starts = places - (ends - rows)[numbers]
        for number, start, pool in zip(numbers.tolist(), starts.tolist(), pools, strict=True):
            missing = shape.length
            while missing:
                length = min(int(rows[number]) - start, missing)
                yield episodes[number], slice(start, start + length)
                if missing := missing - length:
                    number, start = int(rng.integers(*pool)), 0


def _by_time(joined: Any, shape: BatchShape) -> Any:
    """Reshape sequences that lie end to end into (length, batch, ...)."""
    return joined.reshape(shape.batch, shape.length, *joined.shape[1:]).swapaxes(0, 1)


def _is_first(parts: Sequence[tuple[Arrays, slice]], shape: BatchShape) -> np.ndarray:
    joined = np.concatenate([episode["is_first"][rows] for episode, rows in parts])
    joined[np.cumsum([0, *(rows.stop - rows.start for _, rows in parts[:-1])])] = True
    return _by_time(joined, shape).copy()
