"""The lists `train.learners` and `train.online`, from which DVC makes the learners' stages.

dvc.yaml can't work out a sweep's rows, nor tell which learners need data. So `rlyard run` writes
both into the lists, and plain `dvc repro` stops if a sweep has changed since.
"""

from __future__ import annotations

from rlyard.pipeline.params.by_task import unlisted_teachers
from rlyard.pipeline.params.schema import PARAMS, Params, with_own_stage
from rlyard.pipeline.params.sweeps import is_row_name
from rlyard.pipeline.params.task_learners import learners_of, needs_data
from rlyard.system.errors import UserError


def sorted_lists(params: Params) -> dict[str, list[str]]:
    """Return what the two lists should hold, by their keys in `train`.

    The learners that need no data are in `online`, whose stages run before `collect`.
    """
    train = params.train
    if not params.tasks:
        return {"online": list(train.online), "learners": list(train.learners)}
    by_task = {task: learners_of(params, task) for task in params.tasks}
    learners = [each for own in by_task.values() for each in own if each.is_listed]
    # A sweep's own name has nothing to train, unless it teaches, and stays where the user put it.
    with_data = (train.sweeps.keys() & set(train.learners)) - {each.name for each in learners}
    with_data |= {each.name for each in learners if each.needs_data}
    collected = (t for t, own in by_task.items() if params.has_simulator(t) and needs_data(own))
    teachers = (name for task in collected for name in unlisted_teachers(params, task))
    unwanted = _unwanted(params)
    kept = (name for name in train.listed if name not in unwanted)
    names = dict.fromkeys([*kept, *(each.name for each in learners), *teachers])
    return {
        "online": [name for name in names if name not in with_data],
        "learners": [name for name in names if name in with_data],
    }


def sweep_changes(params: Params) -> str:
    """Return how the lists fall behind the sweeps, in words. It is empty if they don't."""
    learners = (each for task in params.tasks for each in learners_of(params, task))
    names = dict.fromkeys(each.name for each in learners if each.is_listed)
    missing = [name for name in names if name not in params.train.listed]
    parts = {"lack": missing, "still have": _unwanted(params) if params.tasks else []}
    return ", and ".join(f"{verb} {', '.join(own)}" for verb, own in parts.items() if own)


def check_lists(params: Params) -> None:
    """Refuse lists that would give DVC other stages than the sweeps ask for."""
    if changes := sweep_changes(params):
        lists = (f"train.{k} to [{', '.join(own)}]" for k, own in sorted_lists(params).items())
        raise UserError(
            f"{PARAMS}: a sweep has changed, and the lists from which DVC makes its stages "
            f"{changes}. Type `rlyard run`, which keeps them up to date, or set "
            f"{' and '.join(lists)}."
        )


def _unwanted(params: Params) -> list[str]:
    """Return the listed names that must have no stage: past rows, and sweeps such as `dt`."""
    train = params.train
    taken = train.sweeps.keys() & {each.name for each in with_own_stage().values()}
    return [n for n in train.listed if n in taken or (is_row_name(n) and n not in train.rows)]
