"""Turning the arguments of `rlyard watch` into a job to film."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from rlyard.agents.marl.params import game_kinds
from rlyard.cli.watching.games import match_named
from rlyard.cli.watching.players import player_named
from rlyard.cli.watching.request import TEAMS, Request
from rlyard.cli.watching.tasks import only_task, prepared_task, task_of
from rlyard.evaluation.films.job import FilmJob, Solo, TeamPlay
from rlyard.evaluation.films.subjects import RANDOM, SCRIPTED
from rlyard.learning.policy_folders import CONFIG, is_registered, read_policy_config
from rlyard.system.errors import UserError
from rlyard.tracking.registered_policies import copy_registered_policy

_TF_AGENTS = {"tf_agents_ppo", "netdefence_ppo"}  # The algorithms that need that side environment.


def film_job(request: Request, **options: Any) -> tuple[FilmJob, Path | None]:
    """Return the job with these `options`, and the workspace if the task is one of its own."""
    folder = _named_folder(request)
    stored = read_policy_config(folder) if folder and (folder / CONFIG).is_file() else {}
    task = request.task or task_of(request, folder, stored)
    if task in game_kinds():
        title, subject = match_named(request, game_kinds()[task], folder, stored)
        folders = set(subject.players.values()) - {RANDOM, SCRIPTED}
        side = game_kinds()[task].side_environments[0] if folders else None
        return FilmJob(subject=subject, title=title, side_environment=side, **options), None
    if request.against:
        raise UserError(f"--against is for a game of two sides: {', '.join(game_kinds())}.")
    teams = request.params.block(TEAMS).own if request.params else {}
    prepared = None if task in teams else prepared_task(request, task, stored)
    title, policy = (str(request.name), str(folder)) if folder else player_named(request, task)
    stored = read_policy_config(policy) if Path(policy, CONFIG).is_file() else {}
    root = request.root if task in request.own_tasks else None
    if prepared:
        return FilmJob(subject=Solo(prepared=prepared, policy=policy), title=title, **options), root
    if policy != RANDOM and not stored.get("roles"):
        raise UserError(f"{task} has several agents, so it needs random, or a team's policy.")
    own, limit = teams.get(task), {"time_limit": teams[task].time_limit} if task in teams else {}
    team = TeamPlay(environment=own.environment if own else task, policy=policy, **limit)
    is_on_side = stored.get("algorithm") in _TF_AGENTS or (own and own.backend != "rllib")
    side = "tf-agents" if is_on_side else None
    return FilmJob(subject=team, title=title, side_environment=side, **options), root


def _named_folder(request: Request) -> Path | None:
    """Return the policy's folder, if the name is one or is a registered version."""
    name = request.name or ""
    if name and Path(name, CONFIG).is_file():
        folder = Path(name).absolute()
    elif is_registered(name):
        task = request.task
        if not (task or name.startswith("models:")) and request.root:
            task = only_task(request, [t for t in request.own_tasks if t not in game_kinds()])
        copy_registered_policy(name, request.root, task, folder := request.scratch / "policy")
    elif "/" in name:
        if not any(Path(name).glob(f"*/{CONFIG}")) or any(Path(name).glob("seed-*")):
            read_policy_config(name)  # This says that it is no policy's folder.
        folder = Path(name).absolute()  # It holds a game's two players.
    else:
        return None
    if request.seed is not None:
        raise UserError(f"--seed chooses among a learner's policies, but {name} is only one.")
    return folder
