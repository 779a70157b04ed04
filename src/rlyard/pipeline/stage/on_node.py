"""The Ray task that runs one stage on a node, which shares no disk with the workspace.

It gets the stage's dependencies and checkpoints, and runs the same entry point in a temporary
folder. It streams back what that prints, its journal and its checkpoints, and at last its outputs.
"""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlyard.system.errors import USER_ERROR_EXIT
from rlyard.system.files import atomic_file, files_in, folder_hash, read_whole_lines
from rlyard.system.local_ray import CLUSTER
from rlyard.system.locations import PACKAGE
from rlyard.system.subprocesses import tied_to_input
from rlyard.tracking import journal

# Set for a stage that runs on a node. Holds the key of its resume folder.
ON_NODE = "RLYARD_ON_NODE"
Files = dict[Path, bytes]
_POLL_SECONDS = 2.0


@dataclass(frozen=True)
class NodeJob:
    arguments: list[str]  # Arguments for the Python interpreter.
    variables: dict[str, str]
    files: Files
    folders: list[Path]  # Inputs that may be empty.
    resume_folder: Path
    outputs: tuple[Path, ...]
    library: str  # The caller's `library_hash()`.


@dataclass
class News:
    """This is an update from a running job, with what has happened since the previous one."""

    printed: bytes = b""
    # An artifact event also carries its `files`.
    events: list[dict[str, Any]] = field(default_factory=list)
    written: Files = field(default_factory=dict)  # Checkpoints, and finally the outputs.
    removed: list[Path] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)  # Outputs that may be empty.
    exit_code: int | None = None
    node: str | None = None  # Ray's id of the node, in a job's first update.


def library_hash() -> str:
    """Return a hash of the installed rlyard, which is the same for a checkout and for its wheel."""
    parts = (path for path in sorted(PACKAGE.iterdir()) if not path.name.startswith("_"))
    return "".join(folder_hash(path)[:8] for path in parts)


def read_files(root: Path, paths: Iterable[Path]) -> Files:
    found = (file for path in paths for file in files_in(root / path))
    return {file.relative_to(root): file.read_bytes() for file in found}


def write_files(root: Path, files: Files) -> None:
    """Write the files under `root`. Checkpoints go last, since they refer to other files."""
    for path in sorted(files, key=lambda path: path.name.startswith("checkpoint")):
        with atomic_file(root / path) as draft:
            draft.write_bytes(files[path])


class _Watcher:
    def __init__(self, root: Path, job: NodeJob) -> None:
        self._root, self._job = root, job
        self._events: dict[Path, int] = {}  # The bytes that have been read of each journal.
        self._sent = self._scan()

    def _scan(self) -> dict[Path, tuple[int, int, int]]:
        files = files_in(self._root / self._job.resume_folder)
        states = {file.relative_to(self._root): file.stat() for file in files}
        return {path: (s.st_ino, s.st_size, s.st_mtime_ns) for path, s in states.items()}

    def news(self) -> News:
        news = News()
        # Training can resume only from a folder that did not change while it was being read.
        with contextlib.suppress(FileNotFoundError):
            found = self._scan()
            changed = read_files(self._root, (p for p in found if found[p] != self._sent.get(p)))
            if self._scan() == found:
                news.written, news.removed = changed, [p for p in self._sent if p not in found]
                self._sent = found
        for file in sorted(journal.journals_folder(self._root).glob(f"*/{journal.EVENTS}")):
            lines = read_whole_lines(file, offset := self._events.get(file, 0))
            self._events[file] = offset + sum(map(len, lines))
            for event in map(json.loads, lines):
                if event["kind"] == "artifact":
                    event["files"] = read_files(file.with_name(journal.ARTIFACTS), [event["name"]])
                news.events.append(event)
        return news


def run_job(job: NodeJob, on_ray: bool = True) -> Iterator[News]:
    """Run a job and yield its updates. Closing the iterator closes the job's stdin, ending it."""
    variables = os.environ | job.variables
    if on_ray:
        import ray

        variables[CLUSTER] = ray.get_runtime_context().gcs_address
        yield News(node=ray.get_runtime_context().get_node_id())
    if job.library != library_hash():
        message = b"error: A node of the cluster has another rlyard. Install the same on each.\n"
        yield News(printed=message, exit_code=USER_ERROR_EXIT)
        return
    with tempfile.TemporaryDirectory(prefix="rlyard-") as folder:
        root = Path(folder)
        write_files(root, job.files)
        for path in job.folders:
            (root / path).mkdir(parents=True, exist_ok=True)
        watcher, log = _Watcher(root, job), root / "printed.log"
        with (
            log.open("wb") as output,
            log.open("rb") as printed,
            subprocess.Popen(
                tied_to_input([sys.executable, "-u", *job.arguments]),
                cwd=root,
                env=variables,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            ) as process,
        ):
            while process.returncode is None:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
                news = watcher.news()
                news.printed, news.exit_code = printed.read(), process.returncode
                if news.exit_code == 0:
                    news.written |= read_files(root, job.outputs)
                    news.folders = [path for path in job.outputs if (root / path).is_dir()]
                yield news
