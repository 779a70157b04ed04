"""Which controllers are untrained. The report measures every controller against the best of them.

Rules and planners are untrained, even where a few of their numbers are fitted to the training
split. So is the user's own code. A learner's policy is trained, wherever its folder came from.
"""

from __future__ import annotations

from pathlib import Path

from rlyard.agents.registry import algorithms
from rlyard.learning.policy_folders import CONFIG, read_policy_config

# Planners are the only algorithms, besides rules, that take no seed.
UNTRAINED = tuple(name for name, each in algorithms().items() if each.is_rule or not each.seeded)


def is_trained(policy: str) -> bool:
    """Return whether `policy` is a learner's folder, and not a rule, a planner or a factory."""
    if policy in UNTRAINED or not Path(policy, CONFIG).is_file():
        return False
    return read_policy_config(policy).get("algorithm") not in UNTRAINED
