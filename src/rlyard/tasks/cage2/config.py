"""The settings of the task `cage2`."""

from __future__ import annotations

from pydantic import Field

from rlyard.system.settings import Settings

_MOST_EPISODES = 20_000


class Episodes(Settings):
    """The episodes that a split plays of each of the nine cases."""

    train: int = Field(default=50, ge=1, le=_MOST_EPISODES)
    validation: int = Field(default=300, ge=1, le=_MOST_EPISODES)
    test: int = Field(default=1000, ge=1, le=_MOST_EPISODES)


class Cage2Config(Settings):
    episodes: Episodes = Episodes()
    memory: bool = True
    all_actions: bool = False
