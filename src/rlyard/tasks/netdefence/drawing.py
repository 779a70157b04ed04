"""Pictures of a game, as a spectator sees it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rlyard.system.films.encoding import write_film
from rlyard.system.films.reel import Reel, short
from rlyard.tasks.filming import Moment
from rlyard.tasks.netdefence.config import NetDefenceConfig
from rlyard.tasks.netdefence.game import MOVES, Games
from rlyard.tasks.netdefence.network import Network
from rlyard.tasks.netdefence.players import Player, random_player, turns

WIDTH, HEIGHT = 720, 440
_TURNS_A_SECOND, _MOST_FRAMES = 2.0, 400
_FINER = 2  # Drawn this much larger and then shrunk, which smooths the edges.
_INK, _LINK, _ALERT = "#1f2933", "#b8c2cc", "#f0a202"
_ACCESS = {"no access": "#e8eef4", "user": "#f6b0a6", "root": "#e0493a"}
_SIDES = {"red": "#c22a1c", "blue": "#0b69a3"}


def _places(network: Network) -> np.ndarray:
    """Return the hosts' pixel positions, (hosts, 2). Columns are curved to keep links apart."""
    places, deepest = np.empty((len(network.names), 2)), network.depths.max()
    for depth in range(deepest + 1):
        hosts = np.flatnonzero(network.depths == depth)
        spread = (np.arange(len(hosts)) + 0.5) / len(hosts)
        bow = 1 - (2 * spread - 1) ** 2
        places[hosts, 0] = (depth + 0.75 - 0.55 * bow) / (deepest + 1)
        places[hosts, 1] = spread
    return places * (WIDTH - 40, HEIGHT - 110) + (30, 60)


def draw(games: Games, actions: dict[str, int] | None = None) -> np.ndarray:
    """Draw the first game as (height, width, 3) bytes, after these `actions` of each side."""
    image = Image.new("RGB", (WIDTH * _FINER, HEIGHT * _FINER), "white")
    pen, network, places = ImageDraw.Draw(image), games.network, _places(games.network)
    font = ImageFont.load_default(13 * _FINER)
    radius = min(17.0, 0.3 * (HEIGHT - 110) / np.bincount(network.depths).max())

    def write(x: float, y: float, text: str, colour: str = _INK, anchor: str = "lm") -> None:
        pen.text((x * _FINER, y * _FINER), text, colour, font, anchor)

    def mark(
        x: float, y: float, size: float, fill: str | None, edge: str = _INK, square: bool = False
    ) -> None:
        box = [_FINER * each for each in (x - size, y - size, x + size, y + size)]
        (pen.rectangle if square else pen.ellipse)(box, fill, edge, _FINER * (1 if fill else 3))

    for a, b in np.argwhere(np.triu(network.links)):
        pen.line((_FINER * places[[a, b]]).ravel().tolist(), _LINK, _FINER)
    for host, (x, y) in enumerate(places):
        fill = list(_ACCESS.values())[games.access[0, host]]
        mark(x, y, radius, fill, square=games.values[0, host] == 1)
        if (alert := games.alerts[0, host]) > 0.1:
            mark(x + radius, y - radius, radius * (0.15 + 0.4 * alert), _ALERT, _ALERT)
        name = network.names[host]
        if radius >= 8:
            write(x, y + (radius + 10) * (len(name) > 3), name[:14], anchor="mm")
    write(16, 20, f"Step {games.time} of {games.config.time_limit}")
    for ring, (side, action) in enumerate((actions or {}).items(), start=1):
        move, host = divmod(action, games.hosts)
        x, y = places[host]
        mark(x, y, radius * (1.25 + 0.25 * ring), None, _SIDES[side])
        text = f"{side}: {MOVES[side][move]} {network.names[host][:14]}"
        write(16 + 200 * (ring - 1), 42, text, _SIDES[side])
    key = [*_ACCESS.items(), ("valuable", "white"), ("alert", _ALERT)]
    for index, (label, fill) in enumerate(key):
        mark(24 + 100 * index, HEIGHT - 20, 7, fill, square=label == "valuable")
        write(37 + 100 * index, HEIGHT - 20, label)
    write(WIDTH - 16, HEIGHT - 20, "Red enters on the left.", anchor="rm")
    return np.asarray(image.reduce(_FINER))


def match_moments(
    game: Mapping[str, Any], players: Mapping[str, Player | None], seed: int
) -> Iterator[Moment]:
    """Play one game, and yield its start and each turn. A player that is None plays at random."""
    games = Games(NetDefenceConfig(**game))
    games.reset(seed)
    yield Moment(partial(draw, games), 0.0, False, _TURNS_A_SECOND)
    red, blue = (players[side] or random_player for side in MOVES)
    for turn in turns(games, red, blue, seed):
        picture = partial(draw, games, {"red": int(turn.red[0]), "blue": int(turn.blue[0])})
        yield Moment(picture, float(turn.red_rewards[0]), games.over, _TURNS_A_SECOND)


def animate(
    path: str | os.PathLike[str],
    red: Player,
    blue: Player,
    config: NetDefenceConfig | None = None,
    seed: int = 0,
    title: str = "A game",
) -> None:
    """Play one game, and save it as a GIF. `title` opens its caption."""
    config, total = config or NetDefenceConfig(), 0.0
    reel = Reel(_MOST_FRAMES, config.time_limit)
    for step, moment in enumerate(match_moments(dict(config), {"red": red, "blue": blue}, seed)):
        total += moment.reward
        reel.add(moment.draw, step, total, moment.is_last)
    write_film(reel, Path(path), _TURNS_A_SECOND, f"{title}: red has a return of {short(total)}.")
