"""The published figures, and the check of a benchmark's results against them.

figures.json holds each figure with the commit and the processor that it was measured on, and
`make reference` makes the manual's tables from it. A benchmark fails if a result is worse than the
published one, by more than chance explains. With `--publish`, it replaces the published figures.
"""

from __future__ import annotations

import argparse
import fcntl
import json
import math
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

FILE = Path(__file__).with_name("figures.json")
_STANDARD_ERRORS, _USUAL_MARGIN = 3, 0.05
# How many times worse a time or a size may be. Virtual machines differ, even under one name.
_ON_THE_SAME_PROCESSOR, _ON_ANOTHER_PROCESSOR = 1.5, 3.0

Values = float | Sequence[float]  # One measurement, or one for each seed.


class Reference(NamedTuple):
    """A figure from outside to compare with: another's result, a known optimum, or a goal."""

    name: str
    value: float


def new_parser(description: str | None) -> argparse.ArgumentParser:
    """Return a benchmark's parser, which has the option `--publish`."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--publish", action="store_true", help="write the results to figures.json")
    return parser


@contextmanager
def checking(script: str, publish: bool, gpu: str = "") -> Iterator[Figures]:
    """Collect the figures of the benchmark in `script`, and exit with an error if it has failed.

    `gpu` names any GPU that they depend on.
    """
    if publish and (edited := _edited_code()):
        sys.exit(f"Published figures name their commit, so commit these first:\n{edited}")
    figures = Figures(Path(script).stem, gpu)
    yield figures
    for name in figures.with_fewer_seeds if publish else ():
        figures.faults.append(f"{name} has fewer seeds than the published figure.")
    if publish and not figures.faults:
        figures.publish()
        print(*figures.regressions, "Published. Type `make reference` for the tables.", sep="\n")
    elif failures := figures.faults + figures.regressions:
        sys.exit("\n".join(failures))


class Figures:
    """This prints one benchmark's results, and holds each against the published figure."""

    def __init__(self, benchmark: str, gpu: str = "") -> None:
        self._benchmark = benchmark
        self._published = json.loads(FILE.read_text()).get(benchmark, {})
        hardware = f"{processor()}, and {gpu}" if gpu else processor()
        self._origin = {"commit": _git("rev-parse", "--short=7", "HEAD"), "processor": hardware}
        self._measured: dict[str, dict[str, Any]] = {}
        self.faults: list[str] = []  # Results with a fault are never published.
        self.regressions: list[str] = []
        self.with_fewer_seeds: list[str] = []  # These may be checked, but not published.

    def score(
        self,
        name: str,
        values: Values,
        reference: Reference | None = None,
        margin: float | None = None,
        lower_is_better: bool = False,
    ) -> None:
        """Check a score. It may be `margin` worse in any case, which is by default 5% of it."""
        found, published = self._add(name, values, reference), self._published_values(name)
        if published:
            allowed = allowance(published, len(found), margin)
            limit = fmean(published) + (allowed if lower_is_better else -allowed)
            self._hold_to(limit, name, fmean(found), lower_is_better)

    def cost(
        self, name: str, values: Values, reference: Reference | None = None, least: float = 0
    ) -> None:
        """Check a time or an amount of memory. One below `least` is mostly noise, and passes."""
        found, published = self._add(name, values, reference), self._published_values(name)
        if published:
            limit = max(fmean(published) * self._slack(name), least)
            self._hold_to(limit, name, fmean(found), True)

    def speed(self, name: str, values: Values, reference: Reference | None = None) -> None:
        """Check a rate, which depends on the machine."""
        found, published = self._add(name, values, reference), self._published_values(name)
        if published:
            self._hold_to(fmean(published) / self._slack(name), name, fmean(found), False)

    def growth(self, name: str, sizes: Mapping[str, tuple[float, float]], most: float) -> None:
        """Check the CPU seconds and megabytes of some work at sizes that grow tenfold.

        The last step may raise each by `most` times.
        """
        for size, (seconds, megabytes) in sizes.items():
            self.cost(f"{name}/{size}/seconds", seconds, least=2)
            self.cost(f"{name}/{size}/mb", megabytes, least=50)
        *_, before, after = sizes.values()
        is_linear = all(large <= most * small for small, large in zip(before, after, strict=True))
        self.require(is_linear, f"Ten times the work made {name} cost over {most} times as much.")

    def note(self, name: str, values: Values) -> None:
        """Keep a figure that is no better for being higher or lower, such as a peer's score."""
        self._add(name, values, None)

    def require(self, holds: bool, fault: str) -> None:
        """Fail with this sentence, unless something `holds` whatever has been published."""
        if not holds:
            self.faults.append(fault)

    def publish(self) -> None:
        with FILE.open("r+") as file:
            fcntl.flock(file, fcntl.LOCK_EX)  # Two benchmarks may end together.
            everything = json.load(file)
            everything.setdefault(self._benchmark, {}).update(self._measured)
            text = as_text(everything)
            file.seek(0)
            file.write(text)
            file.truncate()

    def _add(self, name: str, values: Values, reference: Reference | None) -> list[float]:
        each = values if isinstance(values, Sequence) else [values]
        found = [float(f"{value:.9g}") for value in each]
        self.require(all(map(math.isfinite, found)), f"{name} is not a finite number.")
        self._measured[name] = {"values": found} | self._origin
        line, published = f"{name}: {_shown(fmean(found))}", self._published_values(name)
        if len(found) < len(published):
            self.with_fewer_seeds.append(name)
        if len(found) > 1:
            line += f" ({', '.join(map(_shown, found))})"
        line += f"; published {_shown(fmean(published))}" if published else "; not published"
        if reference:
            gap = fmean(found) - reference.value
            side = "above" if gap >= 0 else "below"
            line += f"; {_shown(abs(gap))} {side} {reference.name} ({_shown(reference.value)})"
        print(line, flush=True)
        return found

    def _published_values(self, name: str) -> list[float]:
        return list(self._published.get(name, {}).get("values", []))

    def _slack(self, name: str) -> float:
        is_same = self._published[name]["processor"] == self._origin["processor"]
        return _ON_THE_SAME_PROCESSOR if is_same else _ON_ANOTHER_PROCESSOR

    def _hold_to(self, limit: float, name: str, found: float, lower_is_better: bool) -> None:
        if found > limit if lower_is_better else found < limit:
            self.regressions.append(
                f"{name} is {_shown(found)}, which is worse than the published "
                f"{_shown(fmean(self._published_values(name)))}. The limit is {_shown(limit)}."
            )


def allowance(published: Sequence[float], seeds: int, margin: float | None) -> float:
    """Return how much worse than the published mean the mean of this many new seeds may be.

    That is three standard errors of the difference, from the published seeds' spread. It is at most
    half of the published figure, so that even a widely scattered result can fail.
    """
    size = abs(fmean(published))
    spread = stdev(published) if len(published) > 1 else 0.0
    by_chance = _STANDARD_ERRORS * spread * math.sqrt(1 / len(published) + 1 / seeds)
    return max(min(by_chance, size / 2), _USUAL_MARGIN * size if margin is None else margin)


def as_text(everything: dict[str, dict[str, Any]]) -> str:
    """Return the file's JSON with a line for each figure, so that a change is easy to review."""
    blocks = []
    for benchmark, own in sorted(everything.items()):
        lines = (f"    {json.dumps(name)}: {json.dumps(own[name])}" for name in sorted(own))
        blocks.append(f'  "{benchmark}": {{\n' + ",\n".join(lines) + "\n  }")
    return "{\n" + ",\n".join(blocks) + "\n}\n"


def processor() -> str:
    """Return the processor's name. A virtual machine's is vague, so its generation is added."""
    fields = dict(re.findall(r"^(.+?)\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    if "model name" not in fields:
        return "an unnamed processor"
    return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"


def _edited_code() -> str:
    results = (":/!*.png", ":/!dvc.lock", f":!{FILE.name}")
    return _git("status", "--porcelain", "--", ":/", ":/!*.md", *results)


def _git(*arguments: str) -> str:
    command = ["git", "-C", str(FILE.parent), *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def _shown(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
