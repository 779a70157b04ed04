"""Sharing a machine's GPUs among the training stages that run at once."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import pynvml

from rlyard.system.gpus import Card, visible_cards

LEAST_BYTES = 2e9  # What a stage is taken to need, CUDA's own context included.
START_UP_SECONDS = 60.0  # Until then, a stage may not have taken its memory yet.
_POLL_SECONDS = 0.5


class GpuPool:
    """This lends each caller the least used card among those with room. It is thread-safe.

    A card with no user always has room, so that every stage gets its turn. A card in exclusive
    compute mode has room for no more than that one, and a prohibited card is never lent.
    """

    def __init__(self) -> None:
        visible = visible_cards()
        allowed = [card for card in visible if not card.is_prohibited()]
        self._cards, self._lock = _without_unsupported(allowed), threading.Lock()
        self._starts: dict[str, list[float]] = {card.name: [] for card in self._cards}
        self._free_when_unused = {card.name: card.free_bytes() for card in self._cards}
        # CUDA's own order may differ from the driver's, in which we count.
        is_ours = len(visible) > 1 and "CUDA_VISIBLE_DEVICES" not in os.environ
        self._order = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"} if is_ours else {}
        # For a caller that takes no single GPU: the variables that hide the unusable GPUs.
        self.all_usable = {} if len(self._cards) == len(visible) else self._showing(self._cards)

    def __len__(self) -> int:
        return len(self._cards)

    @contextmanager
    def lend(self, is_stopping: Callable[[], bool] = lambda: False) -> Iterator[dict[str, str]]:
        """Take a card for the block. Yield the environment variables that hide the others."""

        def choose() -> list[Card] | None:
            # If other programs hold every card, waiting might never end, so CUDA gets to refuse.
            offered = [card for card in self._cards if not self._is_taken_by_others(card)]
            cards = [c for c in offered or self._cards if is_stopping() or self._has_room(c)]
            return [min(cards, key=lambda each: len(self._starts[each.name]))] if cards else None

        with self._holding(choose) as cards:
            yield self._showing(cards)

    @contextmanager
    def lend_all(self, is_stopping: Callable[[], bool] = lambda: False) -> Iterator[dict[str, str]]:
        """Let the block use every card. It waits for those in exclusive mode, and holds them."""
        exclusive = [card for card in self._cards if card.is_exclusive()]

        def choose() -> list[Card] | None:
            return exclusive if is_stopping() or all(map(self._has_room, exclusive)) else None

        with self._holding(choose):
            yield self.all_usable

    @contextmanager
    def _holding(self, choose: Callable[[], list[Card] | None]) -> Iterator[list[Card]]:
        """Wait until `choose` names cards, and count the block as a user of each."""
        while True:
            with self._lock:
                if (cards := choose()) is not None:
                    started = time.monotonic()
                    for card in cards:
                        self._starts[card.name].append(started)
                    break
            time.sleep(_POLL_SECONDS)
        try:
            yield cards
        finally:
            with self._lock:
                for card in cards:
                    self._starts[card.name].remove(started)

    def _is_taken_by_others(self, card: Card) -> bool:
        return card.is_exclusive() and not self._starts[card.name] and card.has_processes()

    def _showing(self, cards: list[Card]) -> dict[str, str]:
        return {"CUDA_VISIBLE_DEVICES": ",".join(card.name for card in cards)} | self._order

    def _has_room(self, card: Card) -> bool:
        """Return whether the card has as much free memory as its present users take on average."""
        starts, free = self._starts[card.name], card.free_bytes()
        if starts and card.is_exclusive():
            return False
        if not starts or free == float("inf"):
            self._free_when_unused[card.name] = free
            return True
        unused = self._free_when_unused[card.name]
        needed = max(LEAST_BYTES, (unused - free) / len(starts))
        if any(time.monotonic() - each < START_UP_SECONDS for each in starts):
            free = min(free, unused - needed * len(starts))
        return free >= needed


def _without_unsupported(cards: list[Card]) -> list[Card]:
    """Return the cards that torch has kernels for, or else all, which TensorFlow may use."""
    if len(cards) < 2:  # There is no choice to make, so spare the import of torch.
        return cards
    from rlyard.system.devices import missing_kernels

    def is_supported(card: Card) -> bool:
        with suppress(pynvml.NVMLError):
            return not missing_kernels("", pynvml.nvmlDeviceGetCudaComputeCapability(card.whole))
        return True

    return [*filter(is_supported, cards)] or cards
