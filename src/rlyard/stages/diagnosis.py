"""Running each learner's checks on what its training stored, for the report."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from rlyard.agents.registry import find_algorithm
from rlyard.evaluation.claims import references_of
from rlyard.evaluation.diagnosis import StudyFinding
from rlyard.learning.diagnosis.advice import Place
from rlyard.learning.diagnosis.findings import diagnose
from rlyard.learning.diagnosis.run import Rival, Run
from rlyard.pipeline.params.typed_settings import ReportedTask
from rlyard.pipeline.paths import TaskPaths, was_skipped
from rlyard.system.files import read_json
from rlyard.tasks.loading import task_kinds
from rlyard.tasks.reporting import Row


def findings_on(
    name: str, task: ReportedTask, seeds: Sequence[int], ranking: Sequence[Row]
) -> Iterator[StudyFinding]:
    """Yield the findings of each learner on a task that `evaluate` has scored."""
    paths, kind = TaskPaths(name), task_kinds()[task.kind]
    rows = {row["agent"]: row for row in ranking if row["split"] == "validation" and row["legal"]}
    baseline = next((Rival(n, rows[n]["score"]) for n in kind.baselines if n in rows), None)
    for agent, learner in task.learners.items():
        if not (checks := find_algorithm(learner.algorithm).checks):
            continue
        row = rows.get(agent, {})
        scores = dict(zip(row.get("seeds", ()), row.get("scores", ()), strict=False))
        rivals, runs = _rivals_of(agent, task, rows), {}
        for seed in (s for s in seeds if not was_skipped(paths.policy(learner.folder, s))):
            other_seeds = [Rival(f"its seed {s}", own) for s, own in scores.items() if s != seed]
            runs[seed] = Run(
                read_json(paths.training(learner.folder, seed)),
                lower_is_better=kind.task_class.lower_is_better,
                ranked_score=scores.get(seed),
                rivals=rivals + other_seeds,
                find_baseline=lambda: baseline,
            )
        place = Place(learner.block, learner.budget, swept=learner.changes if learner.sweep else ())
        yield from (StudyFinding(name, agent, each) for each in diagnose(checks, runs, place))


def _rivals_of(agent: str, task: ReportedTask, rows: Mapping[str, Row]) -> list[Rival]:
    """Return the validation scores that show what a learner could have reached.

    Its data may be all that holds an offline learner back, so only those with the same data count.
    """

    def offline_data(name: str) -> list[str]:
        is_offline = name in task.learners and name in rows and not task.learners[name].is_online
        return rows[name]["learned_from"] if is_offline else []

    scores = {name: row["score"] for name, row in rows.items() if name != agent}
    if data := offline_data(agent):
        return [Rival(name, score) for name, score in scores.items() if offline_data(name) == data]
    return [Rival(*each) for each in (references_of(rows.values(), "validation") | scores).items()]
