"""The loop of `rlyard control`, between standard input and standard output."""

from __future__ import annotations

import json
import os
import queue
import threading
from collections.abc import Iterator
from typing import TextIO

from rlyard.readers.tables import plain_name
from rlyard.system.errors import UserError, suggestion
from rlyard.tasks.site.control.controller import Controller
from rlyard.tasks.site.description import Site

_LONGEST_LINE = 1 << 20  # Bytes. The rest of a longer line is dropped.


def one_home(site: Site, name: str | None) -> Site:
    names = [home.name for home in site.homes]
    if name is None and len(names) > 1:
        raise UserError(f"The site has several homes. Give --home: {', '.join(names)}.")
    homes = [each for each in site.homes if plain_name(each.name) == plain_name(name or each.name)]
    if not homes:
        raise UserError(f"--home: the site has no home {name}. {suggestion(str(name), names)}")
    return site.model_copy(update={"homes": (homes[0],)})


def serve(controller: Controller, source: int, output: TextIO, patience: float) -> None:
    """Answer each line from the file descriptor `source`, until it closes.

    After each `patience` seconds with no line, answer with the fallback.
    """
    lines: queue.Queue[bytes | None] = queue.Queue(maxsize=100)

    def read() -> None:
        try:
            for line in _lines_of(source):
                lines.put(line)
        finally:
            lines.put(None)

    threading.Thread(target=read, daemon=True).start()
    while True:
        try:
            if (line := lines.get(timeout=patience)) is None:
                return
            answer = controller.answer(line)
        except queue.Empty:
            answer = controller.fallback(f"No reading has come for {patience:g} seconds.")
        print(json.dumps(answer), file=output, flush=True)


def _lines_of(source: int) -> Iterator[bytes]:
    """Yield the lines from a file descriptor.

    This avoids `sys.stdin`, since a thread that holds its buffer would abort Python at Ctrl-C.
    """
    rest = b""
    while piece := os.read(source, 1 << 16):
        *lines, rest = (rest + piece).split(b"\n")
        yield from lines
        rest = rest[:_LONGEST_LINE]
    if rest:
        yield rest
