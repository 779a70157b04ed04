"""Which controller deserves to be a task's champion, on today's validation data."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rlyard.evaluation.noise import RISK, Lead, lead_of
from rlyard.evaluation.scoring import validation_sample
from rlyard.tasks.contract import Task
from rlyard.tasks.interface import Context, Policy
from rlyard.tasks.loading import scorer_for
from rlyard.tasks.scorer import Sample

# The best of many equal policies leads by luck more often than one does. They share this risk.
RISK_OF_ALL_CANDIDATES = 0.05


@dataclass(eq=False)
class Contestant:
    title: str  # Its name in messages.
    make_policy: Callable[[], Policy]
    policy_hash: str = ""
    score: float | None = None  # On today's validation data, if that is known without a play.
    trained_on: Sequence[int] = ()  # The labels of its training data, such as days.
    doubt: str = ""  # Why its score can't be trusted.
    sample: Sample | None = field(default=None, repr=False)

    def is_same_as(self, other: Contestant | None) -> bool:
        return (
            other is not None and bool(self.policy_hash) and self.policy_hash == other.policy_hash
        )


class Verdict(NamedTuple):
    winner: Contestant | None  # None if the champion stays, or if there is nothing to serve.
    reasons: list[str]  # Whole sentences.


class Contest:
    """Compares controllers. Each is played once at most, and only if its score leaves a doubt."""

    def __init__(self, task: Task, candidates: int = 1) -> None:
        self._task, self._sign = task, 1 if task.lower_is_better else -1
        self._risk = min(RISK, RISK_OF_ALL_CANDIDATES / max(candidates, 1))

    def play(self, who: Contestant) -> Sample:
        if who.sample is None:
            who.sample = validation_sample(self._task, who.make_policy())
        return who.sample

    def _score(self, who: Contestant) -> float:
        return self.play(who).score if who.score is None else who.score

    def _leads(self, first: Contestant, second: Contestant) -> Iterator[Lead]:
        """Yield the lead on all of validation, and on the part that the second never trained on.

        Days that it trained on flatter it. So a clear lead on either counts, at half the risk each.
        """
        ours, theirs, lower = self.play(first), self.play(second), self._task.lower_is_better
        is_new = ~np.isin(ours.labels, second.trained_on)
        yield lead_of(ours, theirs, lower, self._risk / (1 if is_new.all() else 2))
        if not is_new.all():
            lead = lead_of(ours.only(is_new), theirs.only(is_new), lower, self._risk / 2)
            yield lead._replace(basis=f"the {lead.basis} that it was not trained on")

    def compare(self, first: Contestant, second: Contestant) -> tuple[bool, str]:
        """Return whether the first beats the second by more than noise, and a sentence on it."""
        other = f"{second.title} ({self._score(second):.3f})"
        no_better = False, f"{first.title} is no better than {other}."
        is_ahead = self._sign * self._score(first) < self._sign * self._score(second)
        if not is_ahead and not len(second.trained_on):
            return no_better
        leads = list(self._leads(first, second))
        lead = next((each for each in leads if each.is_clear), leads[0])
        if lead.size <= 0:
            return no_better
        if doubt := first.doubt or lead.doubt:
            return False, f"{first.title} is ahead of {other}, but {doubt}."
        verb, amount = ("beats", "more than") if lead.is_clear else ("leads", "within")
        return lead.is_clear, (
            f"{first.title} {verb} {other} by {lead.size:.3g}, which is {amount} the noise "
            f"of {lead.noise:.3g} over {lead.basis}."
        )

    def decide(
        self,
        learned: Contestant | None,
        baselines: Sequence[Contestant],
        fallback: Contestant | None,
        champion: Contestant | None,
    ) -> Verdict:
        """Return who should take the champion's place, if anyone.

        The learned policy must beat the `baselines` and the champion. Failing that, the untrained
        `fallback` must beat the champion.
        """
        reasons: list[str] = []

        def beats(first: Contestant, second: Contestant) -> bool:
            is_clear, reason = self.compare(first, second)
            reasons.append(reason)
            return is_clear

        if learned and not learned.is_same_as(champion):
            rivals = [each for each in baselines if not each.is_same_as(champion)]
            if all(beats(learned, each) for each in [*rivals, *filter(None, [champion])]):
                return Verdict(learned, reasons)
        is_new = fallback and not fallback.is_same_as(champion)
        if fallback and is_new and (champion is None or beats(fallback, champion)):
            return Verdict(fallback, reasons)
        return Verdict(None, reasons)


def context_of(task: Task) -> Context:
    with closing(task.make_training_env()) as env:
        return env.context


def interface_of(context: Context) -> str:
    """Return a hash of what a served policy is sent, and of what it answers."""
    shapes = context.observation_space.shape, context.action_space.shape
    choices = int(getattr(context.action_space, "n", 0))
    facts = shapes, choices, list(context.observation_names), list(context.action_names)
    return _hash_of(facts)


def equipment_of(task: Task) -> str:
    """Return a hash of the equipment that a model is packed for, or "" if requests describe it."""
    return _hash_of(facts) if (facts := scorer_for(task).equipment_facts()) else ""


def _hash_of(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
