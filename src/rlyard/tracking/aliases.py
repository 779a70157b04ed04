"""A registered model's aliases, which rlyard moves only while no person has moved them.

MLflow doesn't record who set an alias. So a tag of the model says where rlyard last put each one,
and an alias that is anywhere else was moved or deleted by a person. A move takes several calls.
Meanwhile that tag names both the old version and the new, so a kill is not taken for a person.
"""

from __future__ import annotations

import time
from typing import NamedTuple

from mlflow import MlflowClient

from rlyard.system.errors import UserError
from rlyard.tracking import store

CHAMPION, CHALLENGER = "champion", "challenger"
FORMAT_VERSION, FORMAT_TAG = 1, "rlyard.format_version"
WAS_CHAMPION, PROMOTED_AT = "was_champion", "promoted_at"  # Tags of a version.
_PROPOSED, _NOWHERE = "rlyard.proposed", "none"


class Alias(NamedTuple):
    version: str | None
    is_held: bool  # True if a person has moved it, and has not released it since.


def _placed(alias: str) -> str:
    return f"rlyard.{alias}.placed"


def _held(alias: str) -> str:
    return f"rlyard.{alias}.held"


class Aliases:
    """Reads and moves one model's aliases. Nothing is cached, as a person may act at any time."""

    def __init__(self, client: MlflowClient, name: str) -> None:
        self._client, self._name = client, name

    def _read(self) -> tuple[dict[str, str], dict[str, str]]:
        """Return the model's aliases and tags."""
        model = store.find_model(self._client, self._name)
        if model is None:
            raise UserError(f"The model {self._name} has just been deleted or renamed.")
        if model.tags.get(FORMAT_TAG, "1") != str(FORMAT_VERSION):
            raise UserError(f"A newer release of rlyard keeps {self._name}. Upgrade this one.")
        return {name: str(version) for name, version in model.aliases.items()}, model.tags

    def _tag(self, key: str, value: object) -> None:
        self._client.set_registered_model_tag(self._name, key, str(value))

    def get(self, alias: str) -> Alias:
        aliases, tags = self._read()
        version = aliases.get(alias)
        is_ours = (version or _NOWHERE) in tags.get(_placed(alias), _NOWHERE).split()
        return Alias(version, not is_ours or tags.get(_held(alias)) == "true")

    def has_marks(self) -> bool:
        """Return False for a model that only an earlier release has used."""
        return FORMAT_TAG in self._read()[1]

    def adopt(self, champion: str | None, is_held: bool) -> None:
        """Start to keep the marks of a model from an earlier release."""
        if champion and not is_held:
            self._tag(_placed(CHAMPION), champion)
            self._note_champion(champion, is_promotion=True)
        self._tag(FORMAT_TAG, FORMAT_VERSION)

    def settle(self, alias: str) -> bool:
        """Write down a person's move, or close a move of ours that was cut off.

        Returns True if such a move had already reached its new version.
        """
        version, is_held = self.get(alias)
        tags = self._read()[1]
        placed = tags.get(_placed(alias), _NOWHERE).split()
        has_arrived = not is_held and len(placed) > 1 and version == placed[-1]
        if is_held and tags.get(_held(alias)) != "true":
            self._tag(_held(alias), "true")  # It stays held even if they move it back.
        if alias == CHAMPION and version and (is_held or has_arrived):
            self._note_champion(version, is_promotion=has_arrived)
        if len(placed) > 1 and not is_held:
            self._tag(_placed(alias), version or _NOWHERE)
        return has_arrived

    def move(self, alias: str, expected: Alias, version: str) -> bool:
        """Move an alias, unless it is no longer as `expected`. Return whether it was moved."""
        self._tag(_placed(alias), f"{expected.version or _NOWHERE} {version}")
        # MLflow can't compare and set in one call, so the last look is just before the move.
        if self.get(alias) != expected:
            self._tag(_placed(alias), expected.version or _NOWHERE)
            return False
        self._client.set_registered_model_alias(self._name, alias, version)
        if alias == CHAMPION:
            self._note_champion(version, is_promotion=True)
        self._tag(_placed(alias), version)
        return True

    def hold(self, alias: str, version: str) -> None:
        """Move an alias for a person. It stays there until `release`."""
        self._tag(_held(alias), "true")
        self._client.set_registered_model_alias(self._name, alias, version)
        self.settle(alias)

    def release(self, alias: str) -> None:
        """Let rlyard move the alias again, from where it is now."""
        self.settle(alias)
        self._tag(_placed(alias), self.get(alias).version or _NOWHERE)
        self._tag(_held(alias), "false")

    def proposed(self) -> str | None:
        """Return the version that would be the champion, but waits for a person."""
        version = self._read()[1].get(_PROPOSED, _NOWHERE)
        return None if version == _NOWHERE else version

    def propose(self, version: str | None) -> None:
        if version != self.proposed():
            self._tag(_PROPOSED, version or _NOWHERE)

    def _note_champion(self, version: str, is_promotion: bool) -> None:
        """Tag a champion. A person's move gets no time, so that each rollback goes further back."""
        self._client.set_model_version_tag(self._name, version, WAS_CHAMPION, "true")
        if is_promotion:
            self._client.set_model_version_tag(self._name, version, PROMOTED_AT, f"{time.time()}")
