"""Opening a workspace's DVC repository."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

from rlyard.pipeline.dvc.unattended import is_unattended
from rlyard.system.errors import UserError
from rlyard.system.privacy import turn_off_analytics
from rlyard.system.subprocesses import quick_imports

_DVC_MODULES = (
    *("dvc.repo", "dvc.cachemgr", "dvc.data_cloud", "dvc.dvcfile", "dvc.ignore", "dvc.lock"),
    *("dvc.repo.artifacts", "dvc.repo.datasets", "dvc.repo.metrics", "dvc.repo.params"),
    *("dvc.repo.plots", "dvc.repo.stage", "dvc.stage.cache", "dvc.config_schema", "dvc.ui"),
    *("dvc.utils.strictyaml", "dvc_data.hashfile.state", "dvc_data.hashfile.cache", "scmrepo.git"),
    *("dulwich.porcelain", "pygit2"),
)
_imported_for_dvc: set[str] = set()


def import_dvc() -> None:
    """Import all that a stage needs of DVC."""
    before = set(sys.modules)
    turn_off_analytics()
    with quick_imports():
        for name in _DVC_MODULES:
            importlib.import_module(name)
    _imported_for_dvc.update(sys.modules.keys() - before)


def modules_besides_dvc() -> dict[str, Any]:
    """Return the imported modules, without those of `import_dvc`, which can't change a result."""
    return {name: each for name, each in sys.modules.items() if name not in _imported_for_dvc}


@contextmanager
def open_repo(root: Path, locked: bool = True) -> Iterator[Any]:
    """Open the repository, with `root` as the current folder, since DVC names stages from there.

    DVC rewrites dvc.lock in place, so only a `locked` repository may read that file.
    """
    turn_off_analytics()
    from dvc.repo import Repo, lock_repo

    with explaining_dvc_errors(), chdir(root), Repo(".", _wait_for_lock=True) as repo:
        if is_unattended(repo):  # The index is the user's.
            repo.scm_context.autostage = False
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
