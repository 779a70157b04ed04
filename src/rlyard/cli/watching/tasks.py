"""Finding the task that is meant, and preparing it if no run has."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import gymnasium

from rlyard.agents.marl.params import game_kinds
from rlyard.api.shipped import shipped_block
from rlyard.cli.watching.players import names_on
from rlyard.cli.watching.request import Request
from rlyard.pipeline.params import by_task
from rlyard.pipeline.paths import TaskPaths
from rlyard.system.errors import UserError
from rlyard.system.plugins import is_reference
from rlyard.tasks.contract import write_task
from rlyard.tasks.gymnasium import KIND as GYMNASIUM
from rlyard.tasks.gymnasium.config import GymnasiumConfig, Options
from rlyard.tasks.gymnasium.env import env_maker
from rlyard.tasks.loading import task_kinds


def task_of(request: Request, folder: Path | None, stored: dict[str, Any]) -> str:
    """Return the task that a policy was trained on, or else the workspace's that has the name."""
    conditions, name = stored.get("conditions") or {}, request.name
    for task in request.own_tasks if folder and request.root else ():
        models = Path(request.root or "", "models", task).resolve()
        if conditions.get("task") == task or (folder and folder.resolve().is_relative_to(models)):
            return task
    if folder and (trained_on := conditions.get("environment") or conditions.get("task")):
        if ":" in trained_on:  # A folder may come from anyone, so it can't have code imported.
            raise UserError(f"To run the code that {name} was trained on, add --task {trained_on}.")
        if trained_on in task_kinds() or _is_an_id(trained_on):
            return str(trained_on)
    for task in game_kinds():
        if "game" in stored or name in names_on(request, task):
            return task
    known = [task for task in request.own_tasks if name in names_on(request, task)]
    return only_task(request, known or request.own_tasks)


def _is_an_id(name: str) -> bool:
    """Return False for the bare name of a class, which a policy from Python may have instead."""
    return re.search(r"-v\d+$", name) is not None


def only_task(request: Request, tasks: list[str]) -> str:
    """Return the one of these tasks that is meant, passing over those that draw nothing."""
    params = request.params
    if not (params and tasks):
        raise UserError("Give --task: a Gymnasium id, a module:factory or one of rlyard's tasks.")
    able = [t for t in tasks if t not in params.tasks or params.kind_of(t).can_be_filmed]
    if len(able) > 1:
        raise UserError(f"Give --task: {', '.join(able)}.")
    return (able or tasks)[0]


def prepared_task(request: Request, task: str, stored: dict[str, Any]) -> Path | None:
    """Return the task's prepared folder, which is made if need be. None means a team's task."""
    params, folder = request.params, request.scratch / "prepared"
    if request.root and params and task in params.tasks:
        kind = params.kind_of(task)
        config, ready = by_task.task_config(params, task, kind), TaskPaths(task).prepared
        if kind.can_be_filmed and (request.root / ready / "task.json").is_file():
            return request.root / ready
    elif (kind := task_kinds().get(task, GYMNASIUM)) is GYMNASIUM:
        config = _gymnasium_config(task, stored.get("conditions") or {})
        if "roles" in stored or (is_reference(task) and _has_agents(task)):
            return None
    else:
        config = kind.Config and kind.Config.parse(shipped_block(kind, kind.block), task)
    if not kind.can_be_filmed:
        raise UserError(f"The task {task} draws nothing, so there is nothing to film.")
    if kind is GYMNASIUM:  # Its `prepare` would play every episode of every split.
        environment = config.environment(task).id
        write_task(folder, task, environment=environment, config=config.model_dump(mode="json"))
    else:
        kind.prepare(task, config, folder)
    return folder


def _gymnasium_config(task: str, conditions: dict[str, Any]) -> GymnasiumConfig:
    """Return the arguments and wrappers that the policy was trained with, if on this same task."""
    own = {key: conditions[key] for key in Options.model_fields if key in conditions}
    is_same = conditions.get("environment") == task
    config = GymnasiumConfig.parse(own if is_same else {}, "The policy's conditions")
    if not is_reference(task) and (code := [n for n, _ in config.each_wrapper() if ":" in n]):
        raise UserError(
            f"The policy was trained under the wrapper {code[0]}. Watch it in a workspace that "
            "has its task, or give --task a module:factory that adds the wrapper."
        )
    return config


def _has_agents(reference: str) -> bool:
    try:
        env = env_maker(reference)()
    except UserError:
        raise
    except Exception:  # The user's factory may raise anything, which the filming reports.
        return False
    return hasattr(env, "possible_agents") and not isinstance(env, gymnasium.Env)
