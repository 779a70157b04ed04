"""Acting on the CPU while learning on a GPU.

One step of a small network is a hundred tiny kernels and a wait, which a CPU does in less time.
"""

from __future__ import annotations

import copy
from typing import Any, TypeVar

_MOST_WEIGHTS = 2_000_000  # A larger network is taken to act faster on its GPU.
Holder = TypeVar("Holder")


def for_acting(holder: Holder) -> Holder:
    """Return a CPU copy of a small module on a GPU, or of a policy with such `networks`.

    Anything else is returned as it is.
    """
    weights = list(getattr(_networks(holder), "parameters", list)())
    if not (weights and weights[0].is_cuda) or sum(w.numel() for w in weights) > _MOST_WEIGHTS:
        return holder
    copied = copy.deepcopy(holder)
    _networks(copied).cpu()
    return copied


def refresh(copied: Any, original: Any) -> None:
    """Give a copy from `for_acting` its original's weights and scales, in one transfer."""
    import torch  # Here, since a rule needs no torch.

    if copied is not original:
        targets, sources = (list(_networks(m).state_dict().values()) for m in (copied, original))
        values = torch.cat([each.flatten() for each in sources]).cpu()
        for target, own in zip(targets, values.split([t.numel() for t in targets]), strict=True):
            target.copy_(own.view_as(target))


def _networks(holder: Any) -> Any:
    return getattr(holder, "networks", holder)
