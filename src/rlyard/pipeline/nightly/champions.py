"""Registering each task's best learned policy, and deciding whether it is the new champion."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from rlyard.agents.loading import load_policy
from rlyard.agents.registry import find_algorithm
from rlyard.evaluation.scoring import validation_score
from rlyard.learning.policy_folders import read_policy_config
from rlyard.pipeline.paths import LEADERBOARD, TaskPaths
from rlyard.pipeline.trained_policies import policy_path
from rlyard.system.cores import limit_threads
from rlyard.system.errors import UserError
from rlyard.system.files import folder_hash, read_json
from rlyard.tasks.loading import load_task


def register_best(root: Path) -> Iterator[str]:
    """Register the best policy of each task that `evaluate` has scored, and yield a line on it."""
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    limit_threads(1)  # As in evaluate, so that a policy gets the same score.
    entries: dict[str, list[tuple[float, str, int]]] = {}
    for row in read_json(root / LEADERBOARD):
        if row["split"] == "validation" and (root / TaskPaths(row["task"]).evaluation).exists():
            sign = 1 if row["lower_is_better"] else -1
            # A rule has no seed, and so no entry.
            for seed, score in zip(row["seeds"], row["scores"], strict=False):
                if _is_learned(root / policy_path(row["task"], row["agent"], seed)):
                    entries.setdefault(row["task"], []).append((sign * score, row["agent"], seed))
    for task, own in entries.items():
        yield _register(root, TaskPaths(task), *min(own))


def _is_learned(folder: Path) -> bool:
    """Return False for a variant of a rule or of a planner, though its stage runs for each seed."""
    return find_algorithm(read_policy_config(folder)["algorithm"]).seeded


def _register(root: Path, paths: TaskPaths, loss: float, agent: str, seed: int) -> str:
    """Register a policy. `loss` is its validation score, with the sign that makes lower better."""
    from rlyard.tracking.registry import Registry

    task, folder = load_task(root / paths.prepared), root / policy_path(paths.task, agent, seed)
    registry, sign = Registry(root, paths.task), 1 if task.lower_is_better else -1
    tags = {"agent": agent, "seed": str(seed), "validation_score": repr(sign * loss)}
    tags |= {"policy_hash": folder_hash(folder), "task_hash": folder_hash(root / paths.prepared)}
    tags |= {"estimated": "true"} if task.is_estimated else {}
    version: Any = registry.find("policy_hash", tags["policy_hash"])
    if version is None:
        with closing(task.make_training_env()) as env:
            version = registry.add(folder, env.context, tags)
    scored = f"{'an estimated ' if task.is_estimated else ''}{sign * loss:.3f} on validation"
    entry = f"{registry.name} version {version.version} ({agent}, {scored})"
    champion = registry.champion()
    if champion and str(champion.version) == str(version.version):
        return f"{entry} is still the champion."
    if champion:
        score = float(champion.tags.get("validation_score", "nan"))
        if champion.tags.get("task_hash") != tags["task_hash"]:  # Its score was on other data.
            try:
                score = registry.with_policy(
                    champion, lambda p: validation_score(task, load_policy(p))
                )
            except UserError as error:
                return f"{entry} is not compared with the champion, which can't play: {error}"
        if not loss < sign * score:
            return (
                f"{entry} is no better than the champion, version {champion.version} ({score:.3f})."
            )
    registry.promote(version)
    return f"{entry} is the new champion."
