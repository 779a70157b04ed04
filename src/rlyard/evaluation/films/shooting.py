"""The process that makes one film: `python -m rlyard.evaluation.films.shooting JOB`."""

from __future__ import annotations

import math
import os
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from pathlib import Path

from rlyard.evaluation.films.job import FilmJob, Match, Outcome, TeamPlay
from rlyard.evaluation.films.subjects import moments
from rlyard.system.errors import UserError
from rlyard.system.files import write_text
from rlyard.system.films.encoding import write_film
from rlyard.system.films.reel import Reel, short
from rlyard.system.locations import PACKAGE
from rlyard.tasks.filming import Moment

_SECONDS_TO_LOAD = 60  # For imports, on a busy machine.


def shoot(job: FilmJob) -> str:
    """Write the job's film, and return its caption.

    The episode is played twice. The first time only counts its steps, since drawing is dear.
    """
    limits, expected_steps = job.limits, 0
    seconds = limits.seconds or math.inf
    for expected_steps, moment in enumerate(_within(job, seconds / 3)):
        if not expected_steps:
            Reel(limits.frames).add(moment.draw, 0, 0.0)  # This fails if nothing can draw.
    reel, total = Reel(limits.frames, expected_steps), 0.0
    for step, moment in enumerate(_within(job, 2 * seconds / 3)):
        total += moment.reward
        reel.add(moment.draw, step, total, moment.is_last)
    steps = f"{step:,} step{'' if step == 1 else 's'}"
    whose = "a return"
    if isinstance(job.subject, TeamPlay):
        whose = "a mean return"
    elif isinstance(job.subject, Match):
        whose = f"{next(iter(job.subject.players))} has a return"
    caption = f"{job.title}, in episode {job.episode} of the {job.split} split: {whose} of "
    caption += f"{short(total)} in {steps if moment.is_last else f'its first {steps}'}."
    write_film(reel, job.file, moment.steps_per_second, caption, limits.file_bytes)
    return caption


def _within(job: FilmJob, seconds: float) -> Iterator[Moment]:
    """Yield the episode's moments, until `seconds` after its first step.

    The alarm ends the process if anything hangs, even in compiled code.
    """
    deadline = math.inf
    signal.alarm(_SECONDS_TO_LOAD + job.limits.seconds_a_step)
    try:
        for step, moment in enumerate(moments(job)):
            signal.alarm(job.limits.seconds_a_step)
            yield moment
            if step == 0:  # The players are loaded next.
                signal.alarm(_SECONDS_TO_LOAD + job.limits.seconds_a_step)
            elif step == 1:
                deadline = time.monotonic() + seconds
            if time.monotonic() > deadline:
                return
    finally:
        signal.alarm(0)


def _describe(error: BaseException) -> str:
    """Return one line on an error, with the last place in it that is not in this package."""
    if isinstance(error, UserError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    outside = [each for each in frames if PACKAGE not in Path(each.filename).resolve().parents]
    last = (outside or frames)[-1]
    cause = " ".join(str(error).split())[:400].rstrip(".")
    place = f"{Path(last.filename).name}, line {last.lineno}, in {last.name}"
    return f"{place}, raised {type(error).__name__}{': ' if cause else ''}{cause}."


def main(file: Path) -> None:
    outcome = Outcome.beside(file)
    try:
        write_text(outcome.caption, shoot(FilmJob.model_validate_json(file.read_bytes())))
    except (Exception, SystemExit) as error:  # The user's code may raise anything.
        write_text(outcome.error, _describe(error))
    os._exit(0)  # A renderer's own threads and exit handlers may hang or crash.


if __name__ == "__main__":
    main(Path(sys.argv[1]))
