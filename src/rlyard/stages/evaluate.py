"""Score every controller on every split. A controller with stored scores is not played again."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from rlyard.evaluation.controllers import Controller
from rlyard.evaluation.entrants import entrant_of
from rlyard.evaluation.films.job import FILM, IN_A_RUN, FilmJob, Solo, film_if_possible
from rlyard.evaluation.scoring import chosen_entrant
from rlyard.evaluation.untrained import is_trained
from rlyard.learning.job import NO_SIMULATOR
from rlyard.pipeline.kept_scores import KeptScores
from rlyard.pipeline.params.typed_settings import EvaluateSettings
from rlyard.pipeline.stage.context import Stage
from rlyard.system.files import atomic_folder, write_json
from rlyard.tasks.contract import SPLITS, Task
from rlyard.tasks.loading import has_simulator, load_task, scorer_for, task_kinds
from rlyard.tasks.scorer import Scorer

Record = dict[str, Any]  # One controller's measures on one split.


def run(stage: Stage, settings: EvaluateSettings) -> None:
    if has_simulator(stage.paths.prepared):
        records, details = _evaluate(stage, settings)
    else:  # The logs were too few to learn a model from.
        stage.skip(NO_SIMULATOR)
        records, details = [], {}
    write_json(stage.paths.amounts, details)
    write_json(stage.paths.evaluation, records)
    stage.artifact(stage.paths.evaluation)
    with atomic_folder(stage.paths.film) as draft:
        if settings.films and records and (task := load_task(stage.paths.prepared)).has_renderer:
            _film_chosen(stage, settings, task, records, draft / FILM)


def _film_chosen(
    stage: Stage, settings: EvaluateSettings, task: Task, records: list[Record], file: Path
) -> None:
    """Film the controller that is best on validation, in the first episode of test."""
    entrants = [*map(entrant_of, settings.controllers)]
    chosen = chosen_entrant(stage.paths.task, entrants, records, task.lower_is_better)
    policy = settings.controllers[entrants.index(chosen)].policy
    title = chosen.agent if chosen.seed is None else f"{chosen.agent} (seed {chosen.seed})"
    subject = Solo(prepared=stage.paths.prepared, policy=policy)
    if film_if_possible(FilmJob(subject=subject, title=title, file=file, limits=IN_A_RUN)):
        stage.artifact(file)


def _evaluate(stage: Stage, settings: EvaluateSettings) -> tuple[list[Record], dict[str, Any]]:
    """Return the records, and the details for the task's own sections of the report."""
    task, kept = load_task(stage.paths.prepared), KeptScores(stage.paths.task)
    scorer, controllers = scorer_for(task), kept.entrants()
    if unplayed := kept.unplayed(controllers):
        print(f"Playing {', '.join(dict.fromkeys(each.agent for each in unplayed))}")
    scores, records = kept.play(controllers, stage.progress), []
    for split in SPLITS:
        for controller, own in zip(controllers, scores, strict=True):
            for record in (each for each in own["records"] if each["split"] == split):
                records.append(record | {"trained": is_trained(controller.policy)})
                _log_record(stage, scorer, record, controller)
    for name in settings.unranked:
        print(f"{name} is trained but not ranked. To rank it, add it to evaluate.learners.")
    details, outcomes = scorer.describe(), [each for own in scores for each in own["outcomes"]]
    if settings.concluding_kind and (kind := task_kinds()[settings.concluding_kind]).Config:
        candidates = [*map(entrant_of, controllers)]
        chosen = chosen_entrant(stage.paths.task, candidates, records, task.lower_is_better)
        config = settings.block(kind.name, kind.Config)
        details |= scorer.conclude(config, lambda: chosen.make_policy("test"))
    return records, details | {"outcomes": outcomes} if details or outcomes else {}


def _log_record(stage: Stage, scorer: Scorer, record: Record, controller: Controller) -> None:
    name, seed, score = f"{record['agent']}/{record['split']}", record["seed"], record["score"]
    is_estimated = scorer.task.is_estimated
    stage.log(seed or 0, {f"estimated/{name}" if is_estimated else name: score}, quiet=True)
    if controller.algorithm:
        metric = f"{'estimated' if is_estimated else 'final'}/{record['split']}"
        stage.log_for_policy(Path(controller.policy), {metric: score})
    if seed is not None or controller.refereed:
        line = f"{name}{'' if seed is None else f', seed {seed}'}: {score:.3f}"
        line += ", estimated" if is_estimated else ""
        is_confirmed = record.get(scorer.referee_key) is not None
        print(f"{line}, confirmed by {scorer.referee_name}" if is_confirmed else line)
