"""Helper processes that never outlive the process that started them, even after a SIGKILL."""

from __future__ import annotations

import gc
import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any


@contextmanager
def companion(module: str, *arguments: str, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Run one of our modules as a subprocess. Leaving the block asks it to stop, and waits."""
    # In its own session, so that Ctrl-C reaches the caller alone and the helper can finish its job.
    command = [sys.executable, "-P", "-m", module, *arguments]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, start_new_session=True, **options
    ) as process:
        try:
            yield process
        finally:
            process.communicate()


def tied_to_input(command: Sequence[str]) -> list[str]:
    """Wrap a command so that its process group is killed when its stdin closes, as when we die.

    Start the wrapped command in a new session, with a pipe as its stdin.
    """
    watch = 'exec 3<&0; (read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'
    return ["sh", "-c", watch, "sh", *command]


def dismissal() -> threading.Event:
    """Return an event that is set once this helper's caller leaves its block, or dies."""
    dismissed = threading.Event()

    def wait() -> None:
        os.read(sys.stdin.fileno(), 1)
        dismissed.set()

    threading.Thread(target=wait, daemon=True).start()
    return dismissed


@contextmanager
def quick_imports() -> Iterator[None]:
    """Pause garbage collection, which takes a fifth of a large import and frees nothing."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
