"""The steps before and after an unattended run's stages. Call them with the workspace locked."""

from __future__ import annotations

import contextlib
import functools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rlyard.pipeline.dvc.data_files import INPUTS
from rlyard.pipeline.dvc.hashes import PathHashes
from rlyard.pipeline.dvc.repair import drop_dead_locks
from rlyard.pipeline.dvc.repository import explaining_dvc_errors, open_repo
from rlyard.pipeline.dvc.unattended import begin_unattended
from rlyard.pipeline.nightly.git import is_in_repository
from rlyard.pipeline.nightly.new_data import NewData
from rlyard.pipeline.nightly.outcomes import Outcome
from rlyard.pipeline.nightly.records import name_version, record_run
from rlyard.pipeline.nightly.remotes import check_remotes, push_data, push_records
from rlyard.pipeline.nightly.used_files import UsedFiles
from rlyard.pipeline.params.file import read_params, tidy
from rlyard.pipeline.params.nightly import Nightly
from rlyard.pipeline.params.schema import PARAMS
from rlyard.system.errors import UserError
from rlyard.system.secret_values import hide_secrets
from rlyard.tracking import store
from rlyard.tracking.connection import failing_quickly

log = logging.getLogger(__name__)

# The failed steps of each unattended run that has begun, by its workspace.
_failures: dict[Path, list[str]] = {}


class StepsFailed(UserError):
    """A step before or after the stages has failed. The others were still done."""


@contextlib.contextmanager
def _step(failures: list[str], name: str) -> Iterator[None]:
    """Note a step's failure, and let the run go on."""
    try:
        with explaining_dvc_errors():
            yield
    except Exception as error:  # MLflow and each kind of remote have errors of their own.
        log.debug("Could not %s.", name, exc_info=True)
        cause = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
        failures.append(hide_secrets(f"Could not {name}: {cause}"))


def before_run(root: Path, nightly: Nightly | None = None) -> None:
    """Take in new data. If a remote fails, the run uses the data at hand, and fails at its end.

    `nightly` takes the place of the block in params.yaml.
    """
    for change in tidy(root):
        print(f"In {PARAMS}, wrote {change}")
    nightly = nightly or read_params(root).nightly
    failures = _failures[root] = []
    begin_unattended(root, functools.partial(_keep_inputs, set()))
    with open_repo(root) as repo, repo.scm_context(quiet=True):
        check_remotes(repo, nightly)
        drop_dead_locks(Path(repo.root_dir))
        data = NewData(repo, nightly.dvc_remote)
        data.follow_pointers()
        if nightly.git_remote:
            with _step(failures, f"pull new data from {nightly.git_remote}"):
                data.follow_branch(nightly.git_remote)
        data.fill_in_missing()
        if nightly.dvc_remote:
            with _step(failures, "update the imported data"):
                data.update_imports()
    for failure in failures:
        log.warning("%s The run goes on with the data that is here.", failure)


def _keep_inputs(kept: set[str], repo: Any) -> None:
    """Store inputs/ as a stage is about to read it. It may have grown when the run is recorded."""
    if (found := PathHashes(repo).of(INPUTS)) and found.md5 not in kept:
        kept.add(found.md5)
        NewData(repo, remote=None).refresh_pointers()
        with _step([], "keep the inputs"):  # Without a copy, the record takes the files themselves.
            UsedFiles(repo).keep_inputs()


def after_run(root: Path) -> Iterator[Outcome]:
    """Record the run, register its best policies, push, and clean up.

    A failure is raised at the end, as `StepsFailed`. Each step does whatever earlier runs left.
    """
    nightly, failures = read_params(root).nightly, _failures.pop(root, [])
    commit, has_git = None, is_in_repository(root)
    if has_git:
        with _step(failures, "record the run, so nothing was registered"):
            record, is_new = record_run(root)
            commit = record.commit
            said = "Recorded the run as" if is_new else "Nothing is new since the record"
            yield Outcome(f"{said} {commit[:12]}.")
    else:
        yield Outcome("The run is not recorded, since the workspace is in no git repository.")
    if commit or not has_git:
        with _step(failures, "register the best policies"):
            yield from _register(root, commit)
    for remote, push, what in (
        (nightly.dvc_remote, push_data, "the data of {} to the DVC remote"),
        (nightly.git_remote, push_records, "{} to the git remote"),
    ):
        with _step(failures, f"push {what.format('the records')} {remote}"):
            if remote and (count := push(root, remote)):
                records = "1 record" if count == 1 else f"{count} records"
                yield Outcome(f"Pushed {what.format(records)} {remote}.")
    if nightly.keep_days is not None and not failures:  # What is not yet pushed must stay.
        with _step(failures, "clean up"):
            from rlyard.pipeline.nightly.cleaning.plan import clean_up

            yield from map(Outcome, clean_up(root, nightly.keep_days))
    if failures:
        raise StepsFailed("\n".join(failures))


def _register(root: Path, commit: str | None) -> Iterator[Outcome]:
    from mlflow import MlflowClient

    from rlyard.pipeline.nightly.champions import register_best
    from rlyard.tracking.registry import COMMIT

    yield from register_best(root, commit)
    if commit:
        with failing_quickly():
            client = MlflowClient(store.tracking_uri(root))
            for version in client.search_model_versions(f"tag.{COMMIT} = '{commit}'"):
                name_version(root, commit, version.name, version.version)
