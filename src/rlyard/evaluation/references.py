"""Adding a task's reference scores to its rows, and normalising its test scores by them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rlyard.tasks.reference_scores import ReferenceScore
from rlyard.tasks.reporting import Row


class Scale(NamedTuple):
    """A scale has the scores that are normalised to 0 and to 1, and their names."""

    zero: float
    one: float
    zero_name: str
    one_name: str

    def normalised(self, score: float) -> float:
        return (score - self.zero) / (self.one - self.zero) + 0  # Adding 0 turns -0.0 into 0.0.


def scale_of(row: Row) -> Scale | None:
    """Return the scale that reference scores give a test row's task, if they give one."""
    return Scale(**row["scale"]) if "scale" in row else None


def combined(
    of_kind: Mapping[str, ReferenceScore], own: Mapping[str, ReferenceScore | None]
) -> dict[str, ReferenceScore]:
    """Return the user's references, and then those of the kind of task that they don't replace."""
    both = {**own, **{name: each for name, each in of_kind.items() if name not in own}}
    return {name: each for name, each in both.items() if each}


def add_references(
    rows: Sequence[Row], references: Mapping[str, ReferenceScore], baseline: str, unit: str
) -> str:
    """Add the references to one task's rows. Return why they give no scale, if they don't.

    `unit` names the parts of a score. Splits of episodes are alike, but splits of days are not.
    """
    tests = [row for row in rows if row["split"] == "test"]
    if not references or not tests:
        return ""
    of_validation = {
        name: each.score if each.validation is None else each.validation
        for name, each in references.items()
        if each.validation is not None or unit == "episodes"
    }
    for row in rows:
        if row["split"] == "validation":
            row["reference_scores"] = of_validation
    for row in tests:
        row["reference_scores"] = {name: each.score for name, each in references.items()}
    scale = _scale(tests, references, baseline)
    if isinstance(scale, str):
        return f"Its reference scores don't normalise it, since {scale}."
    for row in tests:
        row |= {"scale": scale._asdict(), "normalised_score": scale.normalised(row["score"])}
    return ""


def _scale(
    tests: Sequence[Row], references: Mapping[str, ReferenceScore], baseline: str
) -> Scale | str:
    """Return the task's scale, or the reason why it has none."""
    sign = -1 if tests[0]["lower_is_better"] else 1
    given = {name: each.score for name, each in references.items()}
    marked = {each.normalised: name for name, each in reversed(list(references.items()))}
    zero = marked.get(0, baseline)
    scores = {row["agent"]: row["score"] for row in tests} | given
    if zero not in scores:
        return "none of them has `normalised: 0`"
    if not (others := [name for name in given if name != zero]):
        return f"there is none besides {zero}"
    one = marked.get(1) or max(others, key=lambda name: sign * given[name])
    if sign * (given[one] - scores[zero]) <= 1e-9 * abs(scores[zero]):
        return f"{one} ({given[one]:g}) is no better than {zero} ({scores[zero]:g})"
    return Scale(scores[zero], given[one], zero, one)
