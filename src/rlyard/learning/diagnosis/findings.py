"""Running a learner's checks on its seeds, and putting what they find into words."""

from __future__ import annotations

import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rlyard.learning.diagnosis.advice import Place
from rlyard.learning.diagnosis.checks import Check
from rlyard.learning.diagnosis.run import Run


@dataclass(frozen=True)
class Finding:
    """One fault of one learner on one task."""

    check: str
    problem: str  # What went wrong, with the numbers of the first of `seeds`.
    settings: dict[str, Any]  # New values by the keys that the user types. Each is an alternative.
    to_type: Sequence[str]  # The same, as options of `rlyard run` or keywords of `rlyard.train`.
    remedy: str = ""  # Something else to try, which is no setting.
    seeds: Sequence[int] = field(default_factory=list)  # Those that have the fault.
    seed_count: int = 1

    @property
    def extent(self) -> str:
        """Return which seeds have the fault, or nothing if there is only one."""
        if self.seed_count == 1:
            return ""
        count = len(self.seeds)
        if count == 1:
            return f"seed {self.seeds[0]} only, of {self.seed_count} seeds"
        share = f"{count} of {self.seed_count}"
        if count == self.seed_count:
            share = "both" if count == 2 else f"all {count}"
        return f"{share} seeds; the numbers are seed {self.seeds[0]}'s"

    def __str__(self) -> str:
        ways = ", or ".join(filter(None, [*self.to_type, self.remedy]))
        return f"{self.problem} Try {ways}." if ways else self.problem


def diagnose(checks: str, runs: Mapping[int, Run], place: Place) -> list[Finding]:
    """Return one finding for each of an `Algorithm.checks` that some seed's run fails."""
    declared: Sequence[Check] = pkgutil.resolve_name(checks) if checks else ()
    findings: list[Finding] = []
    for check in declared:
        explained = {s for each in findings if each.check in check.explained_by for s in each.seeds}
        problems = {seed: check.problem(run) for seed, run in runs.items() if seed not in explained}
        seeds = [seed for seed, problem in problems.items() if problem]
        if not seeds or (check.needs_half_the_seeds and 2 * len(seeds) < len(runs)):
            continue
        known = {**runs[seeds[0]].measures, **runs[seeds[0]].settings}
        settings = dict(filter(None, (advice.at(place, known) for advice in check.advice)))
        finding = Finding(
            check=check.name,
            problem=str(problems[seeds[0]]),
            settings=settings,
            to_type=[place.text(key, value) for key, value in settings.items()],
            remedy=check.remedy or ("" if settings else check.without_settings),
            seeds=seeds,
            seed_count=len(runs),
        )
        findings.append(finding)
    return findings
