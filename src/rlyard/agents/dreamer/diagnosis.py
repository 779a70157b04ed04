"""Dreamer's checks, which say what went wrong in a run."""

from __future__ import annotations

from rlyard.learning.diagnosis.advice import SHORTER_SIGHT, Change, Choose, Longer, times
from rlyard.learning.diagnosis.checks import (
    Critic,
    EntropyCollapsed,
    ImaginedAboveReal,
    NoReward,
    StillRising,
)
from rlyard.learning.diagnosis.run import Curve, Run, figure


class _EntropyCollapsed(EntropyCollapsed):
    def entropies(self, run: Run) -> list[Curve]:
        """Return the entropy of discrete actions. `actor.min_std` holds up that of others."""
        return run.curves("actor_ent") if run.measures.get("has_discrete_actions") else []


class _CriticFarFromReal(Critic):
    """Finds a critic whose values are far from the discounted returns of real play."""

    def symptom(self, run: Run) -> str | None:
        names = ("critic/value", "critic/real", "stretch/deviation")
        if any(name not in run.measures for name in names):
            return None
        value, real, deviation = (run.measures[name] for name in names)
        if abs(value - real) <= max(0.35 * max(abs(value), abs(real)), 2 * deviation):
            return None
        return (
            f"The critic hasn't converged: it expects a discounted return of {figure(value)} "
            f"where the policy really gets {figure(real)}"
        )


_LONGER = Longer("steps", "pretrain")
_PLAY = Change("steps", lambda now: now or 10_000)  # Only real steps correct a model of old data.
CHECKS = (
    NoReward(
        advice=(Choose("expl_behavior", "Plan2Explore", unless="has_explorer"), _LONGER),
        return_metric="return",
    ),
    ImaginedAboveReal(advice=(_PLAY, Longer("steps"), times("imag_horizon", 0.5))),
    _EntropyCollapsed(
        advice=(times("actor_ent", 10, at_least=0.003), times("actor_opt.lr", 0.3, at_most=5e-4)),
        return_metric="return",
    ),
    StillRising(advice=(_LONGER,), return_metric="return", rate_fades=True),
    _CriticFarFromReal(
        advice=(times("critic_opt.lr", 3, at_least=1e-3, at_most=3e-3), _LONGER, SHORTER_SIGHT),
        return_metric="return",
    ),
)
