"""The cards that NVIDIA's driver offers this process. A MIG slice counts as a card."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import pynvml


class Card(NamedTuple):
    name: str  # As CUDA_VISIBLE_DEVICES takes it: an index in the driver's order, or a UUID.
    handle: Any
    whole: Any  # The handle of the GPU that a slice is part of, or else the card's own.

    def free_bytes(self) -> float:
        """Return the free memory, or infinity if the driver doesn't say, as with shared memory."""
        with contextlib.suppress(pynvml.NVMLError):
            return float(pynvml.nvmlDeviceGetMemoryInfo(self.handle).free)
        return float("inf")

    def is_exclusive(self) -> bool:
        """Return whether the card's compute mode admits only one process at a time."""
        return self._compute_mode() == pynvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS

    def is_prohibited(self) -> bool:
        """Return whether the card's compute mode admits no process at all."""
        return self._compute_mode() == pynvml.NVML_COMPUTEMODE_PROHIBITED

    def has_processes(self) -> bool:
        """Return whether the driver knows of any process that computes on the card."""
        with contextlib.suppress(pynvml.NVMLError):
            return bool(pynvml.nvmlDeviceGetComputeRunningProcesses(self.handle))
        return False

    def _compute_mode(self) -> int | None:
        with contextlib.suppress(pynvml.NVMLError):
            return pynvml.nvmlDeviceGetComputeMode(self.handle)
        return None


def visible_cards() -> list[Card]:
    """Return the cards that CUDA_VISIBLE_DEVICES names, in its order, or else all cards.

    If the driver can't be reached, only the named cards are returned, and reading them fails.
    """
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = list(filter(None, (chosen or "").replace(" ", "").split(",")))
    try:
        pynvml.nvmlInit()
        gpus = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        wholes = [Card(str(index), gpu, gpu) for index, gpu in enumerate(gpus)]
        wholes = wholes if chosen is None else _named(names, wholes)
        return [card for whole in wholes for card in list(_slices(whole)) or [whole]]
    except pynvml.NVMLError:
        return [Card(name, None, None) for name in names]


def prohibited_uuids() -> set[str]:
    """Return the UUIDs, without `GPU-`, of the visible cards that admit no process."""
    cards = filter(Card.is_prohibited, visible_cards())
    return {pynvml.nvmlDeviceGetUUID(card.handle).removeprefix("GPU-") for card in cards}


def _named(names: list[str], wholes: list[Card]) -> list[Card]:
    cards = []
    for name in names:
        if name.startswith(("GPU-", "MIG-")):  # The start of a UUID will do.
            known = [card for whole in wholes for card in (whole, *_slices(whole))]
            found = [c for c in known if pynvml.nvmlDeviceGetUUID(c.handle).startswith(name)]
        else:
            found = [card for card in wholes if card.name == name]
        if not found:  # CUDA ignores the rest of the list too.
            break
        cards.append(found[0]._replace(name=name))
    return cards


def _slices(card: Card) -> Iterator[Card]:
    count = 0
    with contextlib.suppress(pynvml.NVMLError):  # Most GPUs have no MIG.
        if card.handle is card.whole and pynvml.nvmlDeviceGetMigMode(card.handle)[0]:
            count = pynvml.nvmlDeviceGetMaxMigDeviceCount(card.handle)
    for index in range(count):
        with contextlib.suppress(pynvml.NVMLError):  # Not every place holds a slice.
            handle = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(card.handle, index)
            yield Card(pynvml.nvmlDeviceGetUUID(handle), handle, card.handle)
