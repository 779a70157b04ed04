"""RLlib's Decision Transformer interface (Ray 2.7), on rlyard's implementation and without Ray."""

from rlyard.compat.notices import UnusedOptionWarning
from rlyard.compat.rllib_dt.algorithm import DT, DTConfig

__all__ = ["DT", "DTConfig", "UnusedOptionWarning"]
