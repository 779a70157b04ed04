"""An algorithm's variants and sweeps, as the report names and shows them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

_MOST_CHANGES = 3  # In the label of a variant that has a name of its own.


class Variant(NamedTuple):
    """A variant is a sweep's row, or a learner whose block changes its algorithm's settings."""

    changes: Mapping[str, str]  # Each value as text, by its dotted key.
    sweep: str = ""  # The name of its sweep, if it has one.


class SweepFigure(NamedTuple):
    """This holds what the page shows of one sweep on one task."""

    title: str
    summary: str
    file: str  # The chart's name in reports/plots.
    address: str  # The chart itself, as a data URL.


def in_words(changes: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in changes.items())


def labels_of(tasks: Sequence[Mapping[str, Variant]], titles: Mapping[str, str]) -> dict[str, str]:
    """Return each variant's label, such as "dt_wide (width=128)", by its name.

    A label has the changes that hold on all of the variant's tasks. A sweep's row is named for its
    sweep, or for that sweep's entry in `titles`.
    """
    labels = {}
    for name, variant in {name: each for task in tasks for name, each in task.items()}.items():
        on_tasks = [task[name].changes.items() for task in tasks if name in task]
        shared = [pair for pair in variant.changes.items() if all(pair in own for own in on_tasks)]
        shown = shared if variant.sweep else shared[:_MOST_CHANGES]
        more = ", …" if len(shown) < len(shared) else ""
        if shown:
            start = titles.get(variant.sweep, variant.sweep) or name
            labels[name] = f"{start} ({in_words(dict(shown))}{more})"
    return labels
