"""Making the files that params.yaml names into DVC dependencies, wherever they are.

dvc.yaml can't take a list of dependencies from params. It names `inputs/` and `controllers/`, and
each file elsewhere gets a link in a hidden folder there, which DVC follows.
"""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from rlyard.pipeline.dvc.lineage import USED_INPUTS
from rlyard.pipeline.params.named_files import controller_files, task_inputs
from rlyard.pipeline.params.schema import Params
from rlyard.pipeline.paths import is_in_models
from rlyard.system.errors import UserError
from rlyard.system.files import files_in, write_json, write_text

LINKED, _REMOTE = ".linked", "remote.json"


def _addresses(params: Params) -> list[str]:
    return [
        file for task in params.tasks if task in params.logs for file in params.logs[task].files
    ]


def _inputs(params: Params) -> Iterator[Path]:
    yield from (file for _, file in task_inputs(params))
    if addresses := _addresses(params):
        from rlyard.data.remote import is_remote, local_matches

        yield from (p for each in addresses if not is_remote(each) for p in local_matches(each))


def _controllers(params: Params) -> Iterator[Path]:
    return (path for path in controller_files(params) if not _is_output(path, params))


def _is_output(path: Path, params: Params) -> bool:
    """Return True for a path in models/, which `evaluate` already depends on and stages rewrite."""
    return any(is_in_models(path, task) for task in params.tasks)


def named_inputs(params: Params) -> Iterator[Path]:
    """Yield each file of the data that params.yaml names."""
    return (file for path in _inputs(params) for file in files_in(path))


def named_controllers(params: Params) -> Iterator[Path]:
    """Yield each file of the user's controllers and learners that params.yaml names."""
    return (file for path in _controllers(params) for file in files_in(path))


def _needed_links(params: Params) -> dict[Path, Path]:
    """Return the file that each link should point to, by the link's path."""
    links = {}
    for folder, paths in (("inputs", _inputs(params)), ("controllers", _controllers(params))):
        for file in (file for path in paths for file in files_in(path)):
            if not file.parent.resolve().is_relative_to(Path(folder).resolve()):
                # Hash the path as params give it, so that a clone makes the same links.
                name = file if not file.is_absolute() else _from_here(file)
                mark = hashlib.sha256(bytes(name)).hexdigest()[:8]
                links[Path(folder, LINKED, f"{mark}-{file.name[-100:]}.link")] = file.resolve()
    return links


def _from_here(file: Path) -> Path:
    return file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file


def link_inputs(params: Params) -> None:
    """Bring the links, and the versions of remote logs, up to date. Call it in the workspace."""
    links, remote = _needed_links(params), [each for each in _addresses(params) if "://" in each]
    for folder in (Path("inputs", LINKED), Path("controllers", LINKED)):
        own = {link: file for link, file in links.items() if link.parent == folder}
        has_remote = bool(remote) and folder.parent.name == "inputs"
        if not (own or has_remote):
            shutil.rmtree(folder, ignore_errors=True)
            continue
        write_text(folder / ".gitignore", "*\n")
        for link in folder.glob("*.link"):
            link.unlink()
        for link, file in own.items():
            link.symlink_to(os.path.relpath(file, folder.resolve()))
        if has_remote:
            write_json(folder / _REMOTE, _versions(remote))
        else:
            (folder / _REMOTE).unlink(missing_ok=True)


def link_inputs_for_dvc(params: Params) -> None:
    """Link the inputs from `configure` under plain DVC. `rlyard run` has already linked them."""
    if USED_INPUTS not in os.environ:
        link_inputs(params)


def _versions(addresses: list[str]) -> list[dict[str, str]]:
    from rlyard.data.remote import versions

    try:
        return [versions(address) for address in addresses]
    except UserError as error:
        raise UserError(
            f"params.yaml: logs: {error} So it is not known whether the results are up to date. "
            "To work without that server, copy the log into inputs/ and name the copy."
        ) from None
