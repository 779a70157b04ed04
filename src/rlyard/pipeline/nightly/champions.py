"""Registering each task's best controllers, and moving the aliases `challenger` and `champion`."""

from __future__ import annotations

import contextlib
import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rlyard.agents.loading import load_policy
from rlyard.pipeline.nightly.candidates import Candidate, candidates_of
from rlyard.pipeline.nightly.contest import (
    Contest,
    Contestant,
    context_of,
    equipment_of,
    interface_of,
)
from rlyard.pipeline.nightly.outcomes import Outcome
from rlyard.pipeline.params.file import read_params
from rlyard.pipeline.paths import LEADERBOARD, TaskPaths
from rlyard.system.cores import limit_threads
from rlyard.system.files import folder_hash, read_json
from rlyard.system.secret_values import hide_secrets
from rlyard.tasks.loading import load_task, scorer_for
from rlyard.tasks.reporting import Row
from rlyard.tracking.aliases import CHALLENGER, CHAMPION, PROMOTED_AT, WAS_CHAMPION, Alias
from rlyard.tracking.connection import failing_quickly
from rlyard.tracking.earlier_versions import COPY_OF, fits, protect_champion, take_over
from rlyard.tracking.registry import COMMIT, POLICY_HASH, CannotServeError, Registry

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion

_MOST_TAG_LENGTH = 5000
# Tags of a version, on what it was packed for. An earlier release's versions have neither.
_INTERFACE, _EQUIPMENT = "interface", "equipment"
_TAGS_OF_ONE_VERSION = (WAS_CHAMPION, PROMOTED_AT, COPY_OF)
_POLICY_CONFIG = "artifacts/*/config.json"  # Within a model's folder.
_CHANGED_INTERFACE = "the observations or actions have changed"


def register_best(root: Path, commit: str | None = None) -> Iterator[Outcome]:
    """Register and promote for each task that `evaluate` has scored, and yield what happened.

    `commit` is the run's record. The caller holds the workspace's lock.
    """
    limit_threads(1)  # As in evaluate, so that a policy gets the same score.
    root, rows = root.resolve(), read_json(root / LEADERBOARD)
    needs_approval = read_params(root).nightly.approval
    for task in dict.fromkeys(row["task"] for row in rows):
        if not (root / TaskPaths(task).evaluation).exists():
            continue
        with (
            failing_quickly("The results are kept, and the next run will register them."),
            contextlib.chdir(root),  # Controllers are named relative to the workspace.
            tempfile.TemporaryDirectory() as scratch,
        ):
            own = [row for row in rows if row["task"] == task]
            outcomes = _Promotion(Registry(root, task), own, commit, Path(scratch)).run(
                needs_approval
            )
        yield from outcomes


class _Promotion:
    """One task's registration and promotion. Any step may be cut off, and is then done again."""

    def __init__(
        self, registry: Registry, rows: Sequence[Row], commit: str | None, scratch: Path
    ) -> None:
        self._registry, self._aliases, self._commit = registry, registry.aliases, commit
        self._prepared = TaskPaths(registry.task).prepared
        self._task = task = load_task(self._prepared)
        self._context = context_of(task)
        self._interface = interface_of(self._context)
        self._packing = {_INTERFACE: self._interface, _EQUIPMENT: equipment_of(task)}
        self._candidates = candidates_of(task, rows, self._interface, scratch)
        self._contest = Contest(task, sum(each.is_learned for each in self._candidates))
        self._versions: dict[Contestant, str] = {}
        self._outcomes: list[Outcome] = []

    def run(self, needs_approval: bool) -> list[Outcome]:
        self._catch_up()
        learned = next((each for each in self._servable(True) if self._register(each)), None)
        alias = self._aliases.get(CHAMPION)
        with contextlib.ExitStack() as files:
            champion, obstacle = self._open_champion(alias.version, files)
            winner, reasons = self._decide(learned, champion)
        if champion and not (winner or alias.is_held):
            winner = self._repacked(champion, self._registry.get(str(alias.version)), reasons)
        if obstacle and winner:
            reasons.append(f"The champion can't play today's task: {obstacle}.")
        is_waiting = needs_approval or alias.is_held or bool(obstacle)
        challenger = winner if winner and (is_waiting or not learned) else learned
        if challenger:
            reasons += self._set_challenger(self._versions[challenger])
        if winner and not is_waiting:
            is_waiting = not self._aliases.move(CHAMPION, alias, self._versions[winner])
        proposal = self._versions[winner] if winner and is_waiting else None
        is_news = proposal not in (None, self._aliases.proposed()) and not alias.is_held
        self._aliases.propose(proposal)
        text = self._report(winner, learned, is_waiting, reasons)
        return [*self._outcomes, Outcome(text, bool(winner and not is_waiting), is_news)]

    def _catch_up(self) -> None:
        """Finish what a dead tracker, a kill or an earlier release has left undone."""
        registry = self._registry
        registry.claim()
        registry.uploader.deliver()  # So that the training runs are there to be found.
        take_over(registry, self._task.lower_is_better)
        self._aliases.settle(CHALLENGER)
        if self._aliases.settle(CHAMPION) and (version := registry.champion()):
            text = f"{self._describe(version)} is the new champion, since a run that was cut off."
            self._outcomes.append(Outcome(text, is_new_champion=True))
        if line := protect_champion(registry):
            self._outcomes.append(Outcome(line))

    def _servable(self, is_learned: bool) -> Iterator[Candidate]:
        return (each for each in self._candidates if each.is_learned == is_learned and each.folder)

    def _decide(
        self, learned: Candidate | None, champion: Contestant | None
    ) -> tuple[Contestant | None, list[str]]:
        """Return the registered controller that should become the champion, and the reasons."""
        best = next((each for each in self._candidates if not each.is_learned), None)
        while True:
            fallback = next(self._servable(False), None)
            baselines = list(dict.fromkeys(filter(None, (best, fallback))))
            winner, reasons = self._contest.decide(learned, baselines, fallback, champion)
            if not (fallback and winner is fallback) or self._register(fallback):
                break
        if best and fallback and best is not fallback:
            reasons.append(f"{best.title} can't be registered, as it is not a policy to serve.")
        return winner, reasons

    def _register(self, candidate: Candidate) -> bool:
        """Find or add the candidate's version. Return False if it turns out not to be servable."""
        registry = self._registry
        assert candidate.folder
        if version := self._find(candidate.policy_hash):
            if self._commit and COMMIT not in version.tags:
                registry.tag(version, COMMIT, self._commit)
        else:
            prefix = "estimated" if self._task.is_estimated else "final"
            metrics = {f"{prefix}/{split}": score for split, score in candidate.scores.items()}
            try:
                tags = self._tags(candidate)
                version = registry.add(candidate.folder, self._context, tags, metrics)
            except CannotServeError as error:
                self._outcomes.append(Outcome(f"{candidate.agent} is not registered: {error}"))
                candidate.folder = None
                return False
        self._versions[candidate] = str(version.version)
        return True

    def _is_packed_for_today(self, version: ModelVersion) -> bool:
        return all(version.tags.get(name, "") == value for name, value in self._packing.items())

    def _find(self, policy_hash: str) -> ModelVersion | None:
        found = self._registry.find(POLICY_HASH, policy_hash)
        return found if found and self._is_packed_for_today(found) else None

    def _repacked(
        self, champion: Contestant, old: ModelVersion, reasons: list[str]
    ) -> Contestant | None:
        """Give the champion a new version and return it, if `old` would not act as it was scored.

        An earlier release's model checks no input, and any model assumes the equipment of its day.
        """
        if self._is_packed_for_today(old) or POLICY_HASH not in old.tags:
            return None
        if (version := self._find(old.tags[POLICY_HASH])) is None:
            tags = old.tags | self._packing
            tags = {n: v for n, v in tags.items() if v and n not in _TAGS_OF_ONE_VERSION}
            try:
                with self._registry.files_of(old) as model:
                    policy = next(model.glob(_POLICY_CONFIG)).parent
                    version = self._registry.add(policy, self._context, tags, {})
            except CannotServeError as error:
                reasons.append(f"The champion can't be packed again: {error}")
                return None
        self._versions[champion] = str(version.version)
        purpose = "for today's equipment" if _INTERFACE in old.tags else "to be served safely"
        reasons.append(f"Version {version.version} is version {old.version} packed {purpose}.")
        return champion

    def _tags(self, candidate: Candidate) -> dict[str, str]:
        labels = scorer_for(self._task).training_labels() if candidate.is_fitted else ()
        tags = {f"{split}_score": repr(score) for split, score in candidate.scores.items()} | {
            "agent": candidate.agent,
            "seed": "" if candidate.seed is None else str(candidate.seed),
            "learned": str(candidate.is_learned).lower(),
            "estimated": "true" if self._task.is_estimated else "",
            POLICY_HASH: candidate.policy_hash,
            "task_hash": folder_hash(self._prepared),
            **self._packing,
            "trained_on": _as_ranges(labels),
            COMMIT: self._commit or "",
        }
        return {name: value for name, value in tags.items() if value}

    def _open_champion(
        self, number: str | None, files: contextlib.ExitStack
    ) -> tuple[Contestant | None, str]:
        """Return the champion as a contestant, or else why it can't play. No stored code is run."""
        if number is None:
            return None, ""
        version = self._registry.get(number)
        title, tags = f"the champion, version {number}", version.tags
        if tags.get(_INTERFACE) not in (None, self._interface):
            return None, _CHANGED_INTERFACE
        if self._registry.has_lost_files(version):
            return None, "its files were deleted with their run"
        for each in self._candidates:
            if each.policy_hash == tags.get(POLICY_HASH):
                return Contestant(title, each.make_policy, each.policy_hash, each.score), ""
        model = files.enter_context(self._registry.files_of(version))
        if (config := next(model.glob(_POLICY_CONFIG), None)) is None:
            return None, "it holds no policy of rlyard's"
        if POLICY_HASH in tags and _INTERFACE not in tags and not fits(model, self._context):
            return None, _CHANGED_INTERFACE
        trained_on = _from_ranges(tags.get("trained_on", "[]"))
        champion = Contestant(title, lambda: load_policy(config.parent), trained_on=trained_on)
        try:
            self._contest.play(champion)
        except (ValueError, IndexError, RuntimeError) as error:  # As for a wrong shape.
            return None, hide_secrets(str(error)).partition("\n")[0].rstrip(".")
        return champion, ""

    def _set_challenger(self, version: str) -> list[str]:
        """Move the alias `challenger`, or return a sentence on why it stays."""
        alias = self._aliases.get(CHALLENGER)
        if alias.is_held:
            return ["A person holds the alias challenger. `rlyard champion release` frees it."]
        if alias.version != version:
            self._aliases.move(CHALLENGER, alias, version)
        return []

    def _describe(self, version: ModelVersion, score: float | None = None) -> str:
        facts = [version.tags.get("agent", "not rlyard's")]
        if score is not None:
            estimated = "an estimated " if self._task.is_estimated else ""
            facts.append(f"{estimated}{score:.3f} on validation")
        return f"{self._registry.name} version {version.version} ({', '.join(facts)})"

    def _entry(self, who: Contestant) -> str:
        return self._describe(self._registry.get(self._versions[who]), who.score)

    def _report(
        self,
        winner: Contestant | None,
        learned: Candidate | None,
        is_waiting: bool,
        reasons: list[str],
    ) -> str:
        alias = self._aliases.get(CHAMPION)
        if winner and not is_waiting:
            lines = [f"{self._entry(winner)} is the new champion."]
        elif winner:
            lines = [f"{self._entry(winner)} waits for `rlyard champion approve`."]
        elif alias.version:
            lines = [f"{self._describe(self._registry.get(alias.version))} is still the champion."]
        else:
            lines = [f"{self._registry.name} has no champion."]
        if learned and self._versions[learned] not in (alias.version, self._aliases.proposed()):
            lines.append(f"The best learned policy is {self._entry(learned)}.")
        lines += [re.sub("^the ", "The ", each) for each in reasons]
        if alias.is_held:
            lines.append(_held_notice(alias))
        elif learned and not (winner or alias.version):
            command = f"rlyard champion rollback {self._versions[learned]}"
            lines.append(f"Nothing is served until a policy wins, or you type `{command}`.")
        return " ".join(lines)


def _held_notice(alias: Alias) -> str:
    action = f"put the alias champion on version {alias.version}"
    return (
        f"It seems that a person {action if alias.version else 'deleted the alias champion'}, "
        "so that stands until `rlyard champion release`."
    )


def _as_ranges(labels: Sequence[int]) -> str:
    """Return rising whole numbers as JSON pairs of first and last, short enough for a tag."""
    if not len(labels):
        return ""
    stretches = np.split(np.array(labels), np.flatnonzero(np.diff(labels) != 1) + 1)
    pairs = [[int(each[0]), int(each[-1])] for each in stretches]
    while len(text := json.dumps(pairs, separators=(",", ":"))) > _MOST_TAG_LENGTH:
        pairs[:2] = [[pairs[0][0], pairs[1][1]]]
    return text


def _from_ranges(text: str) -> list[int]:
    return [label for first, last in json.loads(text) for label in range(first, last + 1)]
