"""What MLflow's model versions need, and letting old challengers go."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from rlyard.pipeline.nightly.cleaning.git_history import other_worktrees
from rlyard.pipeline.nightly.cleaning.steps import Removal, counted
from rlyard.pipeline.nightly.store_trailer import LOCAL, present_store
from rlyard.system.errors import UserError
from rlyard.tracking import store
from rlyard.tracking.aliases import WAS_CHAMPION, Aliases
from rlyard.tracking.connection import TrackerError
from rlyard.tracking.registry import COMMIT
from rlyard.tracking.store import all_pages

_ID, _COMMIT = re.compile(r"\b[0-9a-f]{32}\b"), re.compile(r"[0-9a-f]{40,64}")


class Versions:
    """This reads the registry, and says what the versions that stay have need of.

    Every version in the registry counts, whatever its model's name: a workspace may have been
    renamed, and a person may have copied a version or registered a run.
    """

    def __init__(self, root: Path, cutoff: float, keep_challengers: int | None) -> None:
        has_local_store = store.database(root).exists()
        if not (has_local_store or store.is_shared(root)):
            raise TrackerError(
                "There is no MLflow store in mlruns/, and MLFLOW_TRACKING_URI names no other."
            )
        self.client = MlflowClient(store.tracking_uri(root))
        versions = list(all_pages(self.client.search_model_versions))
        self._challengers = self._old_challengers(versions, store.workspace_name(root), cutoff)
        self._keeps_all = keep_challengers is None
        self._leaving = [
            version
            for own in self._challengers.values()
            for version in ([] if self._keeps_all else own[keep_challengers:])
        ]
        leaving = set(map(_key, self._leaving))
        staying = [each for each in versions if _key(each) not in leaving]
        staying += _versions_in_other_local_stores(root)

        self.stores = {present_store(), *([LOCAL] if has_local_store else [])}  # Those read.
        self.commits = set(filter(_COMMIT.fullmatch, (v.tags.get(COMMIT, "") for v in staying)))
        facts = (f"{v.run_id} {v.model_id} {v.source} {' '.join(v.tags.values())}" for v in staying)
        # The ids of runs and of logged models, the latter without their "m-".
        self.ids = {found for text in facts for found in _ID.findall(text)}

    def _old_challengers(
        self, versions: list[ModelVersion], workspace: str, cutoff: float
    ) -> dict[str, list[ModelVersion]]:
        """Return each model's old versions that nobody has singled out, the newest first."""
        by_model: dict[str, list[ModelVersion]] = {}
        for version in sorted(versions, key=lambda each: -int(each.version)):
            is_ours = version.tags.get(store.WORKSPACE_TAG) == workspace
            if is_ours and version.creation_timestamp / 1000 < cutoff:
                by_model.setdefault(version.name, []).append(version)
        for name, own in by_model.items():
            model = store.find_model(self.client, name)
            # A person's copy in another model has the tags of the version, but not of its model.
            if model is None or model.tags.get(store.WORKSPACE_TAG) != workspace:
                own.clear()
                continue
            in_use = {*map(str, model.aliases.values()), Aliases(self.client, name).proposed()}
            own[:] = [v for v in own if str(v.version) not in in_use and not _is_singled_out(v)]
        return by_model

    def removal(self) -> Removal:
        def remove() -> None:
            for name, number in map(_key, self._leaving):
                if _is_singled_out(self.client.get_model_version(name, number)):
                    raise UserError(f"{name} version {number} has just got an alias. Try again.")
                self.client.delete_model_version(name, number)

        numbers: dict[str, list[str]] = {}
        for name, number in map(_key, reversed(self._leaving)):
            numbers.setdefault(name, []).append(number)
        listed = "; ".join(f"{name} {', '.join(own)}" for name, own in numbers.items())
        return Removal("old challenger", len(self._leaving), 0, remove, f"({listed})")

    def remarks(self) -> Iterator[str]:
        if self._keeps_all and (count := sum(map(len, self._challengers.values()))):
            yield (
                f"Kept {counted(count, 'old version')} that never became champion. "
                "To let such versions go, set nightly.keep_challengers."
            )


def _key(version: ModelVersion) -> tuple[str, str]:
    return version.name, str(version.version)


def _is_singled_out(version: ModelVersion) -> bool:
    is_staged = version.current_stage not in (None, "None")
    return bool(version.aliases) or is_staged or WAS_CHAMPION in version.tags


def _versions_in_other_local_stores(root: Path) -> Iterator[ModelVersion]:
    """Yield the versions in each other mlruns/ that may name this repository's records."""
    for folder in [*other_worktrees(root), *([root] if store.is_shared(root) else [])]:
        if (file := store.database(folder)).exists():
            client = MlflowClient(f"sqlite:///{file}", f"sqlite:///{file}")
            yield from all_pages(client.search_model_versions)
