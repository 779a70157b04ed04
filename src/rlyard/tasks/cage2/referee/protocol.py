"""The challenge's official protocol, played on the referee with the referee's own dice."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from rlyard.system.errors import UserError
from rlyard.system.files import read_json, read_versioned, write_json
from rlyard.tasks.cage2.config import Cage2Config
from rlyard.tasks.cage2.env import ScoringEnv
from rlyard.tasks.cage2.referee.simulator import Referee
from rlyard.tasks.interface import Policy
from rlyard.tasks.rollout import play

FORMAT_VERSION = 1
_BLOCK_ROUNDS = 5  # A round is one episode of each of the nine cases.


def claim_folder(folder: Path, identity: dict[str, Any]) -> None:
    """Mark the folder as this controller's, or raise if it holds another's episodes."""
    marker, stamp = folder / "controller.json", {"format_version": FORMAT_VERSION} | identity
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Give a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "controller.lock"):
        if not marker.exists():
            write_json(marker, stamp)
        elif read_versioned(marker, FORMAT_VERSION) != stamp:
            raise UserError(
                f"{folder} holds the episodes of another controller, or of this one before it "
                "changed. Give another folder."
            )


def play_protocol(
    policy: Policy, config: Cage2Config, rounds: int, folder: Path
) -> Iterator[np.ndarray]:
    """Yield the returns of each block of rounds, as (rounds, cases), and keep them in `folder`.

    A block that is there already is not played again. Several processes may share the folder:
    each takes the blocks that nobody is playing, and at the end waits for the others.
    """
    waiting = [(first, 0) for first in range(0, rounds, _BLOCK_ROUNDS)]
    with closing(Referee(counts_ids=False)) as referee:
        for first, seconds in waiting:
            count = min(_BLOCK_ROUNDS, rounds - first)
            file = folder / f"rounds-{first:06}-{count}.json"
            try:
                lock = FileLock(file.with_suffix(".lock")).acquire(timeout=seconds)
            except Timeout:
                waiting.append((first, -1))  # It comes last, and then has no time limit.
                continue
            with lock:
                if not file.exists():
                    env = ScoringEnv(config, "test", count, simulator=referee)
                    play(env, policy, seed=first)
                    write_json(file, env.returns_by_case().tolist())
            yield np.array(read_json(file))
