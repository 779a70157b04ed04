"""Installing another library into a throwaway environment, and running a script of peers/ in it."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from uv import find_uv_bin

from rlyard.system.side_envs import side_variables

HERE = Path(__file__).resolve().parent
Timer = Callable[[], dict[str, float]]  # Returns a `rate`, and perhaps a count of `weights`.


class Peers(NamedTuple):
    folder: Path

    def python(self, name: str, *packages: str, overrides: str = "") -> Path:
        home, uv = self.folder / name, [find_uv_bin(), "--quiet"]
        if not (home / "ready").exists():
            subprocess.run([*uv, "venv", "--clear", "--no-project", "-p", sys.executable, home])
            (home / "overrides.txt").write_text(f"torch=={version('torch')}\n{overrides}")
            options = ["-p", home, "--compile-bytecode", "--overrides", home / "overrides.txt"]
            subprocess.run([*uv, "pip", "install", *options, *packages], check=True)
            (home / "ready").touch()
        return home / "bin" / "python"

    def source(self, package: str) -> Path:
        """Return the unpacked source of a package whose own build fails."""
        home = self.folder / "source" / package
        home.mkdir(parents=True, exist_ok=True)
        if not any(home.glob("pip-download-*/*/setup.py")):
            options = ["--no-deps", "--no-clean", "--no-build-isolation", package]
            command = [sys.executable, "-m", "pip", "download", *options]
            subprocess.run(command, env=os.environ | {"TMPDIR": str(home)}, capture_output=True)
        for found in home.glob("pip-download-*/*/setup.py"):
            return found.parent
        sys.exit(f"pip could not download {package}.")

    def timer(self, python: Path, script: str, **arguments: Any) -> Timer:
        def run() -> dict[str, float]:
            with tempfile.TemporaryDirectory() as work:
                command = [python, "-P", HERE / "peers" / script, json.dumps(arguments)]
                variables = side_variables("peer") | {"HOME": work}
                done = subprocess.run(
                    command, cwd=work, env=variables, capture_output=True, text=True
                )
            if done.returncode:
                sys.exit(f"{script} failed:\n{done.stderr[-3000:]}")
            return json.loads(done.stdout.splitlines()[-1])

        return run
