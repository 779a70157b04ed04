"""Training as the stages call it through `call_in_side`: with arguments and results in JSON."""

from __future__ import annotations

import pkgutil
from pathlib import Path
from typing import Any

from rlyard.agents.marl.config import TeamConfig
from rlyard.agents.marl.tf import self_play, teams
from rlyard.agents.marl.tf.config import SelfPlayConfig
from rlyard.agents.marl.tf.players import load_player
from rlyard.learning.policy_folders import read_policy_config
from rlyard.tasks.netdefence.config import NetDefenceConfig
from rlyard.tasks.parallel import environment_factory


def train_game(
    folder: str, game: dict[str, Any], config: dict[str, Any], scripted_players: str, **options: Any
) -> None:
    """Train both sides by self-play. `scripted_players` is a `module:name` of one for each side."""
    options["scripted_players"] = pkgutil.resolve_name(scripted_players)
    self_play.train(folder, NetDefenceConfig(**game), SelfPlayConfig(**config), **options)


def train_response(folder: str, target: str, rounds: int, **options: Any) -> None:
    """Train a new player against `target` alone, with the settings that made `target`."""
    stored = read_policy_config(Path(target))
    config = SelfPlayConfig(**stored["model"] | {"rounds": rounds, "annealing_rounds": rounds})
    fixed = {stored["side"]: load_player(target, options["device"])}
    self_play.train(folder, NetDefenceConfig(**stored["game"]), config, fixed=fixed, **options)


def train_environment(
    folder: str, environment: str, config: dict[str, Any], **options: Any
) -> list[float]:
    """Train the user's environment, and return the environment steps and seconds that it took."""
    make_env = environment_factory(environment)
    progress = teams.train(make_env, folder, TeamConfig(**config), **options)
    return [progress.env_steps, progress.seconds]
