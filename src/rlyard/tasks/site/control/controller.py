"""One home's controller: a line of readings in, and the inverter's setting out."""

from __future__ import annotations

import contextlib
import json
import logging
import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

import numpy as np

from rlyard.system.durations import DAY
from rlyard.system.errors import UserError
from rlyard.tasks.interface import Policy
from rlyard.tasks.rollout import context_for_policy, legal_actions
from rlyard.tasks.site import description as columns
from rlyard.tasks.site.actions import settings_of
from rlyard.tasks.site.control.journal import Journal
from rlyard.tasks.site.control.price_checks import PriceCheck
from rlyard.tasks.site.control.price_feed import feed_of
from rlyard.tasks.site.control.readings import Moment, Prices, Readings, local_clock, moment_of
from rlyard.tasks.site.description import Site
from rlyard.tasks.site.inverter import SELF_CONSUMPTION, power_for
from rlyard.tasks.site.observations import Observer, Reading, context_of
from rlyard.tasks.site.prices import PriceOutlook
from rlyard.tasks.site.tariffs import PRICES

log = logging.getLogger(__name__)

_CHARGE_MARGIN = 0.05  # Of the capacity, for a battery that reports a little over or under.
_LEAST_POWER = -0.2  # kW. An inverter's own use may show as negative PV.
_REFUSED = "refused"  # In the state: each tariff's days that wait for proper prices.
Answer = dict[str, Any]


@contextlib.contextmanager
def _warning_if_unsaved() -> Iterator[None]:
    try:
        yield
    except OSError as error:  # A full disk must not stop the control.
        log.warning("The state could not be saved (%s).", error.strerror)


class Controller:
    """Answers each line of readings with the inverter's setting.

    If anything is wrong with a line, the answer is self-consumption, with the reason.
    """

    def __init__(self, site: Site, policy: Policy, journal: Journal, live: bool = False) -> None:
        """Control a `site` of one home, starting from the state in `journal`.

        With `live`, a reading is refused unless it is for the present step by this computer's
        clock.
        """
        self._site, self._policy, self._journal, self._live = site, policy, journal, live
        self._context = context_of(site)
        self._home, self._prices = self._context.equipment[0], PriceOutlook(site)
        self._feeds = {
            key: feed_of(key, known, PriceCheck.of(site, key), site.timezone)
            for key, known in self._prices.known.items()
            if known.tariff.file
        }
        self._observer = Observer(self._context)
        self._last: Moment | None = None  # The last step that was controlled,
        self._before_last: Moment | None = None  # and the one before it.
        self._last_charge: float | None = None
        self._own_use = 0.0  # kW of PV that the load took, which a grid meter doesn't see.
        self._setting = self._latest = self.fallback("No reading has come yet.")
        policy.reset(context_for_policy(self._context, 0))
        for entry in journal.entries:
            self._take(entry, is_new=False)
        self._drop_withdrawn_prices()

    def answer(self, line: bytes) -> Answer:
        try:
            values = json.loads(line)
        except (ValueError, RecursionError):
            values = None
        if not isinstance(values, dict):
            return self.fallback("The line is not a JSON object.")
        answer = self._take(values, is_new=True)
        self._drop_withdrawn_prices()
        return answer

    def fallback(self, reason: str) -> Answer:
        self._latest = {"mode": "fallback", "reason": reason} | self._bounds(SELF_CONSUMPTION)
        return self._latest

    def _take(self, values: dict[str, Any], is_new: bool) -> Answer:
        kept: dict[str, Any] = {}
        try:
            reasons = self._add_prices(values, is_new, kept)
            if values and values.keys() <= {*PRICES, _REFUSED}:
                if reasons:
                    return self.fallback(reasons[0])
                if _REFUSED in kept:  # The latest answer's reason no longer holds.
                    return self.fallback("No reading has come since the prices were corrected.")
                return self._latest
            readings = Readings.parse(values, "The reading")
            moment = moment_of(readings.time, self._site.timezone, self._site.step, self._last)
            if is_new:
                self._check_time(moment)
            reading = self._checked(readings, moment)
            if moment != self._last:  # A step is decided once, however often it is sent.
                self._before_last, self._last = self._last, moment
                self._last_charge = readings.charge_kwh
                kept |= readings.model_dump(mode="json")
                self._setting = self._decide(reading, moment)
            self._latest = self._setting
            return self._latest
        except UserError as error:
            return self.fallback(str(error).replace("\n", " "))
        finally:
            if kept and is_new:
                self._save(kept)

    def _save(self, entry: dict[str, Any]) -> None:
        with _warning_if_unsaved():
            self._journal.add(entry)

    def _add_prices(
        self, values: Mapping[str, Any], is_new: bool, kept: dict[str, Any]
    ) -> list[str]:
        """Take the line's prices, and put what is news in `kept`. Return why any were refused."""
        given = {key: values[key] for key in self._feeds if values.get(key)}
        parsed, reasons = Prices.parse(given, "The reading"), list[str]()
        for key, feed in self._feeds.items():
            before = feed.stored_refusals()
            if news := feed.take(getattr(parsed, key) or {}, are_stored=not is_new):
                kept[key] = {time.isoformat(): price for time, price in news.items()}
            if not is_new and key in values.get(_REFUSED, ()):
                feed.restore_refusals(values[_REFUSED][key])
            if feed.stored_refusals() != before:
                kept.setdefault(_REFUSED, {})[key] = feed.stored_refusals()
            days = {
                local_clock(time, self._site.timezone) // DAY for time in getattr(parsed, key) or ()
            }
            reasons += map(feed.reason, sorted(days & feed.refused.keys()))
        return reasons

    def _drop_withdrawn_prices(self) -> None:
        """Take prices out of the state that were stored before they were known to be bad."""
        for key, feed in self._feeds.items():
            if not feed.withdrawn:
                continue
            for entry in self._journal.entries:
                for text, price in list(entry.get(key, {}).items()):
                    if (datetime.fromisoformat(text), price) in feed.withdrawn:
                        del entry[key][text]
            feed.withdrawn.clear()
            self._journal.entries[-1].setdefault(_REFUSED, {})[key] = feed.stored_refusals()
            with _warning_if_unsaved():
                self._journal.rewrite()

    def _check_time(self, moment: Moment) -> None:
        last, before = self._last, self._before_last
        if self._live:
            now = time.time() + (0 if moment.is_anchored else time.localtime().tm_gmtoff)
            if not -60 <= now - moment.instant < self._site.step:
                way = "late" if now > moment.instant else "ahead of this computer's clock"
                raise UserError(f"The reading for {moment.text()} is {way}.")
        elif last and moment.instant < last.instant:
            # If the last time may have been the wrong one, the next reading is judged afresh.
            if last.instant - moment.instant > DAY or (before and before.instant < moment.instant):
                self._last = None
            raise UserError(f"The reading for {moment.text()} is late: {last.text()} is done.")

    def _checked(self, readings: Readings, moment: Moment) -> Reading:
        capacity, most = self._home[columns.CAPACITY], self._site.homes[0].most_power
        ranges = {
            "charge_kwh": (-_CHARGE_MARGIN * capacity, (1 + _CHARGE_MARGIN) * capacity),
            "load_kw": (_LEAST_POWER, most),
            "pv_kw": (_LEAST_POWER, most),
            "grid_kw": (-most - self._home[columns.POWER], most + self._home[columns.POWER]),
        }
        for key, (low, high) in ranges.items():
            if (value := getattr(readings, key)) is not None and not low <= value <= high:
                raise UserError(
                    f"{key} is {value:g}, but can only be from {low:.3g} to {high:.3g}."
                )
        if readings.grid_kw is None and self._site.peak_price:
            raise UserError("grid_kw is missing, and the peak charge needs it.")
        for feed in self._feeds.values():
            feed.require(moment.clock)
        load, pv = max(readings.load_kw, 0), max(readings.pv_kw, 0)
        charge, grid = min(max(readings.charge_kwh, 0), capacity), readings.grid_kw
        if grid is None:
            before = charge if self._last_charge is None else self._last_charge
            efficiency = self._home[columns.ONE_WAY_EFFICIENCY]
            battery = power_for(charge - before, efficiency, self._site.hours)
            grid = load + self._home[columns.STANDBY] - pv + battery
        if self._site.homes[0].at_the_grid:  # The policy has learned from their difference alone.
            self._own_use = min(load, pv)
            load, pv = load - self._own_use, pv - self._own_use
        return Reading(moment.clock, *np.array([[load], [pv], [grid], [charge]], dtype=float))

    def _decide(self, reading: Reading, moment: Moment) -> Answer:
        observations, rewards = self._observer.observe(reading, self._prices)
        try:
            actions = legal_actions(self._policy.act(observations, rewards), self._context)
        except Exception as error:  # The user's own controller may raise anything.
            return self.fallback(f"The policy failed: {error}")
        (setting,) = settings_of(actions, self._home[[columns.CAPACITY]])
        setting[-1] += self._own_use  # The policy limits only the PV's surplus.
        times = {"time": moment.text(), "until": moment.text(self._site.step)}
        return {"mode": "control"} | times | self._bounds(setting)

    def _bounds(self, setting: np.ndarray) -> Answer:
        """Return a setting as an answer's fields, within the site's limits. None is no limit."""
        home = self._home
        floor = min(max(setting[0], home[columns.RESERVE]), home[columns.CAPACITY])
        ceiling = min(max(setting[1], floor), home[columns.CAPACITY])
        limits = np.minimum(
            setting[2:], [home[columns.IMPORT_LIMIT], home[columns.EXPORT_LIMIT], np.inf]
        )
        names = ("import_limit_kw", "export_limit_kw", "pv_limit_kw")
        return {"floor_kwh": float(floor), "ceiling_kwh": float(ceiling)} | {
            name: None if np.isinf(limit) else limit
            for name, limit in zip(names, limits.tolist(), strict=True)
        }
