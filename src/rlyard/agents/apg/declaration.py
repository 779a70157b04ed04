"""The part of their declarations that the three APGs share. It imports nothing heavy."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rlyard.learning.algorithm import Algorithm

_SIZES = ("width", "head_width", "memory")
_RATE_SHARE = 0.1  # APG's rates are high, and fall to zero by the end of a run.


class AnalyticPolicyGradients(Algorithm):
    """The base of the APGs' declarations. Each starts only from a policy of its own."""

    def settings_of_start(self, stored: Mapping[str, Any], config: Any) -> dict[str, Any]:
        return {key: stored["settings"][key] for key in _SIZES if key in self.Config.model_fields}

    def settings_for_fine_tuning(self, config: Any) -> dict[str, Any]:
        return {"learning_rate": _RATE_SHARE * config.learning_rate}
