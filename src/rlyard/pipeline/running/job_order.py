"""The jobs of a run, and their order: those on the longest path to the end come first."""

from __future__ import annotations

import graphlib
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from rlyard.pipeline.dvc.staleness import CONFIGURE
from rlyard.pipeline.kept_scores import name_of
from rlyard.pipeline.params.by_task import is_ranked, learners_of
from rlyard.pipeline.params.schema import Params
from rlyard.pipeline.resources import usual_seconds

# These are rough, and only decide the order.
_LEARNER_PLAY_SECONDS, _RULES_PLAY_SECONDS, _OTHER_SECONDS = 20, 10, 5
_RESERVED_SECONDS = 2.0


class Scoring(NamedTuple):
    """Some controllers that can be played before `evaluate` starts."""

    task: str
    names: tuple[str, ...]


class PlannedJob(NamedTuple):
    waits: list[str]
    seconds: float
    scoring: Scoring | None = None  # None: it is a stage.


def jobs_for(
    plan: Mapping[str, list[str]], params: Params, scores_early: bool
) -> dict[str, PlannedJob]:
    """The plan's stages and any early scoring, each after all that it waits for."""
    seconds = {name: usual_seconds(name) for name in plan}
    early: dict[str, PlannedJob] = {}
    waits = {name: list(own) for name, own in plan.items()}
    for task in params.tasks:
        for learner in learners_of(params, task):
            usual = learner.algorithm.usual_seconds if learner.is_trained else _OTHER_SECONDS
            seconds |= dict.fromkeys(map(learner.stage, params.seeds), usual)
        if scores_early and f"evaluate@{task}" in plan:
            for name, job in _scorings(params, task):
                needed = (CONFIGURE, f"prepare@{task}", *job.waits)
                early[name] = job._replace(waits=[each for each in needed if each in plan])
                waits[f"evaluate@{task}"].append(name)
    jobs = {name: PlannedJob(own, seconds[name]) for name, own in waits.items()} | early
    order = graphlib.TopologicalSorter({name: job.waits for name, job in jobs.items()})
    return {name: jobs[name] for name in order.static_order()}


def _scorings(params: Params, task: str) -> Iterator[tuple[str, PlannedJob]]:
    """A job for each learner and seed. The rules are quick, and share one."""
    rules, stages = [*params.kind_of(task).baselines, "oracle"], [f"solve_oracle@{task}"]
    for learner in learners_of(params, task):
        if not is_ranked(params, learner):
            continue
        for seed in params.seeds if learner.seeded else [None]:
            name, stage = name_of(learner.name, seed), learner.stage(seed or 0)
            if learner.algorithm.is_rule:
                rules, stages = [*rules, name], [*stages, stage]
            else:
                # What is slow to train is mostly slow to play too.
                seconds = _LEARNER_PLAY_SECONDS + learner.algorithm.usual_seconds / 10
                job = PlannedJob([stage], seconds, Scoring(task, (name,)))
                yield f"play@{name_of(f'{learner.name}-{task}', seed)}", job
    yield f"play_rules@{task}", PlannedJob(stages, _RULES_PLAY_SECONDS, Scoring(task, tuple(rules)))


class Slots:
    """Lets `count` jobs run at once. A free slot goes to the job with the longest path ahead.

    A job's thread arrives a moment after the last job before it has ended, so a slot waits for it.
    """

    def __init__(self, count: int, jobs: Mapping[str, PlannedJob]) -> None:
        self._free, self._jobs, self._changed = count, jobs, threading.Condition()
        self._paths: dict[str, float] = {}
        for name, job in reversed(list(jobs.items())):
            self._paths[name] = self._paths.get(name, 0) + job.seconds
            for earlier in job.waits:
                self._paths[earlier] = max(self._paths.get(earlier, 0), self._paths[name])
        self._done: set[str] = set()
        self._claims: dict[str, float] = {}  # The time until which each job has a claim to a slot.
        self._expect([name for name, job in jobs.items() if not job.waits])

    @contextmanager
    def take(self, name: str) -> Iterator[None]:
        with self._changed:
            self._claims[name] = float("inf")
            while name not in self._next():
                self._changed.wait(_RESERVED_SECONDS / 4)
            del self._claims[name]
            self._free -= 1
        try:
            yield
        finally:
            with self._changed:
                self._free += 1
                self._changed.notify_all()

    def mark_done(self, name: str) -> None:
        """Call it before leaving the job's slot, which one that it was holding up may then get."""
        with self._changed:
            self._done.add(name)
            later = (each for each, job in self._jobs.items() if name in job.waits)
            self._expect([each for each in later if self._done >= set(self._jobs[each].waits)])

    def _expect(self, names: Sequence[str]) -> None:
        for name in names:
            self._claims.setdefault(name, time.monotonic() + _RESERVED_SECONDS)

    def _next(self) -> list[str]:
        claiming = [name for name, until in self._claims.items() if until > time.monotonic()]
        return sorted(claiming, key=lambda name: -self._paths.get(name, 0))[: self._free]
