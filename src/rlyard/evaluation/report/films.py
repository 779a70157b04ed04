"""The films that the page shows. All of them together stay within a bound on its size."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from rlyard.system.charts import as_address
from rlyard.system.films.encoding import caption_of

_MOST_BYTES = 6_000_000


class ShownFilm(NamedTuple):
    file: Path
    caption: str
    address: str | None  # None if the page has no room for it.


def shown_films(files: Mapping[str, Path | None]) -> dict[str, ShownFilm]:
    """Return the film of each task that has one. The smallest are put in the page first."""
    sizes = {task: file.stat().st_size for task, file in files.items() if file and file.is_file()}
    shown, room = {}, _MOST_BYTES
    for task in sorted(sizes, key=sizes.__getitem__):
        file, room = Path(files[task] or ""), room - sizes[task]
        address = as_address(file.read_bytes(), "gif") if room >= 0 else None
        shown[task] = ShownFilm(file, caption_of(file), address)
    return shown
