"""The manual's tables of measured figures, which are made from benchmarks/figures.json.

A page marks a table's place with `<!-- figures: NAME -->` and `<!-- end -->`. What lies between
them is the block NAME of the page's template in tables/.
"""

import json
import re
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from scipy import stats

ROOT = Path(__file__).parents[2]
TEMPLATES = {
    "README.md": "readme.jinja",
    "docs/results.md": "results.jinja",
    "docs/guides/gpu.md": "gpu.jinja",
    "benchmarks/README.md": "benchmarks.jinja",
}
_PLACE = re.compile(r"(<!-- figures: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def shown(number: float, form: str = ",.0f") -> str:
    return format(number, form).replace("-", "\N{MINUS SIGN}")


class Published:
    """This looks up a figure by its path, `BENCHMARK/NAME`, and formats it for a table."""

    def __init__(self, file: Path) -> None:
        self._figures = {
            f"{benchmark}/{name}": figure
            for benchmark, own in json.loads(file.read_text()).items()
            for name, figure in own.items()
        }

    def has(self, path: str) -> bool:
        return path in self._figures

    def values(self, path: str) -> list[float]:
        return list(self._figures[path]["values"])

    def value(self, path: str) -> float:
        return fmean(self.values(path))

    def mean(self, path: str, form: str = ",.0f") -> str:
        return shown(self.value(path), form)

    def seeds(self, path: str, form: str = ",.0f") -> str:
        """Return the mean, followed by each seed's figure if there are several."""
        each = [shown(value, form) for value in self.values(path)]
        return self.mean(path, form) + (f" ({'; '.join(each)})" if len(each) > 1 else "")

    def interval(self, path: str, form: str = ",.0f") -> str:
        """Return the mean, with Student's 95% interval if there are several seeds."""
        if len(values := self.values(path)) == 1:
            return self.mean(path, form)
        half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
        return f"{self.mean(path, form)} ± {shown(half, form)}"

    def origins(self) -> dict[tuple[str, str], list[str]]:
        """Return the benchmarks that have figures from each commit and processor."""
        found: dict[tuple[str, str], set[str]] = defaultdict(set)
        for path, figure in self._figures.items():
            found[figure["commit"], figure["processor"]].add(path.split("/")[0])
        return {origin: sorted(own) for origin, own in sorted(found.items())}


def with_tables(page: str) -> str:
    """Return the text of one of the `TEMPLATES`' pages, with its tables made afresh."""
    loader = FileSystemLoader(Path(__file__).with_name("tables"))
    environment = Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True)
    published = Published(ROOT / "benchmarks/figures.json")
    names = ("has", "values", "value", "mean", "seeds", "interval", "origins")
    environment.globals |= {name: getattr(published, name) for name in names} | {"shown": shown}
    template = environment.get_template(TEMPLATES[page])

    def filled(place: re.Match[str]) -> str:
        table = "".join(template.blocks[place[2]](template.new_context()))
        return f"{place[1]}\n{table.strip()}\n\n{place[3]}"

    return _PLACE.sub(filled, (ROOT / page).read_text(encoding="utf-8"))
