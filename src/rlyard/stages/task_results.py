"""Reading what the stages made of one task, for the report."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlyard.agents.registry import OWN
from rlyard.evaluation.costs import counting_start, curve_points, teacher_steps
from rlyard.evaluation.episodes import runs_of
from rlyard.evaluation.films.job import FILM
from rlyard.evaluation.leaderboard import rank
from rlyard.evaluation.learned_red import read_learned_red
from rlyard.evaluation.report.page import TaskResults
from rlyard.evaluation.report.variants import Variant
from rlyard.pipeline.params.typed_settings import ReportedTask
from rlyard.pipeline.paths import TaskPaths, was_skipped
from rlyard.system.files import read_json
from rlyard.tasks.loading import report_for, task_kinds

NO_COST: dict[str, Any] = {"env_steps": 0, "train_seconds": 0}


def config_of(task: ReportedTask) -> Any:
    """Return the block of the task's kind, or None if that kind has no block."""
    model = task_kinds()[task.kind].Config
    return model.parse(task.config, "params.yaml") if model else None


def curves_of(paths: TaskPaths, folder: str, seeds: Sequence[int | None]) -> list[Any]:
    """Return a learner's learning curves, for each of these seeds that it was trained with."""
    trained = [seed for seed in seeds if not was_skipped(paths.policy(folder, seed))]
    return [read_json(paths.training(folder, seed)).get("curves", {}) for seed in trained]


def _read_unless_skipped(file: Path, nothing: Any) -> Any:
    return nothing if was_skipped(file) else read_json(file)


def task_results(name: str, task: ReportedTask, seeds: Sequence[int]) -> TaskResults:
    """Return the ranking, the costs and the curves of a task that `evaluate` has scored."""
    paths, kind = TaskPaths(name), task_kinds()[task.kind]

    def read_cost(agent: str, seed: int | None) -> dict[str, Any]:
        if (learner := task.learners.get(agent)) is None:
            return read_json(paths.training(agent, seed))
        return counting_start(read_json(paths.training(learner.folder, seed)), learner.starts_from)

    def cost_of_teacher(teacher: str) -> dict[str, Any]:
        return read_cost(teacher, seeds[0] if task.learners[teacher].seeded else None)

    def cost_of(agent: str, seed: int | None) -> dict[str, Any] | None:
        if agent in task.own_controllers:
            return None  # It was made elsewhere, at a cost that we don't know.
        cost = NO_COST if agent in kind.baselines else read_cost(agent, seed)
        if parts := cost.get("learned_from"):
            taught = _read_unless_skipped(paths.collection, {}).get("teachers", {})
            return cost | {"teacher_steps": teacher_steps(parts, taught, cost_of_teacher)}
        return cost

    records = _read_unless_skipped(paths.evaluation, [])
    amounts = _read_unless_skipped(paths.amounts, {})
    ranking = rank(name, records, cost_of, kind.task_class.lower_is_better) if records else []
    ranked = {agent: each for agent, each in task.learners.items() if each.is_ranked}
    curves = {
        agent: curves_of(paths, each.folder, seeds if each.seeded else [None])
        for agent, each in ranked.items()
    }
    with_data = {row["agent"] for row in ranking if row["learned_from"]}
    online = {
        agent
        for agent, each in ranked.items()
        if each.is_online or (each.algorithm == OWN and agent not in with_data)
    }
    caveat = report_for(kind.name).caveat(config_of(task), task.has_logs)
    return TaskResults(
        name,
        ranking,
        curves,
        amounts,
        own=list(task.own_controllers),
        caveat=caveat or amounts.get("warning", ""),
        algorithm_of={agent: each.algorithm for agent, each in ranked.items()},
        points=curve_points(ranking, cost_of),
        trained={record["agent"] for record in records if record.get("trained")},
        online=online,
        variants={agent: Variant(each.changes, each.sweep) for agent, each in ranked.items()},
        runs=runs_of(records),
        film=paths.film / FILM,
        red=read_learned_red(paths.red),
    )
