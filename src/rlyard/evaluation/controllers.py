"""The description of a controller that `evaluate` scores. It imports nothing heavy."""

from __future__ import annotations

from rlyard.system.settings import Settings


class Controller(Settings):
    agent: str  # Its row on the leaderboard.
    policy: str  # A built-in name, a folder or a module:factory.
    algorithm: str | None = None  # Set only for a policy that this workspace trains.
    seed: int | None = None
    refereed: bool = False  # True if an independent simulator is to confirm its test score.
    is_replay: bool = False  # True if `policy` is a folder of actions for each split.
    may_load_policies: bool = False  # True if its code may open any policy in models/TASK.
    runs_own_code: bool = False  # True if playing it runs the user's code.
    code: str = ""  # A hash of our code that plays it.
