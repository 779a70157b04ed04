"""Rank the controllers: the leaderboard, the report's page, and DVC's metrics and plots."""

from functools import partial
from pathlib import Path
from typing import Any

from rlyard.evaluation.leaderboard import by_agent, print_tables, rank
from rlyard.evaluation.plots import plot_leaderboard
from rlyard.evaluation.report.page import Origin, StageRecord, TaskResults, render
from rlyard.pipeline.lineage import Lineage, recorded_stages
from rlyard.pipeline.params_file import PARAMS
from rlyard.pipeline.paths import LEADERBOARD, LOGS, PAGE, REPORTS, TaskPaths
from rlyard.pipeline.stage import run_stage
from rlyard.system.files import read_json, read_text, write_json, write_text
from rlyard.system.tables import write_table
from rlyard.tasks.district.sources import DATA_SETS
from rlyard.tracking.usage import read_usage


def cost_of(paths: TaskPaths, agent: str, seed: int | None) -> dict[str, Any] | None:
    if paths.task in stage.params.games:
        if seed is not None:
            return read_json(paths.training("marl", seed))
        return {"env_steps": 0, "train_seconds": 0}
    if agent in stage.params.evaluate.controllers:
        return None  # Made elsewhere, at a cost that we don't know.
    if agent in ("no_control", "greedy_rule", "random"):
        return {"env_steps": 0, "train_seconds": 0}
    return read_json(paths.training(agent, seed))


def results_of(paths: TaskPaths, ranking: list[dict[str, Any]]) -> TaskResults:
    params, seeds = stage.params, stage.params.seeds
    played = paths.task in params.games
    learners = ["marl"] if played else params.learners
    files = {agent: [paths.training(agent, seed) for seed in seeds] for agent in learners}
    files["hourly_rule"] = [paths.training("hourly_rule")]
    curves = {
        agent: [read_json(file).get("curves", {}) for file in own if file.exists()]
        for agent, own in files.items()
    }
    if played:
        return TaskResults(paths.task, ranking, curves, cross_play=paths.cross_play)
    amounts, caveat = read_json(paths.amounts), ""
    sources = list(params.district.sources.values())
    if amounts and sources[-1] in sources[:-1]:
        caveat = "The test split has the same data as another, so these figures flatter."
    elif amounts and paths.task in params.logs:
        caveat = "Learners also trained on imported logs. If those cover test, its figures flatter."
    return TaskResults(
        paths.task, ranking, curves, amounts, own=params.evaluate.controllers, caveat=caveat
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
    tags, district = Lineage({}, {}).tags(), stage.params.district
    commit, has_edits = tags.get("mlflow.source.git.commit"), tags.get("git.dirty") == "true"
    origin = Origin(commit, has_edits, read_text(Path(PARAMS)), stages)
    is_citylearn = all(sources[0] in DATA_SETS for sources in district.sources.values())
    write_text(PAGE, render(results, origin, district.currency or "$" * is_citylearn))


with run_stage() as stage:
    rows, metrics, results = [], {}, []
    (REPORTS / "plots").mkdir(parents=True, exist_ok=True)
    for task in (*stage.params.tasks, *stage.params.games):
        paths, played = TaskPaths(task), task in stage.params.games
        records = read_json(paths.cross_play / "evaluation.json" if played else paths.evaluation)
        ranking = rank(task, records, partial(cost_of, paths), lower_is_better=task == "district")
        results.append(results_of(paths, ranking))
        if ranking:  # A task with no simulator has none.
            plot_leaderboard(ranking, REPORTS / "plots" / f"{task}.png")
        metrics[task] = {
            agent: {split: row["score"] for split, row in own.items()}
            for agent, own in by_agent(ranking).items()
        }
        rows += ranking
    write_json(LEADERBOARD, rows)
    write_page(results)
    write_json(REPORTS / "metrics.json", metrics)
    several = len(metrics) > 1
    validation = [
        (f"{row['task']}: " * several + row["agent"], row["score"])
        for row in rows
        if row["split"] == "validation"
    ]
    write_table(REPORTS / "validation.csv", ["agent", "score"], validation)

    scores = {f"{row['task']}/{row['agent']}/{row['split']}": row["score"] for row in rows}
    stage.log(0, scores, quiet=True)
    stage.artifact(LEADERBOARD)
    stage.artifact(REPORTS / "plots")
    stage.artifact(PAGE)
    print_tables(rows)
    print(f"The report is in {PAGE}")
