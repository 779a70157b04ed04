"""The environment variables that a run was given, as hashes that a record may hold."""

from __future__ import annotations

import functools
import hashlib
import json
import os
import re

_GIVEN = "RLYARD_GIVEN_VARIABLES"
# These say where and how a process runs, or who runs it. rlyard and its tools set many of them.
_OF_THE_SESSION = re.compile(
    r"(RLYARD|DVC|MLFLOW|PREFECT|RAY|AWS|CUDA|CUBLAS|ORT|SLURM|SSH|XDG|LC)_\w*|PYTHON\w*"
    r"|\w*_(THREADS|PROXY)|PATH|PWD|OLDPWD|HOME|HOSTNAME|USER|LOGNAME|SHELL|LANG|TERM|COLUMNS"
    r"|LINES|DISPLAY|TMPDIR|VIRTUAL_ENV|MUJOCO_GL|PYOPENGL_PLATFORM|DO_NOT_TRACK"
)
# A record is shared, so it holds not even the hash of a secret. Nor does a new one change a result.
_SECRET = re.compile(r"PASS|SECRET|TOKEN|AUTH|CREDENTIAL|CONNECTION|WEBHOOK|(KEY|PWD?|PIN)(_|$)")


def may_change_a_result(name: str) -> bool:
    """Return whether a text is the name of a variable that a record should hold."""
    is_name = re.fullmatch(r"[A-Z][A-Z0-9_]+", name)
    return bool(is_name) and not (_OF_THE_SESSION.fullmatch(name) or _SECRET.search(name))


def remember_given_variables() -> None:
    """Remember the variables as they are now, for this process and all that it starts.

    Call this before the user's code runs. It may set variables, as `load_dotenv` does, and then
    processes that have imported it would disagree with those that haven't.
    """
    if _GIVEN not in os.environ:
        os.environ[_GIVEN] = json.dumps(_digests())


def variable_hash(name: str) -> str | None:
    """Return a hash of the value that the run was given, or None if the variable was not set."""
    given = json.loads(os.environ[_GIVEN]) if _GIVEN in os.environ else _digests()
    return _slow_hash(name, given[name]) if name in given else None


def _digests() -> dict[str, str]:
    names = filter(may_change_a_result, os.environ)
    return {name: hashlib.sha256(os.fsencode(os.environ[name])).hexdigest()[:16] for name in names}


@functools.cache
def _slow_hash(name: str, digest: str) -> str:
    """Return a hash that makes guessing slow, since a secret may have an ordinary name."""
    return hashlib.scrypt(digest.encode(), salt=name.encode(), n=2**14, r=8, p=1, dklen=8).hex()
