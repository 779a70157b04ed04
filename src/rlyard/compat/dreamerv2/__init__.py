"""The interface of the `dreamerv2` package, release 2.2.0: use it in place of `dreamerv2.api`."""

from rlyard.compat.dreamerv2.config import Config
from rlyard.compat.dreamerv2.options import configs, defaults
from rlyard.compat.dreamerv2.outputs import (
    JSONLOutput,
    MLflowOutput,
    TensorBoardOutput,
    TerminalOutput,
)
from rlyard.compat.dreamerv2.training import train
from rlyard.compat.dreamerv2.wrappers import GymWrapper, RenderImage

__all__ = [
    "Config",
    "GymWrapper",
    "JSONLOutput",
    "MLflowOutput",
    "RenderImage",
    "TensorBoardOutput",
    "TerminalOutput",
    "configs",
    "defaults",
    "train",
]
