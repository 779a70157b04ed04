"""The batched game's speed at 12 hosts, and how often its scripts do better than random.

    python benchmarks/netdefence_game.py

The speed is on one core, with both sides' views, and without the players' own time.
"""

from __future__ import annotations

import sys
import time
from statistics import median

from rlyard.tasks.netdefence.game import Games
from rlyard.tasks.netdefence.players import (
    random_player,
    red_returns,
    scripted_blue,
    scripted_red,
    turns,
)

LEAST_SPEED, LEAST_SHARE, GAMES, ROUNDS = 200_000, 0.8, 1024, 5


def steps_a_second(games: Games) -> float:
    recorded = list(turns(games, scripted_red, scripted_blue))
    started = time.process_time()  # This counts all threads, so a second core gains nothing.
    games.reset(0)
    for turn in recorded:
        games.view("red")
        games.view("blue")
        games.step(turn.red, turn.blue)
    return games.count * len(recorded) / (time.process_time() - started)


def main() -> None:
    games = Games(count=GAMES)
    speed = median(steps_a_second(games) for _ in range(ROUNDS))
    print(f"{speed:,.0f} steps/s with {GAMES:,} games; the median of {ROUNDS} rounds.")
    shares = []
    for name, red, blue in (
        ("scripted", scripted_red, scripted_blue),
        ("random", *[random_player] * 2),
    ):
        attacks = red_returns(games, scripted_red, blue) > red_returns(games, random_player, blue)
        defends = red_returns(games, red, scripted_blue) < red_returns(games, red, random_player)
        shares += [attacks.mean(), defends.mean()]
        print(f"Better than random, against {name}: red {shares[-2]:.1%}, blue {shares[-1]:.1%}")
    if speed < LEAST_SPEED or min(shares) < LEAST_SHARE:
        sys.exit(f"The targets are {LEAST_SPEED:,} steps/s and {LEAST_SHARE:.0%}.")


if __name__ == "__main__":
    main()
