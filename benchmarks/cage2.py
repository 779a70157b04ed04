"""CAGE Challenge 2: the engine's speed, its parity with the referee, and our scenario's table.

    python benchmarks/cage2.py FOLDER [--policy DIR] [--episodes 10]

FOLDER holds the original `Scenario2.yaml` and its `images/`, from cage-challenge/cage-challenge-2.
`--policy` adds a learned defender to the random ones, and holds its test score against the goal.
"""

from __future__ import annotations

import argparse
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from ruamel.yaml import YAML

from rlyard.agents.loading import make_policy
from rlyard.system.cores import limit_threads
from rlyard.tasks.cage2.config import Cage2Config
from rlyard.tasks.cage2.engine import Engine, Simulator
from rlyard.tasks.cage2.env import Duel, TrainingEnv
from rlyard.tasks.cage2.referee.simulator import Checked, Referee
from rlyard.tasks.cage2.scenario import BLUE_MOVES
from rlyard.tasks.cage2.state import B_LINE, MEANDER
from rlyard.tasks.cage2.task import Cage2Task
from rlyard.tasks.rollout import mean_score, play

GOAL = 1_000_000  # Steps in a second of CPU time, for the engine and for the whole environment.
GOAL_SCORE = -53
STREAMS, STEPS = 1024, 100


def original_scenario(folder: Path) -> dict[str, Any]:
    """Return the original files as the referee takes them, with each host's image merged in."""
    read = YAML(typ="safe").load
    scenario, images = read(folder / "Scenario2.yaml"), read(folder / "images/images.yaml")
    for host in scenario["Hosts"].values():
        host |= read(folder / "images" / f"{images[host.pop('image')]['path']}.yaml")["Test_Host"]
    return scenario


def engine_speed() -> float:
    engine, keys = Engine(), np.arange(STREAMS)
    moves = np.random.default_rng(0).integers(len(BLUE_MOVES), size=(STEPS, STREAMS))
    started = time.process_time()
    engine.start(keys, np.resize([B_LINE, MEANDER], STREAMS), np.full(STREAMS, STEPS))
    for each in moves:
        engine.step(each)
    return moves.size / (time.process_time() - started)


def environment_speed() -> float:
    """Return the speed with the memory, the mask and the restarts."""
    env = TrainingEnv(Cage2Config(), STREAMS)
    actions = np.random.default_rng(0).integers(len(env.view.moves), size=(STEPS, STREAMS))
    started = time.process_time()
    env.reset(0)
    for step, each in enumerate(actions):
        env.context.action_mask()
        env.step(each)
        env.restart_ended(step * STREAMS)
    return actions.size / (time.process_time() - started)


def agreed_steps(both: Simulator, defenders: list[tuple[str, Cage2Config]], episodes: int) -> int:
    """Play each defender against both active reds. `Checked` raises at the first difference."""
    steps = 0
    for name, config in defenders:
        for red in (B_LINE, MEANDER):
            env = Duel(config, "validation", episodes, red, STEPS, both)
            steps += play(env, make_policy(name), seed=steps).env_steps
    return steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--policy", help="The folder of a policy that was trained on cage2.")
    parser.add_argument("--episodes", type=int, default=10, help="For each defender and red.")
    options = parser.parse_args()
    limit_threads(1)
    speeds = [
        np.median([measure() for _ in range(7)]) for measure in (engine_speed, environment_speed)
    ]
    print("Steps a second: {:,.0f} for the engine, {:,.0f} for the environment".format(*speeds))

    defenders = [("random", Cage2Config(all_actions=True)), ("random", Cage2Config())]
    defenders += [(options.policy, Cage2Config())] if options.policy else []
    original = Referee(is_untouched=True, scenario=original_scenario(options.folder))
    # Both referees roll their own dice from the same seed. The engine is given what they rolled.
    referees = Checked(original, Referee(), shares_dice=False)
    with closing(Checked(referees, Engine())) as three:
        steps = agreed_steps(three, defenders, options.episodes)
    print(f"The original files, our table and the engine agree on all {steps:,} steps")
    if min(speeds) < GOAL:
        sys.exit(f"The goal is {GOAL:,} steps a second.")
    if options.policy:
        score = mean_score(Cage2Task(Cage2Config()).make_env("test"), make_policy(options.policy))
        print(f"The policy scores {score:.2f} on test")
        if score < GOAL_SCORE:
            sys.exit(f"The goal is {GOAL_SCORE}.")


if __name__ == "__main__":
    main()
