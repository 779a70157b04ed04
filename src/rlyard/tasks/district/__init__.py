"""A CityLearn district, or the user's own buildings under its rules."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rlyard.system.errors import UserError
from rlyard.tasks.contract import SPLITS, Sizes, TaskKind
from rlyard.tasks.district.config import MAIN_OBSERVATIONS, DistrictConfig, set_name, split_of
from rlyard.tasks.interface import BatchEnv, Quantity

CITYLEARN_SCORE = "citylearn_score"  # The key of the score that the real CityLearn gave.


class District(TaskKind):
    name = "district"
    Config = DistrictConfig
    task = "rlyard.tasks.district.task:DistrictTask"
    scorer = "rlyard.tasks.district.scoring:DistrictScorer"
    report = "rlyard.tasks.district.report.sections:DistrictReport"
    oracle: str | None = "rlyard.tasks.district.oracle:solve"
    lower_bound = "rlyard.tasks.district.lower_bound:lower_bound"

    provides = frozenset({"simulator", "batteries", "charge actions", "team", "reward formula"})
    baselines: tuple[str, ...] = ("no_control", "greedy_rule")
    uses: tuple[str, ...] = ("readers/meters",)
    slow_imports = ("pandas", "pyarrow.csv", "rlyard.tasks.district.task")
    side_environments: tuple[str, ...] = ("citylearn", "citylearn-2022", "citylearn-lstm")
    main_observations: tuple[str, ...] = MAIN_OBSERVATIONS
    stored_measures = ("price", "emission", "grid", CITYLEARN_SCORE)

    def check(self, task: str, config: DistrictConfig) -> None:
        from rlyard.tasks.district.sources import meter_files

        if config.rules == "challenge-2023" and not self.variant_of:
            raise UserError("district.rules: set challenge-2023 there, and not in per_task.")
        for key, sources in config.sources.items():
            try:
                meter_files(sources)
            except UserError as error:
                raise UserError(f"district.{split_of(key)}: {error}") from None
        for key, file in config.meters.files():
            if not Path(file).is_file():
                raise UserError(f"district.meters.{key}: {file}: no such file.")

    def input_files(self, task: str, config: DistrictConfig) -> Iterator[tuple[str, Path]]:
        from rlyard.tasks.district.schema import schema_files
        from rlyard.tasks.district.sources import DATA_SETS, meter_files

        for key, sources in config.sources.items():
            if sources[0] not in DATA_SETS:
                files = meter_files(sources) or schema_files(sources[0])
                yield from ((split_of(key), file) for file in files)
                yield from ((f"meters.{key}", Path(file)) for key, file in config.meters.files())

    def prepare(self, task: str, config: DistrictConfig, folder: Path) -> Sizes:
        from rlyard.tasks.district.preparing import prepare

        return prepare(config, folder, pkgutil.resolve_name(self.task))

    def fit_to_logs(self, logs: Any, settings: Any, folder: Path) -> None:
        from rlyard.tasks.district.leaks import check_logs

        task = pkgutil.resolve_name(self.task).load(folder)
        sets = ((split, *each) for split in SPLITS for each in enumerate(task.sets(split), 1))
        check_logs(logs, {set_name(split, number): district for split, number, district in sets})

    def quantity(self, name: str, conditions: Mapping[str, Any]) -> Quantity:
        from rlyard.tasks.district.units import quantity_of

        return quantity_of(name)

    def open_environment(self, name: str) -> BatchEnv | None:
        from rlyard.tasks.district.env import DistrictEnv
        from rlyard.tasks.district.sources import DATA_SETS

        if name == self.name:
            return DistrictEnv(DistrictConfig.model_fields["train"].default)
        is_schema = name.endswith(".json") or Path(name, "schema.json").exists()
        return DistrictEnv(name, rules=None) if name in DATA_SETS or is_schema else None


KIND = District()
