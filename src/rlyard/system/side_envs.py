"""Side environments: separate virtual environments for packages that conflict with ours."""

from __future__ import annotations

import contextlib
import hashlib
import json
import logging
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock

from rlyard.system.errors import UserError
from rlyard.system.files import read_text
from rlyard.system.locations import PACKAGE, cache_folder, enclosing_workspace, template_folder

log = logging.getLogger(__name__)

Log = Callable[[int, dict[str, float]], None]
_VARIABLES = {"tf-agents": {"TF_USE_LEGACY_KERAS": "1", "TF_CPP_MIN_LOG_LEVEL": "3"}}


def _definition(name: str) -> Path:
    """Return the folder that defines an environment: the workspace's own, or else the package's."""
    for root in filter(None, (enclosing_workspace(), template_folder())):
        if (root / "envs" / name / "lock.txt").is_file():
            return root / "envs" / name
    raise UserError(f"There is no side environment {name}: envs/{name}/lock.txt is missing.")


def _wants_cuda() -> bool:
    """Return whether to install CUDA's libraries, which take gigabytes.

    RLYARD_CUDA decides if it is set. Otherwise they are installed only if NVIDIA's driver is.
    """
    if choice := os.environ.get("RLYARD_CUDA"):
        return choice != "0"
    return any(Path(device).exists() for device in ("/dev/nvidiactl", "/dev/dxg"))


def _plan(name: str) -> tuple[Path, Path, Path | None]:
    """Return the environment's folder, its lock file, and any user's file of extra packages."""
    definition = _definition(name)
    lock = definition / "lock.txt"
    if _wants_cuda() and (definition / "lock-cuda.txt").is_file():
        lock = definition / "lock-cuda.txt"
    extra = definition / "extra.txt"
    extra_lines = read_text(extra).splitlines() if extra.is_file() else []
    extras = [line for line in extra_lines if line.strip() and not line.lstrip().startswith("#")]
    interpreter = str(Path(sys.executable).resolve())
    key = json.dumps([lock.read_text(), extras, interpreter, sys.version])
    folder = cache_folder() / "envs" / f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
    return folder, lock, extra if extras else None


def is_built(name: str) -> bool:
    return (_plan(name)[0] / "ready").exists()


def adopt(name: str, installed: Path) -> None:
    """Use an environment that an image's build has installed from the same lock.

    One with extra packages is not adopted, since the build installs none: its first use does.
    """
    folder, _, extra = _plan(name)
    folder.parent.mkdir(parents=True, exist_ok=True)
    if not extra:
        (installed / "ready").touch()
        folder.symlink_to(installed, target_is_directory=True)


def side_python(name: str) -> Path:
    """Return the interpreter of a side environment, which is built from its lock on first use."""
    (folder, lock, extra), interpreter = _plan(name), Path(sys.executable).resolve()
    python, ready = folder / "bin" / "python", folder / "ready"
    if ready.exists():
        return python
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not ready.exists():
            log.warning("Building the side environment %s. This happens once.", name)
            shutil.rmtree(folder, ignore_errors=True)
            _uv(name, "venv", "--no-project", "--python", interpreter, folder)
            install = ("pip", "install", "--compile-bytecode", "--python", python)
            _uv(name, *install, "--no-deps", "-r", lock)
            if extra:
                _uv(name, *install, "-r", extra, "-c", lock)
            ready.touch()
    return python


def side_variables(name: str) -> dict[str, str]:
    """Return the variables with which a side environment's Python can import this package.

    PYTHONPATH gets a folder that holds only a link to the package, because the package's real
    parent folder may also hold the core environment's libraries.
    """
    folder = cache_folder() / "links" / hashlib.sha256(bytes(PACKAGE)).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        (folder / PACKAGE.name).symlink_to(PACKAGE, target_is_directory=True)
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    return _VARIABLES.get(name, {}) | dict(os.environ) | {"PYTHONPATH": path}


def _uv(name: str, *arguments: str | Path) -> None:
    # uv is not imported, or the stage that happens to do the building would record it as an input.
    command = [sys.executable, "-P", "-m", "uv", "--quiet", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        reason = " ".join(done.stderr.split())[-400:]
        raise UserError(f"Could not build the side environment {name}: {reason}")


class SideProcess:
    """This runs a script in a side environment, which replies to each JSON line with a JSON line.

    The reply is `{"result": ...}` or `{"error": "..."}`. Before replying, the script may send a
    `notice` for the user, or arguments for `log`. It exits when its stdin closes.
    """

    def __init__(self, environment: str, script: Path, imports_package: bool = False) -> None:
        self._environment = environment
        self.log: Log | None = None
        variables = side_variables(environment) if imports_package else dict(os.environ)
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115 - lives as long as the process
        self._process = subprocess.Popen(
            [side_python(environment), "-P" if imports_package else "-I", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
            env=variables | {"MPLBACKEND": "Agg"},
            # Ctrl-C is for the caller to handle; this process follows when the pipe closes.
            start_new_session=True,
        )

    def call(self, method: str, **arguments: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        with contextlib.suppress(BrokenPipeError):  # The empty answer below reports it.
            self._process.stdin.write(json.dumps({"method": method, **arguments}) + "\n")
            self._process.stdin.flush()
        while line := self._process.stdout.readline():
            answer = json.loads(line)
            if "result" in answer:
                return answer["result"]
            if "error" in answer:
                raise UserError(answer["error"])
            if "notice" in answer:
                log.warning("%s", answer["notice"])
            elif self.log:
                self.log(*answer["log"])
        self._errors.seek(0)
        raise RuntimeError(
            f"The process in {self._environment} ended early:\n{self._errors.read()[-2000:]}"
        )

    def close(self) -> None:
        self._process.kill()
        with contextlib.suppress(BrokenPipeError), self._process, self._errors:
            pass  # Leaving the block closes the pipes and reaps the process.


def call_in_side(name: str, function: str, log: Log | None = None, /, **arguments: Any) -> Any:
    """Call one of our `module:function`s in a side environment. All values travel as JSON.

    If `log` is given, the function receives a `log` argument whose calls are forwarded to it.
    """
    worker = Path(__file__).with_name("side_worker.py")
    with contextlib.closing(SideProcess(name, worker, imports_package=True)) as process:
        process.log = log
        return process.call(function, logs=log is not None, **arguments)
