"""Training a policy before the learners that start from it.

dvc.yaml can't take that order from params.yaml. So a run first brings each such source up to date
by itself, and then plans the rest, whose settings hold the source's hash.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from rlyard.pipeline.dvc.graph import Plan, plan_run, stages_for
from rlyard.pipeline.params.file import read_params
from rlyard.pipeline.params.starts import earlier_learners, made_by, starting_learners


def plans_in_turn(root: Path, first: Plan, targets: Sequence[str] = ()) -> Iterator[Plan]:
    """Yield the plans that make up a run. Each must be carried out before the next is asked for."""
    params = read_params(root)
    makers = {
        (each.task, each.name): (each, maker)
        for each in starting_learners(params)
        if (maker := made_by(params, each.starts_from))
    }
    wanted = stages_for(first.graph, targets) if makers else set()
    waiting = {
        (earlier.task, earlier.name)
        for each, _ in makers.values()
        if any(each.stage(seed) in wanted for seed in params.seeds)
        for earlier in (each, *earlier_learners(params, each))
    } & makers.keys()
    if not waiting:
        yield first
        return
    while waiting:
        ready = {
            key
            for key in waiting
            if waiting.isdisjoint(
                (e.task, e.name) for e in earlier_learners(params, makers[key][0])
            )
        }
        assert ready, "check_inputs refuses a loop"
        plan = plan_run(root, sorted({makers[key][1].stage for key in ready}))
        # DVC puts every online learner before `collect`, even one that it doesn't record.
        later = {makers[key][0].stage(seed) for key in waiting for seed in params.seeds}
        if (plan := plan.without(later)).stages:
            yield plan
        waiting -= ready
    yield plan_run(root, targets)
