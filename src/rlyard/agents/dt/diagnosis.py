"""The Decision Transformer's checks, which say what went wrong in a run."""

from __future__ import annotations

from rlyard.learning.diagnosis.advice import Longer, times
from rlyard.learning.diagnosis.checks import NO_REWARD_IN_DATA, Check, StillRising
from rlyard.learning.diagnosis.run import CLEARLY, Run, figure


class _IgnoresTarget(Check):
    """Finds a model that plays alike whatever it is asked for, though its data shows better."""

    name = "ignores_target"

    def problem(self, run: Run) -> str | None:
        found = run.measures
        if "high/return" not in found or found["data/is_random_play"]:
            return None
        low, high, mean = found["low/target"], found["high/target"], found["data/mean_return"]
        earned = [found[f"{name}/return"] for name in ("low", "high", "chosen")]
        is_flat = max(earned) - min(earned) < 0.2 * (high - low)
        # If one policy's luck spreads its returns as widely as the data's, then the data is of
        # one quality, and there is no target to follow.
        is_beyond_luck = high - max(earned) > CLEARLY * found["high/deviation"]
        # A model that always plays well needs no target. One that plays far worse than all of its
        # data has another fault.
        is_ordinary = low - (high - low) < max(earned) < mean + 0.25 * (high - mean)
        if not (is_flat and is_beyond_luck and is_ordinary):
            return None
        return (
            f"It ignores its target return: asked for {figure(low)} it earns {figure(earned[0])}, "
            f"and asked for {figure(high)} it earns {figure(earned[1])}."
        )


CHECKS = (
    NO_REWARD_IN_DATA,
    _IgnoresTarget(
        advice=(
            times("updates", 3, at_least=1500),
            times("best_episode_weight", 3, at_least=30, at_most=1000),
        )
    ),
    StillRising(advice=(Longer("updates"),)),
)
