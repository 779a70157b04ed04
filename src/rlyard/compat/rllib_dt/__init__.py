"""RLlib's Decision Transformer interface (Ray 2.7), on rlyard's implementation and without Ray."""

from rlyard.compat.rllib_dt.algorithm import DT
from rlyard.compat.rllib_dt.config import DTConfig, UnusedOptionWarning

__all__ = ["DT", "DTConfig", "UnusedOptionWarning"]
