"""`rlyard watch`: working out which player and which task the user means."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import gymnasium

from rlyard.agents.loading import BUILT_IN, check_policy_name
from rlyard.agents.marl.params import game_kinds
from rlyard.agents.registry import trainable
from rlyard.api.shipped import shipped_block
from rlyard.evaluation.films.job import FilmJob, Match, Solo, TeamPlay
from rlyard.evaluation.films.subjects import RANDOM, SCRIPTED
from rlyard.learning.policy_folders import CONFIG, is_registered, read_policy_config
from rlyard.pipeline.params import by_task
from rlyard.pipeline.params.file import read_params
from rlyard.pipeline.params.schema import Params
from rlyard.pipeline.params.stage_kinds import stage_kinds
from rlyard.pipeline.paths import LEADERBOARD, TaskPaths
from rlyard.system.errors import UserError, suggestion
from rlyard.system.files import read_json
from rlyard.system.plugins import is_reference
from rlyard.tasks.contract import TaskKind, read_task, write_task
from rlyard.tasks.gymnasium import KIND as GYMNASIUM
from rlyard.tasks.gymnasium.config import GymnasiumConfig, Options
from rlyard.tasks.gymnasium.env import env_maker
from rlyard.tasks.loading import task_kinds
from rlyard.tracking.registered_policies import copy_registered_policy

_TEAMS, _LEARNED = "train_marl", "learned"
_TF_AGENTS = {"tf_agents_ppo", "netdefence_ppo"}  # The algorithms that need that side environment.


@dataclass(frozen=True)
class Request:
    """The arguments of `rlyard watch`. `scratch` is an empty folder that outlasts the filming."""

    name: str | None
    task: str | None
    seed: int | None
    against: str | None
    root: Path | None  # The workspace, if the command runs in one.
    scratch: Path

    @cached_property
    def params(self) -> Params | None:
        return read_params(self.root) if self.root else None

    @property
    def own_tasks(self) -> list[str]:
        return self.params.all_tasks if self.params else []

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """Return the leaderboard's legal rows of validation, the best first."""
        file = self.root / LEADERBOARD if self.root else None
        rows = read_json(file) if file and file.is_file() else []
        return [row for row in rows if row["split"] == "validation" and row["legal"]]


def film_job(request: Request, **options: Any) -> tuple[FilmJob, Path | None]:
    """Return the job with these `options`, and the workspace if the task is one of its own."""
    folder = _named_folder(request)
    stored = read_policy_config(folder) if folder and (folder / CONFIG).is_file() else {}
    task = request.task or _task_of(request, folder, stored)
    if task in game_kinds():
        title, subject = _match(request, game_kinds()[task], folder, stored)
        folders = set(subject.players.values()) - {RANDOM, SCRIPTED}
        side = game_kinds()[task].side_environments[0] if folders else None
        return FilmJob(subject=subject, title=title, side_environment=side, **options), None
    if request.against:
        raise UserError(f"--against is for a game of two sides: {', '.join(game_kinds())}.")
    teams = request.params.block(_TEAMS).own if request.params else {}
    prepared = None if task in teams else _prepared(request, task, stored)
    title, policy = (str(request.name), str(folder)) if folder else _player(request, task)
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
    if Path(name, CONFIG).is_file() if name else False:
        folder = Path(name).absolute()
    elif is_registered(name):
        task = request.task
        if not (task or name.startswith("models:")) and request.root:
            task = _only_task(request, [t for t in request.own_tasks if t not in game_kinds()])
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


def _task_of(request: Request, folder: Path | None, stored: dict[str, Any]) -> str:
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
    for task, kind in game_kinds().items():
        is_of_a_side = str(name).partition("_")[0] in kind.sides
        if "game" in stored or (is_of_a_side and not request.own_tasks):
            return task
    known = [task for task in request.own_tasks if name in _names_on(request, task)]
    return _only_task(request, known or request.own_tasks)


def _is_an_id(name: str) -> bool:
    """Return False for the bare name of a class, which a policy from Python may have instead."""
    return re.search(r"-v\d+$", name) is not None


def _only_task(request: Request, tasks: list[str]) -> str:
    """Return the one of these tasks that is meant, passing over those that draw nothing."""
    params = request.params
    if not (params and tasks):
        raise UserError("Give --task: a Gymnasium id, a module:factory or one of rlyard's tasks.")
    able = [t for t in tasks if t not in params.tasks or params.kind_of(t).can_be_filmed]
    if len(able) > 1:
        raise UserError(f"Give --task: {', '.join(able)}.")
    return (able or tasks)[0]


def _prepared(request: Request, task: str, stored: dict[str, Any]) -> Path | None:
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


def _seeds_folder(request: Request, task: str, name: str) -> Path | None:
    """Return the folder of a learner's policies, if the workspace has trained it on this task."""
    trainers = [each for each in stage_kinds().values() if name in each.algorithms]
    models = Path(request.root or "", "models", task)
    for folder in (models / name, *(models / each.folder for each in trainers)):
        if request.root and any(folder.glob(f"**/{CONFIG}")):
            return folder
    return None


def _names_on(request: Request, task: str) -> list[str]:
    """Return the names that the workspace has for players of one of its tasks."""
    names = [row["agent"] for row in request.rows if row["task"] == task]
    if task in game_kinds():
        kinds = (_LEARNED, SCRIPTED, RANDOM)
        return [f"{side}_{kind}" for side in game_kinds()[task].sides for kind in kinds]
    if request.params and task in request.params.tasks:
        names += by_task.evaluate_config(request.params, task).controllers
    folders = Path(request.root or "", "models", task).glob("*")
    names += [each.name for each in folders if _seeds_folder(request, task, each.name)]
    return list(dict.fromkeys([*names, RANDOM]))


def _best_name(request: Request, task: str) -> str:
    name = request.name or next((r["agent"] for r in request.rows if r["task"] == task), None)
    if not name:
        raise UserError(f"Name a controller, since no run has ranked any on {task}.")
    return str(name)


def _with_seed(request: Request, task: str, name: str, folder: Path) -> tuple[str, Path]:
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


def _player(request: Request, task: str) -> tuple[str, str]:
    """Return the title of the controller that the name means, and its folder, rule or factory."""
    name, params, policy = _best_name(request, task), request.params, _best_name(request, task)
    if params and task in params.tasks:
        policy = by_task.evaluate_config(params, task).controllers.get(name, name)
        if policy != name and Path(request.root or "", policy).is_dir():
            return name, str(Path(request.root or "", policy))
    if folder := _seeds_folder(request, task, policy):
        title, folder = _with_seed(request, task, name, folder)
        return title, str(folder)
    if policy in BUILT_IN or is_reference(policy):
        check_policy_name(policy)
        return name, policy
    if name in trainable():
        raise UserError(f"{name} has not been trained on {task} here. Give a policy's folder.")
    hint = suggestion(name, _names_on(request, task))
    raise UserError(f"{name} is no controller of {task}, folder or module:factory. {hint}")


def _match(
    request: Request, kind: TaskKind, folder: Path | None, stored: dict[str, Any]
) -> tuple[str, Match]:
    """Return a game's title and match. The opponent is the script, as on the leaderboard."""
    name = str(request.name) if folder else _best_name(request, kind.name)
    players: dict[str, str] = {}
    titles: dict[str, str] = {}
    if request.against:
        side, titles[side], players[side] = _side(request, kind, request.against)
    if folder and not stored:
        players = {side: str(folder / side) for side in kind.sides} | players
        titles = {side: f"{name.rstrip('/')}/{side}" for side in kind.sides} | titles
    else:
        side, title, player = _side(request, kind, str(folder or name))
        if side in players:
            raise UserError(f"{name} and {request.against} both play {side}.")
        titles[side], players[side] = name if folder else title, player
    game = stored.get("game") or _game_of(request, kind)
    match = Match(
        function=kind.match_film,
        game=game,
        scripted_players=kind.scripted_players,
        players={side: players.get(side, SCRIPTED) for side in kind.sides},
    )
    return " against ".join(titles.get(s, f"{s}_{SCRIPTED}") for s in kind.sides), match


def _side(request: Request, kind: TaskKind, name: str) -> tuple[str, str, str]:
    """Return the side that a game's player plays, its title, and its folder or kind."""
    if Path(name, CONFIG).is_file():
        if (side := read_policy_config(name).get("side")) not in kind.sides:
            raise UserError(f"{name} is no player of {kind.name}.")
        return side, name, str(Path(name).absolute())
    if name not in (names := _names_on(request, kind.name)):
        raise UserError(f"{name} is no player of {kind.name}. {suggestion(name, names)}")
    side, _, player = name.rpartition("_")
    if player != _LEARNED:
        return side, name, player
    if not (folder := _seeds_folder(request, kind.name, stage_kinds()[_TEAMS].folder)):
        raise UserError(f"{name} comes from `rlyard run`. Run that here, or give its folder.")
    title, folder = _with_seed(request, kind.name, name, folder)
    return side, title, str(folder / side)


def _game_of(request: Request, kind: TaskKind) -> dict[str, Any]:
    """Return a game's settings: as the workspace has prepared it, or else its present block."""
    folder = Path(request.root or "", stage_kinds()[_TEAMS].prepared(kind.name))
    if not (request.root and (folder / "task.json").is_file()):
        params, folder = request.params, request.scratch / "prepared"
        assert kind.Config
        config = by_task.task_config(params, kind.name, kind) if params else kind.Config()
        kind.prepare(kind.name, config, folder)
    return dict(read_task(folder)["game"])
