"""Finding the options of the `dvc repro` or `dvc exp run` that started this stage."""

from __future__ import annotations

import functools
import os
import re
from pathlib import Path

import psutil


def dvc_was_given(option: str) -> bool:
    """Return whether that command had an option such as "force". DVC doesn't tell its stages."""
    # DVC's parser is slow to import, and an option can't be given without its first letter.
    words = _arguments()
    if not any(re.match(f"-[a-z]*{option[0]}|--{option[0]}", word) for word in words):
        return False
    from dvc.cli import parse_args

    return bool(getattr(parse_args(words), option, False))


@functools.cache
def _arguments() -> list[str]:
    # Between DVC and the stage there may be a shell, and the stage's own supervisor.
    for process in psutil.Process().parents()[:4] if "DVC_STAGE" in os.environ else ():
        try:
            words = process.cmdline()
        except psutil.Error:
            continue
        if places := [place for place, word in enumerate(words[:4]) if Path(word).name == "dvc"]:
            return words[places[0] + 1 :]
    return []
