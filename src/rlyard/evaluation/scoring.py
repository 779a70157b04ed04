"""Playing every controller on every split."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from rlyard.evaluation.episodes import stored_sample
from rlyard.evaluation.leaderboard import rank
from rlyard.system.cores import usable_cores
from rlyard.system.seeding import seed_global_generators
from rlyard.tasks.contract import Task
from rlyard.tasks.interface import BatchEnv, Policy
from rlyard.tasks.loading import scorer_for
from rlyard.tasks.scorer import Played, Sample

_MOST_REFEREES = 8  # Each may start a process with a simulator of its own.


@dataclass(frozen=True)
class Entrant:
    agent: str
    # Takes the split. Makes a new policy each time, so that no state leaks between splits.
    make_policy: Callable[[str], Policy]
    seed: int | None = None  # The training seed, for a learner.
    refereed: bool = False


def validation_score(task: Task, policy: Policy) -> float:
    with closing(task.make_env("validation")) as env:
        return float(scorer_for(task).play(env, policy, "validation").measures["score"] or 0)


def validation_sample(task: Task, policy: Policy) -> Sample:
    """Play the validation split as `evaluate` does, and return the score in parts."""
    with closing(task.make_scoring_env("validation")) as env:
        seed_global_generators(0, "evaluate", "validation")
        return scorer_for(task).sample(env, policy)


def chosen_entrant(
    task: str, entrants: Sequence[Entrant], records: Sequence[dict[str, Any]], lower_is_better: bool
) -> Entrant:
    """Return the leaderboard's best legal controller, with its seed that is best on validation."""
    rows = rank(task, records, lambda agent, seed: None, lower_is_better)
    row = next(row for row in rows if row["legal"] and row["split"] == "validation")
    runs = zip(row["scores"], row["seeds"] or [None], strict=True)
    seed = (min if lower_is_better else max)(runs)[1]
    return next(each for each in entrants if (each.agent, each.seed) == (row["agent"], seed))


def score_entrants(
    task: Task,
    entrants: Sequence[Entrant],
    outcomes: list[dict[str, Any]] | None = None,
    on_played: Callable[[], None] = lambda: None,
) -> Iterator[dict[str, Any]]:
    """Yield a record for each entrant on each split. Raise if a referee disagrees with a score.

    The scorer's details for each entrant are appended to `outcomes`. Test is played first, so that
    the referee's slow replays run in parallel with the other splits.
    """
    scorer = scorer_for(task)

    def play(entrant: Entrant, split: str, env: BatchEnv) -> tuple[dict[str, Any], Played]:
        # Seeding here makes an entrant's random draws independent of the other entrants.
        seed_global_generators(0, "evaluate", split)
        played = scorer.play(env, entrant.make_policy(split), split, entrant.agent)
        identity = {"agent": entrant.agent, "seed": entrant.seed, "split": split}
        if played.details and outcomes is not None:
            outcomes.append(identity | played.details)
        on_played()
        return identity | played.measures | stored_sample(played.sample), played

    stop, referees = threading.Event(), ThreadPoolExecutor(min(usable_cores(), _MOST_REFEREES))
    try:
        tests = []
        with closing(task.make_scoring_env("test")) as env:
            for entrant in entrants:
                record, played = play(entrant, "test", env)
                referee = played.referee if entrant.refereed else None
                tests.append((record, referees.submit(referee, stop) if referee else None))
        for split in ("train", "validation"):
            with closing(task.make_scoring_env(split)) as env:
                yield from (play(entrant, split, env)[0] for entrant in entrants)
        for record, verdict in tests:
            yield record | ({scorer.referee_key: verdict.result()} if verdict else {})
    finally:
        stop.set()
        referees.shutdown(cancel_futures=True)
