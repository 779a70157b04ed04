"""RLlib's MB-MPO interface (Ray 2.7), on rlyard's implementation. It starts no Ray."""

from rlyard.system.triton_first import load_triton_first

load_triton_first()

# ruff: noqa: E402
from ray.rllib.utils.error import UnsupportedSpaceException

from rlyard.compat.notices import UnusedOptionWarning
from rlyard.compat.rllib_mbmpo.algorithm import MBMPO, MBMPOConfig
from rlyard.compat.rllib_mbmpo.policy import MBMPOTorchPolicy

__all__ = [
    "MBMPO",
    "MBMPOConfig",
    "MBMPOTorchPolicy",
    "UnsupportedSpaceException",
    "UnusedOptionWarning",
]
