"""Reading what the multi-agent stages made of a task that `cross_play` scores, for the report."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rlyard.agents.marl import MultiAgentPPO
from rlyard.evaluation.costs import counting_start, curve_points
from rlyard.evaluation.diagnosis import StudyFinding
from rlyard.evaluation.episodes import runs_of
from rlyard.evaluation.films.job import FILM
from rlyard.evaluation.leaderboard import rank
from rlyard.evaluation.report.page import SELF_PLAY, TaskResults
from rlyard.learning.diagnosis.advice import Place
from rlyard.learning.diagnosis.findings import diagnose
from rlyard.learning.diagnosis.run import Run
from rlyard.pipeline.paths import TaskPaths
from rlyard.stages.marl_settings import MARL_FOLDER, cross_play_folder
from rlyard.stages.task_results import NO_COST, curves_of
from rlyard.system.files import read_json, read_text


def cross_play_results(task: str, seeds: Sequence[int]) -> TaskResults:
    """Return the ranking, the costs and the curves of a game, or of the user's environment."""
    paths, folder = TaskPaths(task), cross_play_folder(task)

    def cost_of(agent: str, seed: int | None) -> dict[str, Any]:
        if seed is None:
            return NO_COST
        return counting_start(read_json(paths.training(MARL_FOLDER, seed)))

    records = read_json(folder / "evaluation.json")
    ranking = rank(task, records, cost_of, lower_is_better=False)
    # Self-play stores no settings. It is not checked, since its returns move with the opponent.
    runs = {seed: run for seed in seeds if (run := Run(cost_of("", seed))).settings}
    findings = diagnose(MultiAgentPPO.checks, runs, Place(f"train_marl.{task}"))
    return TaskResults(
        task,
        ranking,
        {SELF_PLAY: curves_of(paths, MARL_FOLDER, seeds)},
        cross_play=folder,
        film=folder / FILM,
        caveat=read_text(file) if (file := folder / "caveat.txt").exists() else "",
        points=curve_points(ranking, cost_of),
        runs=runs_of(records),
        findings=[StudyFinding(task, "team", each) for each in findings],
    )
