"""Settling when the prices of each price file become known to a controller."""

from __future__ import annotations

import json

from rlyard.readers.meters.day_ahead import says_day_ahead
from rlyard.readers.meters.side_series import SeriesRequest, chosen_channel
from rlyard.system.errors import UserError
from rlyard.tasks.site.config import SiteConfig
from rlyard.tasks.site.tariffs import DAY_AHEAD_TIME, PRICES


def with_publication(config: SiteConfig, notes: list[str]) -> SiteConfig:
    """Fill in `published` for each file that says it is day-ahead, and ask about any other."""
    filled, questions = {}, []
    for key, tariff in config.tariffs():
        if key not in PRICES or not tariff.file or tariff.published:
            continue
        wanted = SeriesRequest("tariff", f"site.{key}", tariff, key.removesuffix("_price"))
        if says_day_ahead(chosen_channel(wanted, config.meters)):
            filled[key] = tariff.model_copy(update={"published": DAY_AHEAD_TIME})
            notes.append(
                f"site.{key}: the file says that it is day-ahead, so a day's prices are known from "
                f"{DAY_AHEAD_TIME} on the day before. `published` sets another time."
            )
        else:
            given = tariff.model_dump(mode="json", exclude_defaults=True)
            keys = ", ".join(f"{k}: {json.dumps(v, ensure_ascii=False)}" for k, v in given.items())
            questions.append(
                f"site.{key}: {tariff.file} doesn't say that its prices are day-ahead ones. "
                f"Say when they become known, as {{{keys}, published: ...}}."
            )
    if questions:
        answers = (
            f'  published: "{DAY_AHEAD_TIME}"  if each day\'s prices are known from that time on '
            "the day before, as with a day-ahead or a fixed tariff.",
            "  published: never    if a price is not known in advance, as with a real-time tariff.",
            "A controller that is shown prices too early saves more than a real one could.",
        )
        raise UserError("\n".join([*questions, *answers]))
    return config.model_copy(update=filled)
