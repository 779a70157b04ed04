"""The district under challenge-2023 rules: whole buildings, with comfort and power outages."""

from __future__ import annotations

from typing import Any

from rlyard.tasks.district import District
from rlyard.tasks.district.config import MAIN_OBSERVATIONS


class Heat(District):
    name, variant_of, precedence = "heat", "district", District.precedence + 1
    task = "rlyard.tasks.heat.task:HeatTask"
    scorer = "rlyard.tasks.heat.scoring:HeatScorer"
    report = "rlyard.tasks.heat.report.sections:HeatReport"
    oracle = None

    provides = frozenset({"simulator", "cooling", "team", "reward formula"})
    baselines = ("thermostat",)
    uses = ("tasks/district",)
    side_environments = ("citylearn-2023",)
    main_observations = (
        *MAIN_OBSERVATIONS,
        *("outdoor_dry_bulb_temperature", "direct_solar_irradiance", "diffuse_solar_irradiance"),
        *("dhw_storage_soc", "dhw_demand", "cooling_demand", "occupant_count", "power_outage"),
    )

    def claims(self, task: str, config: Any, has_logs: bool) -> bool:
        return task == self.variant_of and config.rules == "challenge-2023"


KIND = Heat()
