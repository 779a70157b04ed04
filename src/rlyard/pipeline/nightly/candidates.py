"""The controllers that `evaluate` has scored on a task, as candidates for its champion."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rlyard.agents.loading import make_policy
from rlyard.agents.registry import algorithms
from rlyard.evaluation.leaderboard import by_agent, leaves_the_data
from rlyard.evaluation.untrained import is_trained
from rlyard.learning.algorithm import Rule
from rlyard.learning.policy_folders import policy_folder
from rlyard.pipeline.kept_scores import KeptScores
from rlyard.pipeline.nightly.contest import Contestant
from rlyard.system.files import folder_hash
from rlyard.tasks.contract import Task
from rlyard.tasks.reporting import Row


@dataclass(eq=False, kw_only=True)
class Candidate(Contestant):
    agent: str
    seed: int | None
    is_learned: bool
    is_fitted: bool  # True if it was made from the training split, as a tuned rule is too.
    folder: Path | None  # None if it can't be registered: the user's code, or random actions.
    scores: dict[str, float]  # By split.


def candidates_of(
    task: Task, rows: Sequence[Row], interface: str, scratch: Path
) -> list[Candidate]:
    """Return the candidates, the best on validation first. The workspace is the current folder.

    `rows` are the task's rows of the leaderboard. Each plain rule gets a folder in `scratch`,
    which names the task's `interface`, so that a rule gets a new version when that changes.
    """
    sign = 1 if task.lower_is_better else -1
    # Ties keep the leaderboard's order, in which the simplest rule comes first.
    found = _candidates(rows, {"conditions": task.conditions, "interface": interface}, scratch)
    return sorted(found, key=lambda each: round(sign * each.scores["validation"], 9))


def _folder_of(policy: str, rule_config: dict[str, Any], scratch: Path) -> Path | None:
    """Return the folder from which a controller can be registered, if it can be."""
    if not isinstance(rule := algorithms().get(policy), Rule):
        return Path(policy) if Path(policy).is_dir() else None
    if not rule.can_be_champion:
        return None
    with policy_folder(scratch / policy, policy, rule_config):
        pass
    return scratch / policy


def _candidates(
    rows: Sequence[Row], rule_config: dict[str, Any], scratch: Path
) -> Iterator[Candidate]:
    entrants = {(each.agent, each.seed): each for each in KeptScores(rows[0]["task"]).entrants()}
    for agent, splits in by_agent(rows).items():
        row = splits["validation"]
        for place, seed in enumerate(row["seeds"] or [None]):
            entrant = entrants.get((agent, seed))
            if entrant is None or entrant.is_replay or not row["legal"]:
                continue
            is_learned = is_trained(entrant.policy)
            if is_learned and not entrant.algorithm:
                continue  # It was trained elsewhere, perhaps on today's validation data.
            folder = _folder_of(entrant.policy, rule_config, scratch)
            yield Candidate(
                title=agent if is_learned else f"the baseline {agent}",
                make_policy=partial(make_policy, entrant.policy),
                policy_hash=folder_hash(folder) if folder else "",
                score=row["scores"][place],
                doubt="it leaves the data, so the model is guessing" * leaves_the_data(row),
                agent=agent,
                seed=seed,
                is_learned=is_learned,
                is_fitted=bool(entrant.algorithm),
                folder=folder,
                scores={split: own["scores"][place] for split, own in splits.items()},
            )
