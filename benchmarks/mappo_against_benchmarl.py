"""MAPPO beside BenchMARL's, on two of mpe2's tasks, after the same number of steps.

    uv pip install mpe2 && python benchmarks/mappo_against_benchmarl.py DIR

Both sides have their default settings and one thread, and the tasks have mpe2's: discrete actions
and 25 steps. A score is an agent's mean return over the same 100 episodes, with the last weights
and the most likely actions. Finished runs in DIR are not repeated.
"""

from __future__ import annotations

import importlib
import os
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import fmean

from figures import Reference, checking, new_parser
from peer_environments import Peers
from runs import SEEDS, Result, each_seed, once, plot_curves

from rlyard.agents.marl.config import RLlibConfig
from rlyard.agents.marl.rllib.training import train
from rlyard.system.cores import limit_threads
from rlyard.tasks.interface import FIRST_SEEDS
from rlyard.tasks.parallel import ParallelTeam
from rlyard.tasks.teams import episode_returns

TASKS = ("simple_spread_v4", "simple_speaker_listener_v4")
STEPS = 60_000
EPISODES = [FIRST_SEEDS["test"] + each for each in range(100)]


def ours(task: str, steps: int, seed: int) -> Result:
    make, usual = importlib.import_module(f"mpe2.{task}").parallel_env, RLlibConfig()
    each = usual.environments * usual.steps
    # One more sample than there are iterations is drawn, to fit the normalisation.
    config, returns = RLlibConfig(iterations=steps // each - 1), defaultdict(list)

    def log(step: int, metrics: dict[str, float]) -> None:
        returns[step] += [v for name, v in metrics.items() if name.endswith("episode_return")]

    started = sum(os.times()[:4])  # With Ray's processes.
    policy, _ = train(make, config, seed=seed, device="cpu", log=log)
    seconds, team = sum(os.times()[:4]) - started, ParallelTeam(make())
    played = (episode_returns(team, policy.acts(team.roles), each) for each in EPISODES)
    return {
        "last": fmean(fmean(own.values()) for own in played),
        "cpu_seconds": seconds,
        "curve": [((n + 2) * each, fmean(own)) for n, own in enumerate(returns.values()) if own],
    }


def theirs(peers: Peers, task: str, steps: int, seed: int) -> Result:
    python = peers.python("benchmarl", "benchmarl==1.5.2", "mpe2")
    arguments = {"task": task, "steps": steps, "seed": seed, "episodes": EPISODES}
    return peers.timer(python, "benchmarl_mappo.py", **arguments)()


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    arguments, panels = parser.parse_args(), {}
    limit_threads(1)
    folder = arguments.folder.resolve()
    with checking(__file__, arguments.publish) as figures:
        for task in TASKS:
            sides = panels[task] = {}
            for name, side in (("rlyard", ours), ("BenchMARL", partial(theirs, Peers(folder)))):
                sides[name] = [
                    once(folder / f"{task}-{name}-{seed}.json", partial(side, task, STEPS, seed))
                    for seed in arguments.seeds
                ]
            for key, check in (("last", figures.score), ("cpu_seconds", figures.cost)):
                own, peer = (each_seed(runs, key) for runs in sides.values())
                check(f"{task}/ours/{key}", own, Reference("BenchMARL", fmean(peer)))
                figures.note(f"{task}/peer/{key}", peer)
        plot_curves(panels, {}, folder / "mappo.png")


if __name__ == "__main__":
    main()
