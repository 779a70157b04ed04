"""Steps a second of the batched game at 12 hosts, on one core, with both sides' views.

    python benchmarks/netdefence_speed.py

The actions are those of the scripted players, whose own time is left out.
"""

from __future__ import annotations

import sys
import time
from statistics import median

from rlyard.system.cores import limit_threads

TARGET, GAMES, ROUNDS = 200_000, 1024, 5


def main() -> None:
    limit_threads(1)  # Before NumPy is imported.
    from rlyard.tasks.netdefence.game import Games
    from rlyard.tasks.netdefence.players import scripted_blue, scripted_red, turns

    games, rates = Games(count=GAMES), []
    recorded = list(turns(games, scripted_red, scripted_blue, seed=0))
    for _ in range(ROUNDS):
        started = time.process_time()
        games.reset(0)
        for turn in recorded:
            games.view("red")
            games.view("blue")
            games.step(turn.red, turn.blue)
        rates.append(GAMES * len(recorded) / (time.process_time() - started))
    print(f"{median(rates):,.0f} steps/s with {GAMES:,} games; the median of {ROUNDS} rounds.")
    if median(rates) < TARGET:
        sys.exit(f"The target is {TARGET:,}.")


if __name__ == "__main__":
    main()
