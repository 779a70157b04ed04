"""A task's published or optimal scores, which the user or the kind of task supplies."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, model_validator

from rlyard.system.settings import Settings


class ReferenceScore(Settings):
    """A reference score is shown beside the controllers'. A number alone stands for `score`."""

    score: float  # The score on the test split.
    # The score on validation, for the curves. null is `score` if the splits are episodes.
    validation: float | None = None
    source: str | None = None  # Where the score comes from. The report quotes it.
    # Its normalised score. By default the best reference is 1, and the task's baseline is 0.
    normalised: Literal[0, 1] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_a_number(cls, value: Any) -> Any:
        return {"score": value} if isinstance(value, int | float | str) else value


def _check_scale(scores: Mapping[str, ReferenceScore | None]) -> Any:
    ends = [
        {name: each.score for name, each in scores.items() if each and each.normalised == end}
        for end in (0, 1)
    ]
    for end, names in enumerate(ends):
        if len(names) > 1:
            raise ValueError(f"only one of {', '.join(names)} can have `normalised: {end}`")
    if set(ends[0].values()) & set(ends[1].values()):
        raise ValueError("the scores that are normalised to 0 and to 1 must differ")
    return scores


# One task's, by name. null hides one that the kind of task supplies.
ReferenceScores = Annotated[dict[str, ReferenceScore | None], AfterValidator(_check_scale)]
