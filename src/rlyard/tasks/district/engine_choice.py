"""Choosing the engine that simulates a district: one of ours, or the real CityLearn."""

from __future__ import annotations

import logging
from typing import get_args

from rlyard.system.errors import UserError, suggestion
from rlyard.tasks.district.coverage import BATTERY, beyond_fast_engine
from rlyard.tasks.district.engine import Engine
from rlyard.tasks.district.fast_engine import FastEngine
from rlyard.tasks.district.real_engine import RealEngine
from rlyard.tasks.district.releases import check_real_engine_covers
from rlyard.tasks.district.rules import CHALLENGE_2022, CHALLENGE_2023, EngineName, Rules
from rlyard.tasks.district.schema import District
from rlyard.tasks.district.thermal.coverage import beyond_any_fast_engine
from rlyard.tasks.district.thermal.engine import ComfortEngine, TankEngine

log = logging.getLogger(__name__)


def open_engine(district: District, rules: Rules, name: str, copies: int) -> Engine:
    """Return the engine of that name, or the real one if no fast one covers the district."""
    if name not in get_args(EngineName):
        raise UserError(f"There is no engine {name}. {suggestion(name, get_args(EngineName))}")
    if rules is CHALLENGE_2022:
        for building, values in district.buildings.items():
            attributes = (values[BATTERY] or {}).get("attributes") or {}
            if attributes.get("depth_of_discharge") not in (None, 1):
                log.warning("%s: %s rules ignore depth_of_discharge.", building, rules.name)
    if name == "fast":
        check_real_engine_covers(district, rules)
        if not beyond_fast_engine(district):
            return FastEngine(district, rules, copies)
        if not (gaps := beyond_any_fast_engine(district, rules)):
            return (ComfortEngine if rules is CHALLENGE_2023 else TankEngine)(district, copies)
        log.warning(
            "The fast engine doesn't cover %s%s, so CityLearn %s runs %s.",
            ", ".join(gaps[:3]),
            " and more" if len(gaps) > 3 else "",
            rules.release,
            district.path,
        )
    return RealEngine(district, rules, copies)
