"""A process that makes the slow imports once, and forks a copy of itself for each stage.

A copy runs the stage's script just as a new Python would, in a session of its own. If any imported
file has changed since the server started, the copy starts a new Python in its place.

There is one server for each set of imports: ours and DVC's, a task's `slow_imports`, and torch. So
a stage's record names only a few more packages than it would under plain `dvc repro`.
"""

from __future__ import annotations

import atexit
import contextlib
import gc
import importlib
import io
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NoReturn

from rlyard.system.installed import IMPORT_PATH
from rlyard.system.printing import replace_unprintable_characters
from rlyard.system.subprocesses import quick_imports

_CLOCK_ERROR_NS = 50_000_000  # The file system's clock runs a little behind.


class ForkedProcess:
    """This gives a fork the methods of `subprocess.Popen` that the runner uses.

    Closing it kills the process's group.
    """

    def __init__(self, control: socket.socket, stdout: IO[str], request: dict[str, Any]) -> None:
        self._control, self._replies, self.stdout = control, control.makefile("r"), stdout
        control.sendall(f"{json.dumps(request)}\n".encode())
        self.pid = int(self._replies.readline())  # It is also the id of the group.

    def wait(self) -> int:
        with contextlib.suppress(OSError, ValueError):
            return int(self._replies.readline())
        return -signal.SIGKILL

    def __enter__(self) -> ForkedProcess:
        return self

    def __exit__(self, *_: object) -> None:
        for each in (self.stdout, self._replies, self._control):
            each.close()


class WarmServer:
    """This starts a server that has imported `modules`. `start` may be called from any thread."""

    def __init__(self, modules: Sequence[str], variables: Mapping[str, str], log: Path) -> None:
        self._socket, theirs = socket.socketpair()
        self._is_used = False
        arguments = [str(theirs.fileno()), str(time.time_ns() - _CLOCK_ERROR_NS), *modules]
        with theirs, log.open("ab") as file:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *arguments],
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def start(self, arguments: Sequence[str], variables: Mapping[str, str]) -> ForkedProcess | None:
        """Run `python ARGUMENTS` in a fork. Return None if the server is not running."""
        (control, theirs), (reader, writer) = socket.socketpair(), os.pipe()
        stdout, self._is_used = os.fdopen(reader, errors="replace"), True
        try:
            with theirs, os.fdopen(writer, "wb"):
                socket.send_fds(self._socket, [b"."], [theirs.fileno(), writer])
            request = {"arguments": list(arguments), "variables": dict(variables)}
            return ForkedProcess(control, stdout, request)
        except (OSError, ValueError):
            control.close()
            stdout.close()
            return None

    def close(self) -> None:
        """Stop the server, which first waits for its forks."""
        self._socket.close()
        if not self._is_used:  # It may still be importing.
            self._process.kill()
        self._process.wait()


def _serve(listener: socket.socket) -> tuple[socket.socket, int]:
    """Fork for each request. Only a fork returns, with its socket and its pipe for output."""
    while descriptors := socket.recv_fds(listener, 1, 2)[1]:
        if not os.fork():
            listener.close()
            return socket.socket(fileno=descriptors[0]), descriptors[1]
        for each in descriptors:
            os.close(each)
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    with contextlib.suppress(ChildProcessError):
        while os.wait():
            pass
    os._exit(0)


def _keep_watch(control: socket.socket, child: int) -> NoReturn:
    """Report the child's exit code, and kill its group once the runner is done with it, or dead."""

    def report() -> None:
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        control.sendall(f"{code}\n".encode())

    try:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        control.sendall(f"{os.getpid()}\n".encode())
        threading.Thread(target=report, daemon=True).start()
        control.recv(1)
    finally:
        os.killpg(0, signal.SIGKILL)
        os._exit(1)


def _has_outdated_module(started_ns: int) -> bool:
    """Return whether an imported file was written, or a package installed, since that time."""
    files = [getattr(module, "__dict__", {}).get("__file__") for module in sys.modules.values()]
    files += [str(each) for folder in IMPORT_PATH for each in Path(folder).glob("*.dist-info")]
    try:
        # Some of torch's modules have a bare name for a file, and no file.
        states = [os.stat(file) for file in files if file and file[0] == os.sep]  # noqa: PTH116
    except OSError:
        return True
    # A file's change time also moves when uv links it into another environment.
    times = (each.st_mtime_ns if each.st_nlink > 1 else each.st_ctime_ns for each in states)
    now = time.time_ns()  # A file from the future has a wrong time, and was not just written.
    return any(started_ns <= each <= now for each in times)


def _run_as_python(arguments: list[str], started_ns: int) -> None:
    is_module = arguments[0] == "-m"
    sys.orig_argv = [sys.executable, *(["-P"] if is_module else []), *arguments]
    if _has_outdated_module(started_ns):
        os.execv(sys.executable, sys.orig_argv)
    importlib.invalidate_caches()
    # Each new Python seeds these for itself. `random` does so after a fork too.
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
    if is_module:
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = arguments
        sys.path.insert(0, str(Path(arguments[0]).resolve().parent))
        runpy.run_path(arguments[0], run_name="__main__")


def _exit_at_once(codes: list[int]) -> NoReturn:
    """End a fork without taking its modules apart, which would copy all the server's memory."""
    # The server's own objects are frozen, and so are not among these.
    files = [each for each in gc.get_objects() if issubclass(type(each), io.IOBase)]
    for file in (*files, sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            file.flush()
    os._exit(codes[-1])


def main(descriptor: str, started_ns: str, *modules: str) -> None:
    codes = [1]
    atexit.register(_exit_at_once, codes)  # It is the first handler, and so runs last.
    replace_unprintable_characters()
    with quick_imports():
        for name in modules:
            importlib.import_module(name)
    control, output = _serve(socket.socket(fileno=int(descriptor)))
    os.setsid()
    with control.makefile("r") as requests:
        request = json.loads(requests.readline())
    if child := os.fork():
        os.close(output)
        _keep_watch(control, child)
    control.close()
    for stream in (sys.stdout, sys.stderr):
        os.dup2(output, stream.fileno())
    os.close(output)
    os.environ |= request["variables"]
    try:
        _run_as_python(request["arguments"], int(started_ns))
        codes.append(0)
    except SystemExit as end:
        codes.append(end.code if isinstance(end.code, int) else int(end.code is not None))
        raise


if __name__ == "__main__":
    main(*sys.argv[1:])
