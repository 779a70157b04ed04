"""Opening a workspace's DVC repository."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

from rlyard.system.errors import UserError
from rlyard.system.privacy import turn_off_analytics


@contextmanager
def open_repo(root: Path, locked: bool = True) -> Iterator[Any]:
    """Open the repository, with `root` as the current folder, since DVC names stages from there.

    DVC rewrites dvc.lock in place, so only a `locked` repository may read that file.
    """
    turn_off_analytics()
    from dvc.repo import Repo, lock_repo

    with explaining_dvc_errors(), chdir(root), Repo(".", _wait_for_lock=True) as repo:
        if locked:
            with lock_repo(repo):
                yield repo
        else:
            yield repo


@contextmanager
def explaining_dvc_errors() -> Iterator[None]:
    from dvc.exceptions import DvcException

    try:
        yield
    except DvcException as error:
        raise UserError(f"DVC: {error}") from None
    except TypeError as error:
        if "Unsupported value of type" not in str(error):
            raise
        raise UserError(f"DVC: {error}. Put it in quotes, as `rlyard run` does.") from None
