"""The checks that several learners share. Each learner gives one its metrics and its advice."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rlyard.learning.diagnosis.advice import Advice
from rlyard.learning.diagnosis.run import CLEARLY, Curve, Run, figure
from rlyard.learning.diagnosis.trend import in_blocks, last_rise
from rlyard.learning.rewards_seen import HIGHEST, LOWEST, STEPS, TERMINATIONS


@dataclass(frozen=True, kw_only=True)
class Check(ABC):
    """Looks for one fault in a finished run."""

    name: ClassVar[str]  # Its name in diagnosis.json.
    # It is left out if one of these checks, which must be listed before it, has found a fault.
    explained_by: ClassVar[tuple[str, ...]] = ("no_reward",)
    needs_half_the_seeds: ClassVar[bool] = False  # True if chance may fool it in one of many.
    # The `remedy` for a learner that has none of the settings that `advice` names.
    without_settings: ClassVar[str] = "training it for longer"

    advice: tuple[Advice, ...] = ()  # Each is an alternative, and the likeliest cure comes first.
    remedy: str = ""  # Something to do that is no setting, as words that can follow "Try".
    return_metric: str = "episode_return"  # The logged return of training episodes.

    @abstractmethod
    def problem(self, run: Run) -> str | None:
        """Return what went wrong, with its numbers, or None if this fault is not there."""


@dataclass(frozen=True, kw_only=True)
class NoReward(Check):
    """Finds a run whose rewards never showed that one action is better than another."""

    name = "no_reward"
    remedy: str = "a reward that also pays for progress towards the goal"
    steps_of: str = "training"

    def problem(self, run: Run) -> str | None:
        if STEPS not in (seen := run.measures):
            return None
        steps, reward = f"{seen[STEPS]:,} steps of {self.steps_of}", seen[HIGHEST]
        if seen[LOWEST] == reward:
            is_blank = self._shows_nothing(run, reward)
            problem = f"No reward was ever found: all {steps} paid {figure(reward)}."
            return problem if is_blank else None
        # Costs varied, but a rival's return is above 0, and so the task has rewards too.
        best = max(run.rivals, key=lambda rival: rival.score, default=None)
        if run.lower_is_better or reward > 0 or not best or best.score <= 0 or (run.score or 0) > 0:
            return None
        return (
            f"No reward was ever found: none of the {steps} paid more than 0, "
            f"but {best.name} scores {figure(best.score)}."
        )

    def _shows_nothing(self, run: Run, reward: float) -> bool:
        """Return False if the one reward still told good from bad, or if all went well anyway."""
        returns = run.returns(self.return_metric)
        has_varied = returns is not None and not np.allclose(returns.values, returns.first, atol=0)
        if reward and (run.measures[TERMINATIONS] or has_varied):
            return False  # The length of an episode is the reward, as on CartPole.
        if run.score is None or run.baseline is None:
            return reward <= 0  # Otherwise it may be paid for surviving, and have never failed.
        if reward > 0 and run.lead_over(run.baseline):
            return False
        return run.sign * run.lead_over(run.baseline) <= 0


NO_REWARD_IN_DATA = NoReward(steps_of="its data", remedy="data in which some episodes succeed")


@dataclass(frozen=True, kw_only=True)
class StillRising(Check):
    """Finds a run that was stopped while it was still getting better."""

    name, needs_half_the_seeds = "still_rising", True
    # True if its learning rate falls to about 0, which flattens the end of any curve.
    rate_fades: bool = False

    def curve(self, run: Run) -> Curve | None:
        return run.course(self.return_metric)

    def problem(self, run: Run) -> str | None:
        if (curve := self.curve(run)) is None or run.has_reached_ceiling:
            return None
        is_validation = curve is run.validations
        error = run.measures.get("validation/change_error", 0.0) if is_validation else 0.0
        problem = self._rise(run, curve, error, is_validation)
        if problem or not self.rate_fades or len(curve.values) < 5:
            return problem
        # The second half of training then counts as one step, after the second quarter.
        kept = [*np.searchsorted(curve.shares, [0.25, 0.5], "right").clip(min=1) - 1, -1]
        shorter = curve._replace(shares=curve.shares[kept], values=curve.values[kept])
        return self._rise(run, shorter, error or np.diff(curve.values[-3:]).std(), is_validation)

    def _rise(self, run: Run, curve: Curve, error: float, is_validation: bool) -> str | None:
        gains = in_blocks(curve.gains)
        if not last_rise(gains, error):
            return None  # The baseline can only make the test stricter, and may have to be played.
        floor = -curve.first if curve.lower_is_better else curve.first
        if is_validation and run.baseline:
            floor = run.sign * run.baseline.score
        if not (steps := last_rise(gains, error, floor)):
            return None
        before, last = map(figure, in_blocks(curve.values)[[-steps - 1, -1]])
        share = 1 - in_blocks(curve.shares)[-steps - 1]
        return (
            f"It was still improving when training ended: its {curve.name} went from {before} to "
            f"{last} over the last {share:.0%} of training."
        )


@dataclass(frozen=True, kw_only=True)
class ImaginedAboveReal(Check):
    """Finds a policy that earns far more in its model than in the task."""

    name = "imagined_above_real"
    without_settings = "more real steps"

    def problem(self, run: Run) -> str | None:
        names = ("imagined", "real", "standard_error", "deviation", "steps")
        if any(f"stretch/{name}" not in run.measures for name in names):
            return None
        imagined, real, error, deviation, steps = (run.measures[f"stretch/{n}"] for n in names)
        size = max(abs(imagined), abs(real))
        if not deviation or imagined - real <= max(CLEARLY * error, 0.5 * deviation, 0.25 * size):
            return None
        return (
            f"Imagined reward is far above real reward: in {steps:,} steps from the same states, "
            f"the policy earns {figure(imagined)} in its model and {figure(real)} in the task."
        )


@dataclass(frozen=True, kw_only=True)
class Symptom(Check):
    """Finds something that healthy runs show too, and so counts only in a run that has failed."""

    # What counts as a failure: see `Run.shortfall`.
    least_shortfall: ClassVar[float] = 0.25
    tie_counts: ClassVar[bool] = False

    @abstractmethod
    def symptom(self, run: Run) -> str | None:
        """Return what is amiss, with its numbers and without a full stop, or None."""

    def problem(self, run: Run) -> str | None:
        symptom = self.symptom(run)
        failure = symptom and run.shortfall(
            self.least_shortfall, self.tie_counts, self.return_metric
        )
        return f"{symptom}. {failure}." if failure else None


@dataclass(frozen=True, kw_only=True)
class EntropyCollapsed(Symptom):
    """Finds a policy that stopped trying other actions early, and then stopped learning."""

    name, least_shortfall, tie_counts = "entropy_collapsed", 0.08, True
    without_settings = "a larger bonus for entropy, or a lower learning rate"
    entropy_metric: str = ""  # In nats, of discrete actions.
    deviation_metric: str = ""  # Of continuous actions, in half-widths of their space.

    def entropies(self, run: Run) -> list[Curve]:
        return run.curves(self.entropy_metric)

    def deviations(self, run: Run) -> list[Curve]:
        return run.curves(self.deviation_metric)

    def _watched(self, run: Run) -> Iterator[tuple[str, Curve, float, str]]:
        """Yield each curve's subject, the curve, the level at which it has collapsed, its unit."""
        for curve in self.entropies(run):  # At 0.15, the likeliest action has 96% of the draws.
            yield "the actions' entropy", curve, 0.15, " nats"
        for curve in self.deviations(run):
            start = run.settings.get("initial_deviation", curve.first)
            yield "the actions' deviation", curve, min(max(0.1 * start, 0.01), 0.05), ""

    def symptom(self, run: Run) -> str | None:
        collapse = self.collapse(run)
        return collapse[0] if collapse and not self._has_gained_since(run, collapse[1]) else None

    def collapse(self, run: Run) -> tuple[str, float] | None:
        """Return an early collapse in words, and the share of training that it took."""
        for subject, curve, level, unit in self._watched(run):
            late, is_low = np.median(curve.after(1 / 3)), curve.values < level
            if late >= level or len(curve.values) < 3:
                continue
            if (share := curve.shares[is_low.argmax()]) <= 0.4:
                role = curve.name.partition("/")[0]
                whose = f" of {role}" if role.startswith("policy_") else ""
                return (
                    f"Entropy collapsed: {subject}{whose} was below {figure(level)}{unit} after "
                    f"{share:.0%} of training, and stayed at about {figure(late)}"
                ), share
        return None

    def _has_gained_since(self, run: Run, share: float) -> bool:
        """Return whether a good part of the run's gain came after this share of training."""
        if (curve := run.course(self.return_metric)) is None:
            return False
        then = curve.gains[: np.searchsorted(curve.shares, share) + 1].max()
        floor = curve.gains.min()
        if curve is run.validations and run.baseline:
            floor = run.sign * run.baseline.score
        last = curve.gains[-2:].mean()
        return bool(last > floor and last - then > max(0.25 * (last - floor), run.error))


@dataclass(frozen=True, kw_only=True)
class Critic(Symptom):
    """The base of the checks for a critic that hasn't converged. Learners show that differently."""

    name = "critic_not_converged"
    # A policy that is still improving, or a wrong model, keeps any critic from settling.
    explained_by = ("no_reward", "still_rising", "imagined_above_real", "entropy_collapsed")


@dataclass(frozen=True, kw_only=True)
class CriticWorseThanConstant(Critic):
    """Finds a critic that predicts its targets worse than their mean would.

    A converged critic may explain nothing, where rewards are mostly luck, but never less than that.
    """

    def symptom(self, run: Run) -> str | None:
        for curve in run.curves("explained_variance"):
            if (explained := float(np.median(curve.after(2 / 3)))) < -0.1:
                return (
                    "The critic hasn't converged: in the last third of training it predicted "
                    f"worse than a constant, with an explained variance of {figure(explained)}"
                )
        return None


@dataclass(frozen=True, kw_only=True)
class CriticStillMoving(Critic):
    """Finds a critic whose mean value was still on its way at the end."""

    def symptom(self, run: Run) -> str | None:
        for curve in run.curves("critic"):
            late = curve.values[-max(math.ceil(len(curve.values) / 3), 3) - 1 :]
            moves, moved = np.diff(late), abs(late[-1] - late[0])
            is_steady = len(moves) >= 3 and moved >= 0.9 * np.abs(moves).sum()
            if is_steady and moved > 0.2 * np.abs(curve.values).max():
                return (
                    f"The critic hasn't converged: its mean value was still moving at the end, "
                    f"from {figure(late[0])} to {figure(late[-1])}"
                )
        return None
