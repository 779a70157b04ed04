"""The part of their declarations that the baselines share. It imports nothing heavy."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlyard.agents.baselines.starting import BASELINES, check_has_no_memory, sizes_of
from rlyard.learning.algorithm import Algorithm
from rlyard.learning.spaces import check_no_large_images
from rlyard.learning.starting import GENTLER

if TYPE_CHECKING:
    from rlyard.learning.policy_step import PolicyStep
    from rlyard.tasks.interface import Context, Policy


class FeedForwardAlgorithm(Algorithm):
    """The base of the baselines' declarations, which all load and export the same policy."""

    uses = ("agents/baselines/*",)
    observation_keys = ("observations",)
    starts_from = BASELINES

    def settings_of_start(self, stored: Mapping[str, Any], config: Any) -> dict[str, Any]:
        check_has_no_memory(stored)
        return sizes_of(stored)

    def settings_for_fine_tuning(self, config: Any) -> dict[str, Any]:
        return {"learning_rate": GENTLER * config.learning_rate}

    def check_spaces(self, context: Context) -> None:
        check_no_large_images(context, self.title)

    def load(self, folder: Path, stored: dict[str, Any], device: str) -> Policy:
        from rlyard.agents.baselines.feedforward import FeedForwardPolicy

        return FeedForwardPolicy.load(folder, stored, device)

    def export(self, policy: Any) -> PolicyStep:
        from rlyard.agents.baselines.feedforward import FeedForwardStep

        return FeedForwardStep(policy)
