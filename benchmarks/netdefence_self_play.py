"""Self-play on netdefence, and then each learned, scripted and random player against the others.

    rlyard python tf-agents benchmarks/netdefence_self_play.py FOLDER [--rounds N]

A cell is red's mean return over 500 games, with a 95% interval. Training never uses their seed.
"""

from __future__ import annotations

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import tensorflow as tf

from rlyard.agents.marl.tf.config import SelfPlayConfig
from rlyard.agents.marl.tf.players import load_player
from rlyard.agents.marl.tf.self_play import train
from rlyard.tasks.netdefence.config import NetDefenceConfig
from rlyard.tasks.netdefence.game import Games
from rlyard.tasks.netdefence.players import SCRIPTED, Player, random_player, red_returns

GAMES, SEED = 500, 2**31
UNSEEN = NetDefenceConfig(subnets=(3, 2, 4, 3), topology="ring", bridges=1)


def table(players: dict[str, dict[str, Player]], game: NetDefenceConfig) -> bool:
    """Prints it. Returns whether both learned sides beat random, against the scripted opponent."""
    games, cells = Games(game, GAMES), {}
    print("red \\ blue" + "".join(f"{name:>16}" for name in players["blue"]))
    for red, attacker in players["red"].items():
        print(f"{red:<10}", end="")
        for blue, defender in players["blue"].items():
            returns = red_returns(games, attacker, defender, SEED)
            mean, margin = returns.mean(), 1.96 * returns.std(ddof=1) / np.sqrt(GAMES)
            cells[red, blue] = mean - margin, mean + margin
            print(f"{mean:10.1f} ± {margin:.1f}", end="")
        print()
    return (
        cells["learned", "scripted"][0] > cells["random", "scripted"][1]
        and cells["scripted", "learned"][1] < cells["scripted", "random"][0]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=SelfPlayConfig().rounds)
    arguments = parser.parse_args()
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)

    def log(env_steps: int, metrics: dict[str, float]) -> None:
        red, blue = (metrics[f"{side}/return_against_scripted"] for side in ("red", "blue"))
        print(f"{env_steps:>9,} steps, against the scripts: red {red:.1f}, blue {blue:.1f}")

    started = time.process_time()
    train(arguments.folder, config=SelfPlayConfig(rounds=arguments.rounds), log=log)
    print(f"Training took {time.process_time() - started:.0f} s of CPU.")
    players = {
        side: {"learned": load_player(arguments.folder / side), "scripted": scripted}
        | {"random": random_player}
        for side, scripted in SCRIPTED.items()
    }
    passed = table(players, NetDefenceConfig())
    print("On a ring that they never saw:")
    if not (table(players, UNSEEN) and passed):
        sys.exit("A learned side does no better than random.")


if __name__ == "__main__":
    main()
