"""Score every controller on every split. One whose scores are kept is not played again."""

from pathlib import Path
from typing import Any

from rlyard.evaluation.entrants import entrant_of
from rlyard.evaluation.scoring import chosen_entrant
from rlyard.evaluation.untrained import is_trained
from rlyard.learning.job import NO_SIMULATOR
from rlyard.pipeline.kept_scores import KeptScores
from rlyard.pipeline.stage.lifecycle import run_stage
from rlyard.system.files import write_json
from rlyard.tasks.contract import SPLITS, Task
from rlyard.tasks.loading import has_simulator, load_task, scorer_for, task_kinds
from rlyard.tasks.scorer import REFEREE_SCORE


def log_record(task: Task, record: dict[str, Any], entrant: Any) -> None:
    name, seed, score = f"{record['agent']}/{record['split']}", record["seed"], record["score"]
    stage.log(seed or 0, {f"estimated/{name}" if task.is_estimated else name: score}, quiet=True)
    if "algorithm" in entrant:  # It was trained here.
        kind_of_score = "estimated" if task.is_estimated else "final"
        stage.log_for_policy(Path(entrant["policy"]), {f"{kind_of_score}/{record['split']}": score})
    if seed is not None or entrant.get("refereed"):
        line = f"{name}{'' if seed is None else f', seed {seed}'}: {score:.3f}"
        line += ", estimated" if task.is_estimated else ""
        is_confirmed = record.get(REFEREE_SCORE) is not None
        print(f"{line}, confirmed by {scorer_for(task).referee_name}" if is_confirmed else line)


def evaluate() -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Returns the records, and the details for the task's own sections of the report."""
    task, kept = load_task(paths.prepared), KeptScores(paths.task)
    scorer, entrants = scorer_for(task), kept.entrants()
    if unplayed := kept.unplayed(entrants):
        print(f"Playing {', '.join(dict.fromkeys(each['agent'] for each in unplayed))}")
    scores, records = kept.play(entrants, stage.progress), []
    for split in SPLITS:
        for entrant, own in zip(entrants, scores, strict=True):
            for record in (each for each in own["records"] if each["split"] == split):
                records.append(record | {"trained": is_trained(entrant["policy"])})
                log_record(task, record, entrant)
    for name in facts["unranked"]:
        print(f"{name} is trained but not ranked. To rank it, add it to evaluate.learners.")
    details, outcomes = scorer.describe(), [each for own in scores for each in own["outcomes"]]
    if (kind := task_kinds().get(facts.get("kind", ""))) and kind.Config:
        candidates = [*map(entrant_of, entrants)]
        chosen = chosen_entrant(paths.task, candidates, records, task.lower_is_better)
        config = stage.settings.block(kind.name, kind.Config)
        details |= scorer.conclude(config, lambda: chosen.make_policy("test"))
    return records, details | {"outcomes": outcomes} if details or outcomes else {}


with run_stage() as stage:
    paths, facts = stage.paths, stage.settings.facts
    # Logs may be too few to learn a model from.
    skip = stage.settings.skip or ("" if has_simulator(paths.prepared) else NO_SIMULATOR)
    if skip:
        stage.skip(skip)
    records, details = ([], {}) if skip else evaluate()
    write_json(paths.amounts, details)
    write_json(paths.evaluation, records)
    stage.artifact(paths.evaluation)
