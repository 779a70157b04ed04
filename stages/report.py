"""Rank the controllers: the leaderboard, the report's page, and DVC's metrics and plots."""

from pathlib import Path
from typing import Any

from rlyard.evaluation.costs import curve_points, teacher_steps
from rlyard.evaluation.leaderboard import by_agent, print_tables, rank
from rlyard.evaluation.plots import plot_leaderboard
from rlyard.evaluation.report.page import SELF_PLAY, Origin, StageRecord, TaskResults, render
from rlyard.evaluation.report.study import write_study
from rlyard.pipeline.dvc.lineage import Lineage, recorded_stages
from rlyard.pipeline.loaded.revisions import versions_by_package
from rlyard.pipeline.params.file import PARAMS
from rlyard.pipeline.paths import (
    LEADERBOARD,
    LOGS,
    PAGE,
    REPORTS,
    TEAM_FOLDER,
    TaskPaths,
    was_skipped,
)
from rlyard.pipeline.stage.lifecycle import run_stage
from rlyard.system.files import read_json, read_text, write_json, write_text
from rlyard.system.tables import write_table
from rlyard.tasks.loading import report_for, task_kinds
from rlyard.tracking.usage import read_usage

FREE: dict[str, Any] = {"env_steps": 0, "train_seconds": 0}


def config_of(task: str) -> Any:
    model = task_kinds()[tasks[task]["kind"]].Config
    return model.parse(tasks[task]["config"], PARAMS) if model else None


def baseline_of(task: str) -> str:
    kind = task_kinds()[tasks[task]["kind"]]
    return report_for(kind.name).baseline or kind.baselines[0]


def curves_of(paths: TaskPaths, folder: str, seeded: bool = True) -> list[Any]:
    trained = [s for s in (seeds if seeded else [None]) if not was_skipped(paths.policy(folder, s))]
    return [read_json(paths.training(folder, seed)).get("curves", {}) for seed in trained]


def task_results(task: str) -> TaskResults:
    paths, facts = TaskPaths(task), tasks[task]
    kind, learners = task_kinds()[facts["kind"]], facts["learners"]

    def steps_of(teacher: str) -> int:
        return read_json(
            paths.training(teacher, seeds[0] if facts["is_seeded"][teacher] else None)
        )["env_steps"]

    def cost_of(agent: str, seed: int | None) -> dict[str, Any] | None:
        if agent in facts["controllers"]:
            return None  # Made elsewhere, at a cost that we don't know.
        cost = FREE if agent in kind.baselines else read_json(paths.training(agent, seed))
        if parts := cost.get("learned_from"):
            taught = read_json(paths.collection).get("teachers", {})
            return cost | {"teacher_steps": teacher_steps(parts, taught, steps_of)}
        return cost

    records, amounts = read_json(paths.evaluation), read_json(paths.amounts)
    if "simulator" in kind.provides:
        ranking = rank(task, records, cost_of, kind.task_class.lower_is_better)
    else:
        ranking = []
    return TaskResults(
        task,
        ranking,
        {name: curves_of(paths, name, each["seeded"]) for name, each in learners.items()},
        amounts,
        own=facts["controllers"],
        caveat=report_for(kind.name).caveat(config_of(task), facts["has_logs"])
        or amounts.get("warning", ""),
        algorithm_of={name: each["algorithm"] for name, each in learners.items()},
        points=curve_points(ranking, cost_of),
        trained={record["agent"] for record in records if record.get("trained")},
    )


def game_results(task: str) -> TaskResults:
    paths = TaskPaths(task)

    def cost_of(agent: str, seed: int | None) -> dict[str, Any]:
        return FREE if seed is None else read_json(paths.training(TEAM_FOLDER, seed))

    records = read_json(paths.cross_play / "evaluation.json")
    ranking = rank(task, records, cost_of, lower_is_better=False)
    curves = {SELF_PLAY: curves_of(paths, TEAM_FOLDER)}
    points = curve_points(ranking, cost_of)
    caveat = read_text(file) if (file := paths.cross_play / "caveat.txt").exists() else ""
    return TaskResults(
        task, ranking, curves, cross_play=paths.cross_play, caveat=caveat, points=points
    )


def write_page(results: list[TaskResults]) -> None:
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
    origin = Origin(commit, has_edits, read_text(Path(PARAMS)), stages, packages)
    currencies = (report_for(tasks[task]["kind"]).currency(config_of(task)) for task in tasks)
    study = write_study(results, {task: baseline_of(task) for task in tasks}, REPORTS)
    write_text(PAGE, render(results, origin, next(filter(None, currencies), ""), study))


def score_name(row: dict[str, Any]) -> str:
    return f"estimated_{row['split']}" if row["estimated"] else row["split"]


def bar_label(row: dict[str, Any], with_task: bool) -> str:
    label = f"{row['task']}: {row['agent']}" if with_task else row["agent"]
    return f"{label} (estimated)" if row["estimated"] else label


with run_stage() as stage:
    tasks, seeds = stage.settings.facts["tasks"], stage.settings.params["seeds"]
    results = [*map(task_results, tasks), *map(game_results, stage.settings.facts["games"])]
    rows, metrics = [row for each in results for row in each.rows], {}
    (REPORTS / "plots").mkdir(parents=True, exist_ok=True)
    for each in results:
        if each.rows:  # A task with no simulator has none.
            plot_leaderboard(each.rows, REPORTS / "plots" / f"{each.name}.png")
        metrics[each.name] = {
            agent: {score_name(row): row["score"] for row in own.values()}
            for agent, own in by_agent(each.rows).items()
        }
    write_json(LEADERBOARD, rows)
    write_page(results)
    write_json(REPORTS / "metrics.json", metrics)
    validation = [
        (bar_label(row, len(metrics) > 1), row["score"])
        for row in rows
        if row["split"] == "validation"
    ]
    write_table(REPORTS / "validation.csv", ["agent", "score"], validation)

    scores = {f"{row['task']}/{row['agent']}/{score_name(row)}": row["score"] for row in rows}
    stage.log(0, scores, quiet=True)
    stage.artifact(LEADERBOARD)
    stage.artifact(REPORTS / "plots")
    stage.artifact(PAGE)
    print_tables(rows)
    for each in results:
        if warning := each.amounts.get("warning"):
            print(f"{each.name}: {warning}")
    print(f"The report is in {PAGE}")
