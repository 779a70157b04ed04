"""The settings and the paths that the four multi-agent stages share.

Their tasks are of three sorts: a *team* is an entry of `tasks` whose agents learn together, a
*game* is a kind of task whose sides learn by self-play, and the rest are the user's environments.
"""

from __future__ import annotations

from pathlib import Path
from typing import ClassVar

from rlyard.pipeline.params.settings_file import TypedSettings
from rlyard.pipeline.params.typed_settings import TrainSettings

MARL_FOLDER = "marl"  # In models/TASK and results/TASK, whichever algorithm is trained.


def prepared_folder(task: str) -> Path:
    return Path("data", task, "marl")


def cross_play_folder(task: str) -> Path:
    return Path("results", task, "cross_play")


def best_response_file(task: str, against: str, seed: int) -> Path:
    return Path("results", task, "best_response", f"against-{against}-seed-{seed}.json")


class PrepareMarlSettings(TypedSettings):
    kind: str | None = None  # The kind of task. None for the user's environment.


class TrainMarlSettings(TrainSettings):
    """This adds a game's players to a learner's settings. Only a team has an `algorithm`."""

    scripted_players: str | None = None  # For a game, as its kind of task names them.


class CrossPlaySettings(TypedSettings):
    block_key: str  # The key in `params` of the settings that the players were trained with.
    scripted_players: str | None = None  # For a game. None for the user's environment.


class BestResponseSettings(TypedSettings):
    trains: ClassVar[bool] = True

    opponent_of: dict[str, str]  # The other side of each side of the game.
    scripted_players: str
