"""The score axis of a chart that compares methods, which gives its room to where they differ.

Scores far from the leading methods, such as those of random play, lie in a shaded band at the end
of the axis, whose scale is compressed. So they are still shown, and flatten nothing.
"""

from __future__ import annotations

import math
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import cycle
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from rlyard.evaluation.claims import covered_by, interval_of, references_of
from rlyard.system.charts import GREY
from rlyard.tasks.reporting import Interval, Row

Range = tuple[float, float]
INK = "#323f4b"
_BAND_COLOUR = "#eef1f4"
_ROOM_IN_BAND = 3  # A band reaches this many times as far as its furthest score.
# Methods count as flattened if the axis is this many times as long as their range. The second
# applies if they are three or more, and at least two thirds of all.
_FLATTENING, _FLATTENING_OF_MOST = 6, 3
_FAR = 1.5  # A score is far off if it lies this many times the leaders' range away from them.
_PADDING = 0.08
_ROUND_STEPS = (1, 2, 2.5, 5, 10)


class Span(NamedTuple):
    """A span is one method's score, and the range around it that should be legible."""

    score: float
    low: float
    high: float


class Level(NamedTuple):
    """A level is a line across a chart, at the baseline's score or at a reference score."""

    name: str
    score: float
    is_reference: bool = True


@dataclass(frozen=True)
class ScoreAxis:
    """This holds an axis's limits, and the part between them that has the ordinary scale.

    Beyond that part, the scale is logarithmic in the distance from it. The two join with one
    slope, so that a curve has no kink where it crosses.
    """

    limits: Range
    focus: Range
    band_share: float  # The length of a band, as a share of the length of the ordinary scale.

    @classmethod
    def around(
        cls,
        spans: Sequence[Span],
        marks: Iterable[float] = (),
        others: Iterable[float] = (),
        lower_is_better: bool = False,
        band_share: float = 0.3,
    ) -> ScoreAxis:
        """Return an axis for the methods' spans, which also shows all `marks` and `others`.

        A mark, such as a reference score, is kept on the ordinary scale if it is near.
        """
        marks = list(marks)
        shown = np.array([*(value for each in spans for value in each), *marks, *others], float)
        first, last = float(shown[np.isfinite(shown)].min()), float(shown[np.isfinite(shown)].max())
        low, high = _range_of_leaders(spans, lower_is_better) or (first, last)
        reach = _FAR * (high - low)
        near = [low, high, *(e for e in (*marks, first, last) if low - reach <= e <= high + reach)]
        low, high = min(near), max(near)
        padding = _PADDING * (high - low) if _differ(low, high) else _PADDING * (abs(high) or 1)
        low, high = low - padding, high + padding
        # What is too near to be worth a band joins the ordinary scale.
        shortest = 1.5 * band_share * (high - low)
        has_below, has_above = low - first > shortest, last - high > shortest
        focus = (
            low if has_below else min(low, first - padding),
            high if has_above else max(high, last + padding),
        )
        limits = (
            low - _ROOM_IN_BAND * (low - first) if has_below else focus[0],
            high + _ROOM_IN_BAND * (last - high) if has_above else focus[1],
        )
        return cls(limits, focus, band_share)

    @property
    def bands(self) -> list[Range]:
        """Return the compressed parts of the axis."""
        ends = ((self.limits[0], self.focus[0]), (self.focus[1], self.limits[1]))
        return [each for each in ends if each[0] < each[1]]

    def note(self, intervals: Iterable[Sequence[Any] | None] = ()) -> str:
        """Return what a reader must know of this axis, on a chart with these intervals."""
        is_cut = any(e and (e[0] < self.limits[0] or e[1] > self.limits[1]) for e in intervals)
        notes = ["A bar with no end runs off the chart."] if is_cut else []
        notes += ["The scale is compressed in the grey area."] if self.bands else []
        return " ".join(notes)

    def place_of(self, scores: np.ndarray | float) -> np.ndarray:
        """Return how far along the axis these scores lie, from 0 at its start to 1 at its end."""
        start, end = self._bent(np.array(self.limits), np.log1p)
        return (self._bent(np.asarray(scores, float), np.log1p) - start) / (end - start)

    def apply(self, axes: Axes, direction: Literal["x", "y"]) -> None:
        """Give one axis of a chart these limits, this scale and its ticks."""
        forward, back = (partial(self._bent, bend=each) for each in (np.log1p, np.expm1))
        set_scale = axes.set_xscale if direction == "x" else axes.set_yscale
        set_scale("function", functions=(forward, back))
        axes.set(**{f"{direction}lim": self.limits})
        ticks = self._ticks()
        getattr(axes, f"{direction}axis").set_ticks(ticks, [as_number(each) for each in ticks])
        shade = axes.axvspan if direction == "x" else axes.axhspan
        for band in self.bands:
            shade(*band, color=_BAND_COLOUR, linewidth=0, zorder=0)

    def _bent(self, points: np.ndarray, bend: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Apply a function to the distances of points that lie beyond the ordinary scale."""
        result = np.clip(points, *self.focus)
        for edge, side, unit in zip(self.focus, (-1, 1), self._units, strict=True):
            beyond = np.maximum(side * (points - edge), 0)
            with np.errstate(over="ignore"):
                result = result + side * (unit * bend(beyond / unit) if unit else beyond)
        return result

    @cached_property
    def _units(self) -> list[float]:
        """Return the unit of each side's logarithm that gives its band its length, or else 0."""
        units = []
        for edge, limit in zip(self.focus, self.limits, strict=True):
            distance = abs(limit - edge)
            unit = length = min(self.band_share * (self.focus[1] - self.focus[0]), distance / 2)
            for _ in range(30 if distance else 0):
                unit = length / math.log1p(distance / unit)
            units.append(unit)
        return units

    def _ticks(self) -> list[float]:
        """Return round scores on the ordinary scale, and those of a band that have room."""
        low, high = self.focus
        ticks = [each for each in _round_values(self.focus, 7) if low <= each <= high]
        for band in self.bands:
            start, end = band if band[0] == high else band[::-1]
            for distance in (end - start) / _ROOM_IN_BAND * 0.5 ** np.arange(24):  # Furthest first.
                tick = round(start + distance, -math.floor(math.log10(abs(distance) / 4)))
                gaps = np.abs(self.place_of(np.array([start, *ticks])) - self.place_of(tick))
                if gaps[0] > 0.05 and gaps[1:].min(initial=1) > 0.1:
                    ticks.append(float(tick))
        return sorted(ticks)


def spans_of(rows: Sequence[Row]) -> list[Span]:
    """Return each row's span, which holds its interval unless that is unusually wide."""
    return spans_around(
        [(row["score"], interval_of(row)) for row in rows], [len(row["scores"]) for row in rows]
    )


def spans_by_agent(rows: Sequence[Row]) -> list[Span]:
    """Return a span for each controller, at its test score, that holds those of all its splits."""
    agents: dict[str, dict[str, Span]] = {}
    for row, span in zip(rows, spans_of(rows), strict=True):
        agents.setdefault(row["agent"], {})[row["split"]] = span
    return [
        Span(own["test"].score, min(e.low for e in own.values()), max(e.high for e in own.values()))
        for own in agents.values()
    ]


def spans_around(
    estimates: Sequence[tuple[float, Sequence[Any] | None]], seeds: Sequence[int]
) -> list[Span]:
    """Return a span for each score and its interval, given how many seeds each one has.

    A very wide interval is left to run off the chart. Those of two seeds are all very wide.
    """
    if not estimates:
        return []
    scores = np.array([score for score, _ in estimates])
    ends = np.array([own[:2] if own else (score, score) for score, own in estimates], float)
    margins = np.abs(ends - scores[:, None]) / np.where(np.equal(seeds, 2), 3, 1)[:, None]
    if margins.any():
        margins = np.minimum(margins, 3 * np.median(margins[margins > 0]))
    return [
        Span(score, score - below, score + above)
        for score, (below, above) in zip(scores.tolist(), margins.tolist(), strict=True)
    ]


def reference_levels(rows: Sequence[Row], split: str) -> list[Level]:
    return [Level(*each) for each in references_of(rows, split).items()]


def draw_levels(
    axes: Axes, direction: Literal["x", "y"], levels: Sequence[Level]
) -> dict[str, Line2D]:
    """Draw the levels across a chart, and return each line by its label for a legend."""
    draw = axes.axvline if direction == "x" else axes.axhline
    styles = cycle([":", "-.", (0, (8, 2)), (0, (4, 1.5, 1, 1.5, 1, 1.5))])
    return {
        f"{each.name}: {as_number(each.score, 4)}": draw(
            each.score,
            color=INK if each.is_reference else GREY,
            linestyle=next(styles) if each.is_reference else "--",
            linewidth=1,
        )
        for each in levels
    }


def note_on_bars(intervals: Iterable[Interval | None]) -> str:
    """Return the sentence that says whose luck the bars for these intervals cover."""
    covers = sorted({covered_by(each) for each in intervals if each}, key=len, reverse=True)
    fewer = f" (over {covers[-1]} alone where there is one run)" if len(covers) > 1 else ""
    return f"Bars are 95% intervals over {covers[0]}{fewer}." if covers else ""


def write_notes(figure: Figure, *notes: str) -> None:
    """Write sentences under a figure, so that it explains itself when it is copied elsewhere."""
    if text := " ".join(filter(None, notes)):
        lines = textwrap.fill(text, int(16 * figure.get_figwidth()))
        figure.supxlabel(lines, x=0.01, ha="left", fontsize=8, color="#52606d")


def as_number(value: float, digits: int = 10) -> str:
    """Return a number with these significant digits, but never round away a whole part."""
    text = f"{value:z,.0f}" if 10**digits <= abs(value) < 1e12 else f"{value:z,.{digits}g}"
    return text.replace("-", "\N{MINUS SIGN}")


def wrapped(label: str, width: int = 36) -> str:
    """Return a label on at most three lines. One that needs more loses its middle."""
    lines = textwrap.wrap(label, width, break_on_hyphens=False)
    return "\n".join(lines if len(lines) <= 3 else [lines[0], f"{lines[1]}…", lines[-1]])


def _range_of_leaders(spans: Sequence[Span], lower_is_better: bool) -> Range | None:
    """Return the range of the methods, without any worse ones that would flatten the others.

    Those lie beyond a wide gap. For only two methods, or fewer than half of them, to have the
    ordinary scale, that gap must be most of the axis.
    """
    ranked = sorted(spans, key=lambda each: each.score, reverse=not lower_is_better)
    found, is_cut = None, False
    for count in range(len(ranked), 0, -1):
        low, high = min(e.low for e in ranked[:count]), max(e.high for e in ranked[:count])
        if not _differ(low, high):
            break
        if found is None:
            found = low, high
        elif count > 1:
            gap, length = max(low - ranked[count].score, ranked[count].score - high), np.ptp(found)
            ratio = _FLATTENING_OF_MOST if count >= max(3, 2 * len(ranked) / 3) else _FLATTENING
            are_enough = count >= max(3, len(ranked) / 2) or (gap > length / 2 and not is_cut)
            if are_enough and gap > _FAR * (high - low) and length > ratio * (high - low):
                found, is_cut = (low, high), True
    return found


def _differ(low: float, high: float) -> bool:
    """Return whether two scores differ by more than rounding."""
    return high - low > 1e-7 * max(abs(low), abs(high))


def _round_values(between: Range, most: int) -> list[float]:
    values = np.asarray(MaxNLocator(most, steps=_ROUND_STEPS).tick_values(*between))
    return np.where(np.abs(values) < 1e-9 * np.ptp(values), 0, values).tolist()
