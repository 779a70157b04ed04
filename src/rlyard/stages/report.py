"""Rank the controllers: the leaderboard, the report's page, and DVC's metrics and plots."""

from __future__ import annotations

import pkgutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from rlyard.evaluation.diagnosis import print_findings, write_findings
from rlyard.evaluation.leaderboard import by_agent, print_tables
from rlyard.evaluation.references import add_references, combined
from rlyard.evaluation.report.equal_steps import warning_of
from rlyard.evaluation.report.page import Origin, StageRecord, TaskResults, render
from rlyard.evaluation.report.study import write_study
from rlyard.pipeline.dvc.lineage import Lineage, recorded_stages
from rlyard.pipeline.loaded.revisions import versions_by_package
from rlyard.pipeline.params.typed_settings import ReportedTask, ReportSettings
from rlyard.pipeline.paths import DIAGNOSIS, LEADERBOARD, LOGS, PAGE, REPORTS
from rlyard.pipeline.stage.context import Stage
from rlyard.stages.diagnosis import findings_on
from rlyard.stages.task_results import config_of, task_results
from rlyard.system.csv_writing import write_table
from rlyard.system.files import read_text, write_json, write_text
from rlyard.tasks.loading import report_for, task_kinds
from rlyard.tasks.reporting import Row
from rlyard.tracking.usage import read_usage


def run(stage: Stage, settings: ReportSettings) -> None:
    seeds = settings.params["seeds"]
    results = [task_results(name, task, seeds) for name, task in settings.tasks.items()]
    for name, reader in settings.other_tasks.items():
        results.append(pkgutil.resolve_name(reader)(name, seeds))
    results = [_with_references(each, settings) for each in results]
    results = [_with_findings(each, settings) for each in results]
    rows = [row for each in results for row in each.rows]
    write_json(LEADERBOARD, rows)
    write_findings(DIAGNOSIS, findings := [found for each in results for found in each.findings])
    _write_page(results, settings.tasks)
    _write_for_dvc(results, rows)

    scores = {f"{row['task']}/{row['agent']}/{_score_name(row)}": row["score"] for row in rows}
    stage.log(0, scores, quiet=True)
    for path in (LEADERBOARD, DIAGNOSIS, REPORTS / "plots", PAGE):
        stage.artifact(path)
    print_tables(rows)
    for each in results:
        if warning := each.amounts.get("warning"):
            print(f"{each.name}: {warning}")
        if each.why_unscaled:
            print(f"{each.name}: {each.why_unscaled}")
    names = [each.name for each in results]
    for name in (name for name in settings.reference_scores if name not in names):
        print(f"reference_scores.{name} is not used, since the tasks are {', '.join(names)}.")
    if unequal := warning_of([each.equal_steps for each in results]):
        print(unequal)
    print_findings(findings)
    print(f"The report is in {PAGE}")


def _baseline_of(task: ReportedTask) -> str:
    """Return the controller whose score is normalised to 0."""
    return report_for(task.kind).baseline or task_kinds()[task.kind].baselines[0]


def _with_references(results: TaskResults, settings: ReportSettings) -> TaskResults:
    """Return a task's results with the reference scores of the user and of its kind."""
    task = settings.tasks.get(results.name)  # None for a task that `cross_play` scores.
    of_kind = report_for(task.kind).reference_scores(config_of(task)) if task else {}
    references = combined(of_kind, settings.reference_scores.get(results.name, {}))
    unit = next((each.unit for each in results.runs.values()), "")
    baseline = _baseline_of(task) if task else "random"
    why_unscaled = add_references(results.rows, references, baseline, unit)
    return replace(results, references=references, why_unscaled=why_unscaled)


def _with_findings(results: TaskResults, settings: ReportSettings) -> TaskResults:
    """Return a task's results with what its learners' checks find. Those of a team have that."""
    if (task := settings.tasks.get(results.name)) is None:
        return results
    found = findings_on(results.name, task, settings.params["seeds"], results.rows)
    return replace(results, findings=list(found))


def _write_page(results: list[TaskResults], tasks: Mapping[str, ReportedTask]) -> None:
    currencies = (report_for(task.kind).currency(config_of(task)) for task in tasks.values())
    baselines = {name: _baseline_of(task) for name, task in tasks.items()}
    study = write_study(results, baselines, REPORTS)
    write_text(PAGE, render(results, _origin(), next(filter(None, currencies), ""), study))


def _origin() -> Origin:
    """Return where the results came from: the commit, the params, each stage and the packages."""
    stages = []
    for name, lineage, outputs in recorded_stages():
        own = {
            path: md5 for path, md5 in lineage.hashes.items() if path in ("inputs", "controllers")
        }
        if name != "report":
            stages.append(
                StageRecord(name, read_usage(LOGS / name, lineage.fingerprint), own | outputs)
            )
    tags = Lineage({}, {}).tags()
    commit, has_edits = tags.get("mlflow.source.git.commit"), tags.get("git.dirty") == "true"
    packages = versions_by_package(each.name for each in stages)
    return Origin(commit, has_edits, read_text(Path("params.yaml")), stages, packages)


def _write_for_dvc(results: list[TaskResults], rows: list[Row]) -> None:
    """Write the files that `dvc metrics` and `dvc plots` show."""
    (REPORTS / "plots").mkdir(parents=True, exist_ok=True)
    metrics = {}
    for each in results:
        metrics[each.name] = {
            agent: {_score_name(row): row["score"] for row in own.values()}
            for agent, own in by_agent(each.rows).items()
        }
    write_json(REPORTS / "metrics.json", metrics)
    validation = [row for row in rows if row["split"] == "validation"]
    bars = [(_bar_label(row, len(results) > 1), row["score"]) for row in validation]
    write_table(REPORTS / "validation.csv", ["agent", "score"], bars)


def _score_name(row: Row) -> str:
    return f"estimated_{row['split']}" if row["estimated"] else row["split"]


def _bar_label(row: Row, with_task: bool) -> str:
    label = f"{row['task']}: {row['agent']}" if with_task else row["agent"]
    return f"{label} (estimated)" if row["estimated"] else label
