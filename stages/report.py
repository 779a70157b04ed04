"""Rank the controllers: the leaderboard, DVC's metrics and plots, and a table in the terminal."""

from functools import partial
from typing import Any

from rlyard.evaluation.leaderboard import by_agent, print_tables, rank
from rlyard.evaluation.plots import plot_leaderboard
from rlyard.pipeline.paths import LEADERBOARD, REPORTS, TaskPaths
from rlyard.pipeline.stage import run_stage
from rlyard.system.files import read_json, write_json
from rlyard.system.tables import write_table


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


with run_stage() as stage:
    rows, metrics = [], {}
    for task in (*stage.params.tasks, *stage.params.games):
        paths, played = TaskPaths(task), task in stage.params.games
        records = read_json(paths.cross_play / "evaluation.json" if played else paths.evaluation)
        ranking = rank(task, records, partial(cost_of, paths), lower_is_better=task == "district")
        plot_leaderboard(ranking, REPORTS / "plots" / f"{task}.png")
        metrics[task] = {
            agent: {split: row["score"] for split, row in own.items()}
            for agent, own in by_agent(ranking).items()
        }
        rows += ranking
    write_json(LEADERBOARD, rows)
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
    print_tables(rows)
