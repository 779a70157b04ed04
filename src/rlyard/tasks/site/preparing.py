"""Reading and checking a site's data, and storing it as a prepared task."""

from __future__ import annotations

import logging
import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from rlyard.readers.meters.series import TimeSeries
from rlyard.readers.tables import plain_name
from rlyard.system.durations import DAY, HOUR
from rlyard.system.errors import UserError
from rlyard.system.files import atomic_folder, write_json
from rlyard.tasks.contract import FORMAT_VERSION, Sizes
from rlyard.tasks.site.config import SiteConfig
from rlyard.tasks.site.description import Home, Site
from rlyard.tasks.site.period import Period
from rlyard.tasks.site.publication import with_publication
from rlyard.tasks.site.reading import SiteData, read_files, site_data
from rlyard.tasks.site.splitting import split_days
from rlyard.tasks.site.tariffs import PRICES, Tariff
from rlyard.tasks.site.task import PERIOD, SiteTask

log = logging.getLogger(__name__)

# A reading is faulty if it is this many times the training split's highest, and over this power.
_FAULTY_FACTOR, _LEAST_FAULTY_KW = 20, 100.0


def prepare(config: SiteConfig, folder: Path) -> Sizes:
    task = site_task(config)
    days = {split: own.tolist() for split, own in task.days.items()}
    with atomic_folder(folder, marker="task.json") as draft:
        task.period.write(draft / PERIOD)
        stored = {"format_version": FORMAT_VERSION} | task.conditions | {"days": days}
        write_json(draft / "task.json", stored)
    return {
        split: {"days": len(own), "steps": len(task.rows(split))} for split, own in days.items()
    }


def site_task(config: SiteConfig) -> SiteTask:
    if config.data:
        read, series = read_files(config)
    else:
        from rlyard.tasks.site.example import example_home

        config, read, series = example_home(config)
    config = with_publication(config, read.notes)
    data = site_data(config, read, series)
    for note in data.notes:
        log.warning("%s", note)
    period, days = data.period, split_days(data.period.days, config.split, bool(config.peak_price))
    period = period[period.day <= days["test"][-1]]
    if config.billing == "together":
        load, pv = (each.sum(axis=1, keepdims=True) for each in (period.load, period.pv))
        shared = np.minimum(load, pv) * any(data.at_the_grid)
        period = replace(period, load=load - shared, pv=pv - shared)
    train = period[period.rows_of(days["train"])]
    return SiteTask(_describe(config, data, train, series), period, days)


def _describe(
    config: SiteConfig, data: SiteData, train: Period, series: dict[str, TimeSeries]
) -> Site:
    """Return what a controller may know in advance. Its statistics are the training split's."""
    assert config.import_price is not None
    usual_carbon = None
    if config.carbon:
        hours = train.clock % DAY // HOUR
        sums, counts = (np.bincount(hours, each, 24) for each in (train.carbon, None))
        usual_carbon = tuple((sums / np.maximum(counts, 1)).tolist())
    step_cost = np.abs(train.import_price).mean() * train.load.mean() * data.step / HOUR
    files = {key: tariff for key, tariff in config.tariffs() if key in PRICES and tariff.file}
    return Site(
        homes=_homes(config, data, train),
        step=data.step,
        price_step=data.price_step,
        timezone=data.timezone,
        import_limit=config.import_limit,
        export_limit=config.export_limit,
        import_price=_without_path(config.import_price),
        export_price=_without_path(config.export_price or Tariff.model_validate(0)),
        peak_price=config.peak_price,
        carbon_price=config.carbon_price,
        usual_carbon=usual_carbon,
        usual_prices={
            key: round(float(np.abs(tariff.uncharged(getattr(train, key))).mean()), 9)
            for key, tariff in files.items()
        },
        price_intervals={
            key: math.gcd(math.lcm(data.step, series[key].step), HOUR) for key in files
        },
        step_cost=float(step_cost) or 1.0,
    )


def _without_path(tariff: Tariff) -> Tariff:
    """Return the tariff with its file's bare name.

    Policies are shared, and their hashes should not depend on where a file lay.
    """
    return tariff.model_copy(update={"file": Path(tariff.file).name}) if tariff.file else tariff


def _homes(config: SiteConfig, data: SiteData, train: Period) -> tuple[Home, ...]:
    assert config.battery is not None
    own = {plain_name(name): battery for name, battery in config.batteries.items()}
    names, at_the_grid = data.names, data.at_the_grid
    meters = len(names) if config.billing == "together" else 1
    if meters > 1:
        names, at_the_grid = ["together"], [any(at_the_grid)]
    highest = np.maximum(train.load, train.pv).max(axis=0)
    homes = tuple(
        Home(
            name=name,
            battery=own.get(plain_name(name), config.battery),
            meters=meters,
            at_the_grid=is_grid,
            most_power=max(_FAULTY_FACTOR * power, _LEAST_FAULTY_KW),
        )
        for name, is_grid, power in zip(names, at_the_grid, highest.tolist(), strict=True)
    )
    if not any(home.battery.is_present for home in homes):
        raise UserError("site.battery has no capacity or no power, so there is nothing to control.")
    return homes
