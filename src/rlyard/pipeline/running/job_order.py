"""The jobs of a run, and their order: those on the longest path to the end come first."""

from __future__ import annotations

import graphlib
import heapq
import os
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from rlyard.agents.registry import OWN
from rlyard.pipeline.dvc.definitions import CONFIGURE
from rlyard.pipeline.kept_scores import name_of
from rlyard.pipeline.params.schema import Params
from rlyard.pipeline.params.task_learners import TaskLearner, is_ranked, learners_of
from rlyard.pipeline.resources import is_training, processes_of, usual_seconds
from rlyard.system.local_ray import CLUSTER

# These are rough, and only decide the order.
_LEARNER_PLAY_SECONDS, _RULES_PLAY_SECONDS, _OTHER_SECONDS = 20, 10, 5
TORCH = ("torch", "torch._dynamo")  # Its optimisers import the second.
_ON_CLUSTER = 12  # Stages at a time. Each has a process here too, which waits.
# A stage that spreads over the cluster runs alone: two might each hold some of the CPUs that they
# need, and wait for each other. A skipped stage has nothing to do, and so runs nowhere.
Place = Literal["here", "cluster", "spread", "skipped"]


class Scoring(NamedTuple):
    """This names some controllers that can be played before `evaluate` starts."""

    task: str
    names: tuple[str, ...]


class PlannedJob(NamedTuple):
    """A job is a stage or, if it has `scoring`, an early play of controllers."""

    waits: list[str]
    seconds: float = 0
    scoring: Scoring | None = None
    place: Place = "here"
    preloads: tuple[str, ...] = ()  # The modules that its process inherits from a warm server.


def jobs_for(
    plan: Mapping[str, list[str]],
    params: Params,
    scores_early: bool,
    skipped: set[str] | None = None,
) -> dict[str, PlannedJob]:
    """Return the plan's stages and any early plays, each after all that it waits for."""
    learners = {
        learner.stage(seed): learner
        for task in params.tasks
        for learner in learners_of(params, task)
        for seed in params.seeds
    }
    jobs = {}
    for name, waits in plan.items():
        if skipped and name in skipped:
            jobs[name] = PlannedJob(list(waits), place="skipped")
            continue
        learner, place = learners.get(name), _place_of(name, params)
        seconds = learner.algorithm.usual_seconds if learner else usual_seconds(name)
        job = PlannedJob(list(waits), seconds, place=place)
        task = learner.task if learner else name.partition("@")[2]
        # Numerical libraries read their number of threads as they are imported.
        has_one_thread = params.compute.threads == 1 or not is_training(name)
        if task in params.tasks and place == "here" and has_one_thread:
            job = job._replace(preloads=_preloads(params, task, learner))
        jobs[name] = job
    for task in params.tasks if scores_early else ():
        if (evaluate := jobs.get(f"evaluate@{task}")) and evaluate.place != "skipped":
            for name, job in _scorings(params, task):
                needed = (CONFIGURE, f"prepare@{task}", *job.waits)
                jobs[name] = job._replace(waits=[each for each in needed if each in plan])
                evaluate.waits.append(name)
    order = graphlib.TopologicalSorter({name: job.waits for name, job in jobs.items()})
    return {name: jobs[name] for name in order.static_order()}


def _preloads(params: Params, task: str, learner: TaskLearner | None = None) -> tuple[str, ...]:
    """Return the slow modules that a job is sure to import, since its record will name them."""
    # A rule has no seed, and the user's own learner may not need torch.
    uses_torch = learner and learner.algorithm.seeded and learner.algorithm.name != OWN
    return (*params.kind_of(task).slow_imports, *(TORCH if uses_torch else ()))


def _place_of(stage: str, params: Params) -> Place:
    if CLUSTER not in os.environ or not is_training(stage):
        return "here"
    return "spread" if any(processes_of(params, stage)) else "cluster"


def _scorings(params: Params, task: str) -> Iterator[tuple[str, PlannedJob]]:
    """Yield a job for each learner and seed. The rules are quick, and share one."""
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
                scoring = Scoring(task, (name,))
                job = PlannedJob(
                    [stage], seconds, scoring, preloads=_preloads(params, task, learner)
                )
                yield f"play@{name_of(f'{learner.name}-{task}', seed)}", job
    scoring, preloads = Scoring(task, tuple(rules)), _preloads(params, task)
    yield f"play_rules@{task}", PlannedJob(stages, _RULES_PLAY_SECONDS, scoring, preloads=preloads)


class JobQueue:
    """This hands out each job once all that it waits for have succeeded, `cores` at a time here.

    Each of the `jobs` must come after all that it waits for. The queue is for one thread.
    """

    def __init__(self, jobs: Mapping[str, PlannedJob], cores: int) -> None:
        self._jobs, self._unfinished = jobs, {name: set(job.waits) for name, job in jobs.items()}
        self._free = {"here": cores, "cluster": _ON_CLUSTER, "spread": 1, "skipped": len(jobs)}
        self._ready: dict[str, list[tuple[float, str]]] = {place: [] for place in self._free}
        self._followers: dict[str, list[str]] = {name: [] for name in jobs}
        self._paths: dict[str, float] = {}  # The seconds from each job's start to the run's end.
        for name, job in reversed(list(jobs.items())):
            ahead = (self._paths[later] for later in self._followers[name])
            self._paths[name] = job.seconds + max(ahead, default=0)
            for earlier in set(job.waits):
                self._followers[earlier].append(name)
            self._offer(name)

    def take(self, *places: Place) -> list[str]:
        """Return the jobs that may start now in these places, and count them as running."""
        taken = []
        for place in places:
            while self._ready[place] and self._free[place]:
                taken.append(heapq.heappop(self._ready[place])[1])
                self._free[place] -= 1
        return taken

    def finish(self, name: str, succeeded: bool = True) -> None:
        """Free a job's place. The jobs that wait for one that failed are never handed out."""
        self._free[self._jobs[name].place] += 1
        for later in self._followers[name] if succeeded else ():
            self._unfinished[later].remove(name)
            self._offer(later)

    def _offer(self, name: str) -> None:
        if not self._unfinished[name]:
            heapq.heappush(self._ready[self._jobs[name].place], (-self._paths[name], name))
