"""What every stage imports and works out before its body, which the warm server does just once."""

from __future__ import annotations

import importlib
import sys

from rlyard.pipeline.dvc.repository import import_dvc
from rlyard.pipeline.params.schema import params_model
from rlyard.system.installed import InstalledPackages

for _name in (
    "rlyard.pipeline.stage.lifecycle",
    "charset_normalizer",
    "threadpoolctl",
    "tensorboard.summary.writer.event_file_writer",
):
    importlib.import_module(_name)
if numba := sys.modules.get("numba"):
    # The first call imports and sets up Numba's compiler, even for cached code.
    numba.njit(lambda: 0)()
params_model()
import_dvc()
InstalledPackages().read_ahead()
