"""CAGE Challenge 2: the engine's speed, its parity with the referee, and our scenario's table.

    python benchmarks/cage2.py FOLDER [--policy DIR [--protocol]] [--episodes 10]

FOLDER holds the original `Scenario2.yaml` and its `images/`, from cage-challenge/cage-challenge-2.
Three simulators play side by side: CybORG on those files, CybORG on our table from the same seeds,
and the engine with their dice. Process ids are counted and not drawn, since the two scenarios have
different idle processes. `--policy` adds a learned defender to the random ones, and `--protocol`
also scores it on the referee by the challenge's whole protocol.
"""

from __future__ import annotations

import json
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from figures import Reference, checking, new_parser
from ruamel.yaml import YAML

from rlyard.agents.loading import make_policy
from rlyard.system.cores import limit_threads
from rlyard.tasks.cage2.config import Cage2Config
from rlyard.tasks.cage2.engine import Engine, Simulator
from rlyard.tasks.cage2.env import Duel, TrainingEnv
from rlyard.tasks.cage2.referee.simulator import Checked, Referee
from rlyard.tasks.cage2.scenario import BLUE_MOVES
from rlyard.tasks.cage2.state import B_LINE, MEANDER
from rlyard.tasks.rollout import play

GOAL = Reference("the goal", 1_000_000)  # Steps in a second of CPU time.
WINNER = Reference("the winner", -54.57)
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
    parser = new_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--policy", help="The folder of a policy that was trained on cage2.")
    parser.add_argument("--episodes", type=int, default=10, help="For each defender and red.")
    parser.add_argument("--protocol", action="store_true")
    options = parser.parse_args()
    if options.protocol and not options.policy:
        parser.error("--protocol needs a --policy.")
    limit_threads(1)
    defenders = [("random", Cage2Config(all_actions=True)), ("random", Cage2Config())]
    defenders += [(options.policy, Cage2Config())] if options.policy else []
    with checking(__file__, options.publish) as figures:
        for name, measure in (("engine", engine_speed), ("environment", environment_speed)):
            figures.speed(name, np.median([measure() for _ in range(7)]), GOAL)
        original = Referee(is_untouched=True, scenario=original_scenario(options.folder))
        # Both referees roll their own dice from one seed. The engine is given what they rolled.
        referees = Checked(original, Referee(), shares_dice=False)
        with closing(Checked(referees, Engine())) as three:
            figures.note("agreed_steps", agreed_steps(three, defenders, options.episodes))
        if options.protocol:
            command = [sys.executable, "-m", "rlyard", "referee", options.policy, "--json"]
            score = json.loads(subprocess.check_output(command))["score"]
            figures.score("protocol", score, WINNER)


if __name__ == "__main__":
    main()
