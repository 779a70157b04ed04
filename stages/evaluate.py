"""Score every controller on every split."""

import itertools
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from rlyard.agents.loading import can_play, make_policy
from rlyard.evaluation.scoring import Entrant, chosen_entrant, score_entrants
from rlyard.learning.job import NO_SIMULATOR
from rlyard.pipeline.paths import was_skipped
from rlyard.pipeline.stage.lifecycle import run_stage
from rlyard.system.files import write_json
from rlyard.tasks.contract import SPLITS
from rlyard.tasks.interface import Context
from rlyard.tasks.loading import has_simulator, load_task, scorer_for, task_kinds
from rlyard.tasks.rollout import Replay
from rlyard.tasks.scorer import REFEREE_SCORE


def entrants_for(context: Context) -> list[Entrant]:
    """Without those whose stages were skipped, or that need an observation which is lacking."""
    teachers = {name: Path(folder) for name, folder in facts["teachers"].items()}

    def entrant(agent: str, policy: str, **more: Any) -> Entrant:
        seed, refereed = more.get("seed"), more.get("refereed", False)
        return Entrant(agent, lambda split: make_policy(policy, teachers), seed, refereed)

    entrants = [
        entrant(**each)
        for each in facts["entrants"]
        if can_play(each.get("algorithm", each["policy"]), context)
        and not was_skipped(Path(each["policy"]))
    ]
    if facts["has_oracle"] and not was_skipped(paths.policy("oracle")):
        entrants.append(
            Entrant("oracle", lambda split: Replay(np.load(paths.oracle_actions(split))))
        )
    return entrants


def evaluate() -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Returns the records, and the details for the task's own sections of the report."""
    task = load_task(paths.prepared)
    scorer, records, played = scorer_for(task), [], itertools.count(1)
    with closing(task.make_training_env()) as env:
        entrants = entrants_for(env.context)
    details, outcomes, total = (
        scorer.describe(),
        list[dict[str, Any]](),
        len(SPLITS) * len(entrants),
    )
    learned = {(e["agent"], e["seed"]): Path(e["policy"]) for e in facts["entrants"] if "seed" in e}
    refereed = {each.agent for each in entrants if each.refereed}
    for record in score_entrants(
        task, entrants, outcomes, lambda: stage.progress(next(played), total)
    ):
        records.append(record)
        name, seed = f"{record['agent']}/{record['split']}", record["seed"]
        stage.log(
            seed or 0,
            {f"estimated/{name}" if task.is_estimated else name: record["score"]},
            quiet=True,
        )
        if folder := learned.get((record["agent"], seed)):
            kind_of_score = "estimated" if task.is_estimated else "final"
            stage.log_for_policy(folder, {f"{kind_of_score}/{record['split']}": record["score"]})
        if seed is not None or record["agent"] in refereed:
            line = f"{name}{'' if seed is None else f', seed {seed}'}: {record['score']:.3f}"
            line += ", estimated" if task.is_estimated else ""
            is_confirmed = record.get(REFEREE_SCORE) is not None
            print(f"{line}, confirmed by {scorer.referee_name}" if is_confirmed else line)
    for name in facts["unranked"]:
        print(f"{name} is trained but not ranked. To rank it, add it to evaluate.learners.")
    if (kind := task_kinds().get(facts.get("kind", ""))) and kind.Config:
        chosen = chosen_entrant(paths.task, entrants, records, task.lower_is_better)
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
