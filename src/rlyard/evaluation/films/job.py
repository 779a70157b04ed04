"""What is to be filmed, and having it filmed in a process of its own.

A renderer may crash in compiled code, hang, or draw random numbers. In its own process it can
neither end a stage nor change a score.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from rlyard.system.cores import thread_limits
from rlyard.system.errors import UserError
from rlyard.system.file_notes import NOTES, unnoted
from rlyard.system.files import read_text
from rlyard.system.settings import Settings
from rlyard.system.subprocesses import tied_to_input

FILM = "episode.gif"  # The name of a stage's film.
_NO_SCREEN = {
    "SDL_VIDEODRIVER": "dummy",
    "SDL_AUDIODRIVER": "dummy",
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
    "MPLBACKEND": "Agg",
}


class Solo(Settings):
    """One controller plays a prepared task."""

    prepared: Path
    policy: str  # A rule's name, a folder or a module:factory.


class TeamPlay(Settings):
    """A team plays a multi-agent environment of the user's."""

    environment: str  # A module:factory or a Gymnasium id.
    policy: str  # A folder, or `random`.
    time_limit: int = 10_000


class Match(Settings):
    """Two sides play a game."""

    function: str  # The game's `TaskKind.match_film`.
    game: dict[str, Any]  # Its settings, as it was prepared.
    scripted_players: str
    players: dict[str, str]  # By side: a folder, `scripted` or `random`.


class Limits(Settings):
    """The bounds on a film, and on the time that it takes to make. These are `rlyard watch`'s."""

    frames: int = 400
    file_bytes: int | None = None
    seconds: float | None = None  # After this long, the film ends where it is.
    seconds_a_step: int = 120  # A step or a frame that takes longer is taken to hang.


IN_A_RUN = Limits(frames=120, file_bytes=1_500_000, seconds=30, seconds_a_step=30)


class FilmJob(Settings):
    subject: Solo | TeamPlay | Match
    title: str  # Who plays, for the caption.
    file: Path
    split: str = "test"
    episode: int = 0
    limits: Limits = Limits()
    side_environment: str | None = None  # The one whose Python can load the players.


class Outcome(NamedTuple):
    """The files in which the filming process leaves its answer."""

    caption: Path
    error: Path

    @classmethod
    def beside(cls, job: Path) -> Outcome:
        return cls(job.with_name("caption.txt"), job.with_name("error.txt"))


def make_film(job: FilmJob, folder: Path | None = None) -> str:
    """Write the film, and return its caption. `folder` is where the user's code is run.

    Raises:
        UserError: There is no film. The message says why.
    """
    # Here, since a side environment imports this module, and lacks a package that this one needs.
    from rlyard.system.side_envs import side_python, side_variables

    side = job.side_environment
    variables = (side_variables(side) if side else dict(os.environ)) | _NO_SCREEN | thread_limits(1)
    variables.pop(NOTES, None)  # What only the renderer loads makes no stage stale.
    python = str(side_python(side)) if side else sys.executable
    with unnoted(), tempfile.TemporaryDirectory(prefix="rlyard-") as scratch:
        (file := Path(scratch, "job.json")).write_text(job.model_dump_json(), encoding="utf-8")
        command = [python, "-P", "-m", "rlyard.evaluation.films.shooting", str(file)]
        with subprocess.Popen(
            tied_to_input(command),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=folder,
            env=variables,
            start_new_session=True,
        ) as process:
            code = process.wait()
        outcome = Outcome.beside(file)
        if outcome.caption.exists():
            return read_text(outcome.caption)
        raise UserError(read_text(outcome.error) if outcome.error.exists() else _ending(job, code))


def _ending(job: FilmJob, code: int) -> str:
    """Return why a process that left no answer made no film."""
    if code == -signal.SIGALRM:
        return f"A step or a frame took more than {job.limits.seconds_a_step} seconds."
    how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
    return f"The environment or its renderer crashed ({how})."


def film_if_possible(job: FilmJob) -> bool:
    """Make a stage's film, or say why there is none. Return whether there is one."""
    try:
        print(f"Filmed {make_film(job)}")
    except (UserError, OSError) as error:
        print(f"There is no film of {job.title}. {error}")
        return False
    return True
