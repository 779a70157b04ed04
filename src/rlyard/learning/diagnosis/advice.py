"""The changes of settings that a check suggests, and how its user must type them."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

Typed = tuple[str, Any]  # A key as the user types it, and its new value.


class Place(NamedTuple):
    """Where a learner's settings are typed."""

    block: str | None = None  # Its dotted key in params.yaml. None: keywords of `rlyard.train`.
    # A key outside the block that decides its environment steps, and that key's present value.
    budget: tuple[str, int] | None = None
    renamed: Mapping[str, str] = MappingProxyType({})  # The keywords that differ from their keys.
    swept: Collection[str] = ()  # The keys that a sweep sets, whatever the block says.

    def typed(self, key: str, value: Any) -> Typed | None:
        """Return a setting as the user types it, or None if typing it would have no effect."""
        if any(f"{key}.".startswith(f"{each}.") for each in self.swept):
            return None
        if self.block:
            return f"{self.block}.{key}", value
        keyword, *inner = self.renamed.get(key, key).split(".")
        for name in reversed(inner):
            value = {name: value}
        return keyword, value

    def text(self, key: str, value: Any) -> str:
        return f"-S {shlex.quote(f'{key}={value}')}" if self.block else f"{key}={value!r}"


@dataclass(frozen=True)
class Change:
    """Suggests a new value for a number, given its present one."""

    key: str
    new: Callable[[float], float]

    def at(self, place: Place, settings: Mapping[str, float]) -> Typed | None:
        if (now := settings.get(self.key)) is None:
            return None
        if (value := self.new(now)) == now:
            return None
        value = max(round(value), 1) if isinstance(now, int) else float(f"{value:.3g}")
        return None if value == now else place.typed(self.key, value if value % 1 else int(value))


@dataclass(frozen=True)
class Choose:
    """Suggests a value for a setting that is no number, unless a measure shows that it has it."""

    key: str
    value: str
    unless: str

    def at(self, place: Place, settings: Mapping[str, float]) -> Typed | None:
        return None if settings.get(self.unless) else place.typed(self.key, self.value)


class Longer:
    """Suggests training for twice as long, by the first of these settings that is above 0."""

    def __init__(self, *keys: str) -> None:
        self._keys = keys

    def at(self, place: Place, settings: Mapping[str, float]) -> Typed | None:
        if place.budget:
            return place.budget[0], 2 * place.budget[1]
        key = next((key for key in self._keys if settings.get(key, 0) > 0), None)
        return None if key is None else place.typed(key, 2 * settings[key])


Advice = Change | Choose | Longer


def times(key: str, factor: float, at_least: float = 0, at_most: float = float("inf")) -> Change:
    """Return the advice to multiply a setting by `factor`, within these limits.

    A factor above 1 never lowers the setting.
    """
    return Change(
        key, lambda now: max(min(max(factor * now, at_least), at_most), now * (factor > 1))
    )


def within(key: str, low: float, high: float) -> Change:
    """Return the advice to bring a setting into its usual range, if it is outside."""
    return Change(key, lambda now: min(max(now, low), high))


# A critic that looks a third as far ahead needs fewer updates to settle.
SHORTER_SIGHT = Change("discount", lambda now: max(1 - 3 * max(1 - now, 1 / 300), min(now, 0.9)))
