"""Real homes with a battery each, at their meters' own step and with their true bill."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rlyard.system.errors import UserError
from rlyard.tasks.contract import Sizes, TaskKind
from rlyard.tasks.interface import Quantity
from rlyard.tasks.site.config import SiteConfig


class SiteKind(TaskKind):
    name, Config = "site", SiteConfig
    task = "rlyard.tasks.site.task:SiteTask"
    scorer = "rlyard.tasks.site.scoring:SiteScorer"
    report = "rlyard.tasks.site.report.sections:SiteReport"
    oracle = "rlyard.tasks.site.oracle:solve"

    provides = frozenset({"simulator", "batteries", "inverters"})
    baselines = ("no_battery", "self_consumption")
    uses = ("readers/meters", "tasks/district")
    main_observations = (
        *("hour", "load", "pv", "charge", "import_price", "export_price"),
        *(f"import_price_in_{60 * hours}_min" for hours in (1, 2, 4, 8, 12)),
    )
    scoring_keys = ("sizing", "currency")

    def claims(self, task: str, config: SiteConfig, has_logs: bool) -> bool:
        """Return whether the task is this one.

        Logs named `site` are a task of their own, unless `site.data` is set too.
        """
        return task == self.name and bool(config.data or not has_logs)

    def recognises(self, stored: Mapping[str, Any]) -> bool:
        return "site" in stored

    def check(self, task: str, config: SiteConfig) -> None:
        from rlyard.readers.meters.files import tables_at

        for source in config.data or ():
            if source.lower().endswith(".json") or Path(source, "schema.json").exists():
                raise UserError(f"site.data: {source} is a CityLearn schema. Use district.data.")
            if not tables_at(source):
                raise UserError(
                    f"site.data: {source} is not a file, and holds no CSV, xlsx or XML file."
                )
        for key, tariff in config.tariffs():
            if tariff.file and not Path(tariff.file).is_file():
                raise UserError(f"site.{key}: {tariff.file}: no such file.")

    def input_files(self, task: str, config: SiteConfig) -> Iterator[tuple[str, Path]]:
        from rlyard.readers.meters.files import tables_at

        yield from (("data", file) for source in config.data or () for file in tables_at(source))
        yield from ((key, Path(each.file)) for key, each in config.tariffs() if each.file)

    def prepare(self, task: str, config: SiteConfig, folder: Path) -> Sizes:
        from rlyard.tasks.site.preparing import prepare

        return prepare(config, folder)

    def fit_to_logs(self, logs: Any, settings: Any, folder: Path) -> None:
        from rlyard.tasks.site.leaks import check_logs
        from rlyard.tasks.site.task import SiteTask

        check_logs(logs, SiteTask.load(folder))

    def quantity(self, name: str, conditions: Mapping[str, Any]) -> Quantity:
        from rlyard.tasks.site.description import Site
        from rlyard.tasks.site.observations import quantity_of

        return (
            quantity_of(Site.of_conditions(conditions), name)
            if "site" in conditions
            else Quantity()
        )


KIND = SiteKind()
