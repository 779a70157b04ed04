"""The batched game's speed at 12 hosts, and how often its scripts do better than random.

    python benchmarks/netdefence_game.py

The speed is on one core, with both sides' views, and without the players' own time.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from statistics import median

from figures import Reference, checking, new_parser

from rlyard.tasks.netdefence.game import Games
from rlyard.tasks.netdefence.players import (
    random_player,
    red_returns,
    scripted_blue,
    scripted_red,
    turns,
)

GAMES, ROUNDS = 1024, 5


def steps_a_second(games: Games) -> float:
    recorded = list(turns(games, scripted_red, scripted_blue))
    started = time.process_time()  # This counts all threads, so a second core gains nothing.
    games.reset(0)
    for turn in recorded:
        games.view("red")
        games.view("blue")
        games.step(turn.red, turn.blue)
    return games.count * len(recorded) / (time.process_time() - started)


def shares_above_random(games: Games) -> Iterator[float]:
    """Yield the share of paired games in which a script beats random play, for each opponent."""
    for red, blue in ((scripted_red, scripted_blue), (random_player, random_player)):
        attacks = red_returns(games, scripted_red, blue) > red_returns(games, random_player, blue)
        defends = red_returns(games, red, scripted_blue) < red_returns(games, red, random_player)
        yield from (attacks.mean(), defends.mean())


def main() -> None:
    with checking(__file__, new_parser(__doc__).parse_args().publish) as figures:
        games = Games(count=GAMES)
        speed = median(steps_a_second(games) for _ in range(ROUNDS))
        figures.speed("speed", speed, Reference("the goal", 200_000))
        figures.score("least_share", min(shares_above_random(games)), Reference("the goal", 0.8))


if __name__ == "__main__":
    main()
