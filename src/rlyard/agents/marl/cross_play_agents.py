"""Playing a user's ParallelEnv with learned and random agents, in a side environment too."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rlyard.learning.policy_folders import read_policy_config
from rlyard.system.seeding import stream
from rlyard.tasks.interface import FIRST_SEEDS
from rlyard.tasks.parallel import ParallelTeam, environment_factory, new_environment
from rlyard.tasks.teams import (
    Act,
    Play,
    Remembering,
    Role,
    Seen,
    episode_returns,
    random_actions,
    start_playing,
)

_MOST_ALONE = 6  # At most this many agents are also played alone among random ones.


def load_acts(folder: str, roles: Sequence[Role]) -> Sequence[Act | Remembering]:
    """Return each role's `act`, from the folder of a team that either back end has trained."""
    config = read_policy_config(folder)
    if config["algorithm"] == "tf_agents_ppo":
        from rlyard.agents.marl.tf.teams import load_acts as load_saved_models

        return load_saved_models(folder, roles, "cpu")
    from rlyard.agents.marl.rllib.policy import TeamPolicy

    return TeamPolicy.load(Path(folder), config, "cpu").acts(roles)


def _mixed(
    role: Role, act: Act | Remembering, learned: Collection[str], rng: np.random.Generator
) -> Remembering:
    at_random, own = random_actions(role, rng), np.isin(role.agents, list(learned))

    def mixed(play: Play, seen: Seen) -> np.ndarray:
        actions = at_random(seen.observations, seen.masks)
        if own.any():
            actions[:, own] = play(seen)[:, own]
        return actions

    return Remembering(lambda: partial(mixed, start_playing(act)))


def line_ups(
    environment: str, folders: Sequence[tuple[int, str]], episodes: int
) -> list[dict[str, Any]]:
    """Return each agent's returns with all agents learned, with none and, on test, with one."""
    model, matches = read_policy_config(folders[0][1])["model"], []

    def open_team() -> closing[ParallelTeam]:
        env = new_environment(environment_factory(environment), environment)
        return closing(ParallelTeam(env, model["algorithm"] == "mappo", model["time_limit"]))

    with open_team() as team:
        roles = team.roles
    acts = {seed: load_acts(folder, roles) for seed, folder in folders}
    agents = [agent for role in roles for agent in role.agents]
    games: list[tuple[str, str, int | None, Sequence[str]]] = []
    for split in FIRST_SEEDS:
        games += [(split, "none", None, ()), *((split, "all", seed, agents) for seed in acts)]
    for agent in agents[:_MOST_ALONE] if len(agents) > 1 else ():
        games += [("test", f"only {agent}", seed, [agent]) for seed in acts]
    for split, name, seed, learned in games:
        first, own = FIRST_SEEDS[split], acts[folders[0][0] if seed is None else seed]
        rng = stream(first, "random actions")
        players = [_mixed(*pair, learned, rng) for pair in zip(roles, own, strict=True)]
        with open_team() as team:  # A new copy, on which no other line-up has played.
            played = [episode_returns(team, players, first + n) for n in range(episodes)]
        for agent in agents:
            who = {"split": split, "learned": name, "agent": agent, "seed": seed}
            matches.append(who | {"returns": [each[agent] for each in played]})
    return matches
