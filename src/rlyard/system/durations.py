"""Times as seconds since 1970. This module doesn't import the readers of files."""

from __future__ import annotations

from datetime import datetime

import numpy as np

HOUR, DAY = 3600, 86_400
EPOCH = datetime(1970, 1, 1)


def as_text(clock: float) -> str:
    return str(np.datetime64(int(clock), "s"))[:16].replace("T", " ")
