"""Finding the options of the `dvc repro` or `dvc exp run` that started this stage."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import Any

import psutil


def dvc_was_given(option: str) -> bool:
    """Return whether that command had an option such as "force". DVC doesn't tell its stages."""
    return bool(_options().get(option))


@functools.cache
def _options() -> dict[str, Any]:
    # Between DVC and the stage there may be a shell, and the stage's own supervisor.
    for process in psutil.Process().parents()[:4] if "DVC_STAGE" in os.environ else ():
        try:
            words = process.cmdline()
        except psutil.Error:
            continue
        if places := [place for place, word in enumerate(words[:4]) if Path(word).name == "dvc"]:
            from dvc.cli import parse_args

            return vars(parse_args(words[places[0] + 1 :]))
    return {}
