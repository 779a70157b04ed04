"""Finding a district's files: the user's own, or CityLearn's from its makers' 2.1.2 wheel."""

from __future__ import annotations

import glob
import hashlib
import logging
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from filelock import FileLock

from rlyard.readers.meters.files import tables_at
from rlyard.system.errors import UserError, suggestion
from rlyard.system.files import atomic_folder
from rlyard.system.locations import cache_folder

log = logging.getLogger(__name__)

WHEEL = "CityLearn-2.1.2-py3-none-any.whl"
WHEEL_SHA256 = "95730b1deed73b1f5a4d17eb8334be3c99efa4aef8677822378d62d8359511dd"
DATA_SETS = (
    *(f"citylearn_challenge_2020_climate_zone_{zone}" for zone in range(1, 5)),
    "citylearn_challenge_2021",
    *(f"citylearn_challenge_2022_phase_{phase}" for phase in (1, 2, 3, "all")),
    *(f"citylearn_challenge_2023_phase_{phase}" for phase in (1, "2_local_evaluation")),
    *(f"citylearn_challenge_2023_phase_2_online_evaluation_{seed}" for seed in (1, 2, 3)),
    *(f"citylearn_challenge_2023_phase_3_{seed}" for seed in (1, 2, 3)),
)


def check_source(source: str) -> None:
    if source not in DATA_SETS and not Path(source).exists():
        hint = suggestion(source, DATA_SETS) if source.startswith("citylearn") else ""
        raise UserError(f"{source} is neither a file nor a CityLearn data set. {hint}".strip())


def meter_files(sources: Sequence[str]) -> list[Path]:
    """Return the tables in these files, folders and globs, or none if they name a schema."""
    files = []
    for source in sources:
        path = Path(source)
        if source in DATA_SETS or path.suffix.lower() == ".json" or (path / "schema.json").exists():
            check_source(source)
            if len(sources) > 1:
                raise UserError(f"{source} is a schema, which can't be joined with other sources.")
            return []
        if not (tables := tables_at(source)):
            if not glob.has_magic(source):
                check_source(source)
            raise UserError(f"{source} has no schema.json, and no CSV, xlsx or XML file.")
        files += tables
    return list(dict.fromkeys(files))


def find_schema(source: str) -> Path:
    """Return the folder of a CityLearn data set, fetched on first use, or the user's own path."""
    check_source(source)
    if source not in DATA_SETS:
        return Path(source)
    cache = cache_folder() / "data"
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(cache / "fetch.lock"):
        if not (cache / source).is_dir():
            inside = PurePosixPath("citylearn/data", source)
            with zipfile.ZipFile(_wheel(cache)) as wheel, atomic_folder(cache / source) as folder:
                for member in map(PurePosixPath, wheel.namelist()):
                    if member.parent == inside:
                        (folder / member.name).write_bytes(wheel.read(str(member)))
    return cache / source


def _wheel(cache: Path) -> Path:
    wheel = cache / WHEEL
    if not wheel.exists():
        log.warning("Downloading CityLearn's data (23 MB) from the package index.")
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            command = [sys.executable, "-m", "pip", "download", "citylearn==2.1.2", "--no-deps"]
            command += ["--only-binary=:all:", "--disable-pip-version-check", "--dest", scratch]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                reason = done.stderr.strip().rpartition("\n")[2]
                raise UserError(
                    f"Could not download CityLearn's data ({reason}).\n"
                    f"Without a network, put {WHEEL} in {cache}."
                )
            next(Path(scratch).glob("*.whl")).replace(wheel)
    if hashlib.sha256(wheel.read_bytes()).hexdigest() != WHEEL_SHA256:
        raise UserError(f"{wheel} does not have the published checksum. Delete it and run again.")
    return wheel
