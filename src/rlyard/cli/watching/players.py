"""Finding the controller that a name means on a task."""

from __future__ import annotations

from pathlib import Path

from rlyard.agents.loading import BUILT_IN, check_policy_name
from rlyard.agents.marl.params import game_kinds
from rlyard.agents.registry import trainable
from rlyard.cli.watching.request import TEAMS, Request
from rlyard.evaluation.films.subjects import RANDOM, SCRIPTED
from rlyard.learning.policy_folders import CONFIG
from rlyard.pipeline.params import by_task
from rlyard.pipeline.params.stage_kinds import stage_kinds
from rlyard.system.errors import UserError, suggestion
from rlyard.system.plugins import is_reference

LEARNED = "learned"


def seeds_folder(request: Request, task: str, name: str) -> Path | None:
    """Return the folder of a learner's policies, if the workspace has trained it on this task."""
    own = request.params.block(TEAMS).own.get(task) if request.params else None
    shared = stage_kinds()[TEAMS].folder  # A team's folder isn't named after its algorithm.
    folder = Path(
        request.root or "", "models", task, shared if own and own.algorithm == name else name
    )
    return folder if request.root and any(folder.glob(f"**/{CONFIG}")) else None


def names_on(request: Request, task: str) -> list[str]:
    """Return the names that the workspace has for players of one of its tasks."""
    names = [row["agent"] for row in request.rows if row["task"] == task]
    if task in game_kinds():
        kinds = (LEARNED, SCRIPTED, RANDOM)
        return [f"{side}_{kind}" for side in game_kinds()[task].sides for kind in kinds]
    if request.params and task in request.params.tasks:
        names += by_task.evaluate_config(request.params, task).controllers
    folders = Path(request.root or "", "models", task).glob("*")
    names += [each.name for each in folders if seeds_folder(request, task, each.name)]
    return list(dict.fromkeys([*names, RANDOM]))


def best_name(request: Request, task: str) -> str:
    name = request.name or next((r["agent"] for r in request.rows if r["task"] == task), None)
    if not name:
        raise UserError(f"Name a controller, since no run has ranked any on {task}.")
    return str(name)


def with_seed(request: Request, task: str, name: str, folder: Path) -> tuple[str, Path]:
    """Return the title and the folder of a learner's seed: the one asked for, or else the best."""
    seeds = sorted(int(each.name.removeprefix("seed-")) for each in folder.glob("seed-*"))
    if not seeds:
        return name, folder
    if (seed := request.seed) is None:
        rows = [row for row in request.rows if (row["task"], row["agent"]) == (task, name)]
        sign = -1 if rows and rows[0]["lower_is_better"] else 1
        scores = {s: sign * v for r in rows for s, v in zip(r["seeds"], r["scores"], strict=False)}
        seed = max((each for each in seeds if each in scores), key=scores.__getitem__, default=None)
    if (seed := seeds[0] if seed is None else seed) not in seeds:
        raise UserError(f"{name} has no seed {seed}. Choose from: {', '.join(map(str, seeds))}.")
    return f"{name} (seed {seed})", folder / f"seed-{seed}"


def player_named(request: Request, task: str) -> tuple[str, str]:
    """Return the title of the controller that the name means, and its folder, rule or factory."""
    name = policy = best_name(request, task)
    params = request.params
    if params and task in params.tasks:
        policy = by_task.evaluate_config(params, task).controllers.get(name, name)
        if policy != name and Path(request.root or "", policy).is_dir():
            return name, str(Path(request.root or "", policy))
    if folder := seeds_folder(request, task, policy):
        title, folder = with_seed(request, task, name, folder)
        return title, str(folder)
    if policy in BUILT_IN or is_reference(policy):
        check_policy_name(policy)
        return name, policy
    if name in trainable():
        raise UserError(f"{name} has not been trained on {task} here. Give a policy's folder.")
    hint = suggestion(name, names_on(request, task))
    raise UserError(f"{name} is no controller of {task}, folder or module:factory. {hint}")
