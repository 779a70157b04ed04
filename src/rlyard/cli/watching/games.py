"""Finding the two players of a game."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from rlyard.cli.watching.players import LEARNED, best_name, names_on, seeds_folder, with_seed
from rlyard.cli.watching.request import TEAMS, Request
from rlyard.evaluation.films.job import Match
from rlyard.evaluation.films.subjects import SCRIPTED
from rlyard.learning.policy_folders import CONFIG, read_policy_config
from rlyard.pipeline.params import by_task
from rlyard.pipeline.params.stage_kinds import stage_kinds
from rlyard.system.errors import UserError, suggestion
from rlyard.tasks.contract import TaskKind, read_task


def match_named(
    request: Request, kind: TaskKind, folder: Path | None, stored: dict[str, Any]
) -> tuple[str, Match]:
    """Return a game's title and match. The opponent is the script, as on the leaderboard."""
    name = str(request.name) if folder else best_name(request, kind.name)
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
    if name not in (names := names_on(request, kind.name)):
        raise UserError(f"{name} is no player of {kind.name}. {suggestion(name, names)}")
    side, _, player = name.rpartition("_")
    if player != LEARNED:
        return side, name, player
    if not (folder := seeds_folder(request, kind.name, stage_kinds()[TEAMS].folder)):
        raise UserError(f"{name} comes from `rlyard run`. Run that here, or give its folder.")
    title, folder = with_seed(request, kind.name, name, folder)
    return side, title, str(folder / side)


def _game_of(request: Request, kind: TaskKind) -> dict[str, Any]:
    """Return a game's settings: as the workspace has prepared it, or else its present block."""
    folder = Path(request.root or "", stage_kinds()[TEAMS].prepared(kind.name))
    if not (request.root and (folder / "task.json").is_file()):
        params, folder = request.params, request.scratch / "prepared"
        assert kind.Config
        config = by_task.task_config(params, kind.name, kind) if params else kind.Config()
        kind.prepare(kind.name, config, folder)
    return dict(read_task(folder)["game"])
