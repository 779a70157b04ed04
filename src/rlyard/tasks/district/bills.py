"""A district's electricity bill. This differs from the challenge's price term in `score.py`."""

from __future__ import annotations

import numpy as np

SMALLEST_AMOUNT = 0.005  # A smaller difference between two amounts rounds to nothing.


def tariff_groups(price: np.ndarray) -> list[list[int]]:
    """Return the groups of buildings that share a tariff, given prices (rows, buildings)."""
    groups: dict[bytes, list[int]] = {}
    for building, tariff in enumerate(price.T):
        groups.setdefault(tariff.tobytes(), []).append(building)
    return list(groups.values())


def cost_of_imports(rate: np.ndarray, net: np.ndarray) -> np.ndarray:
    """Return each meter's cost of imports over all rows.

    The rate may be negative. Exports earn and cost nothing.
    """
    return np.sum(rate * np.maximum(net, 0), axis=0)


def district_bill(price: np.ndarray, net: np.ndarray) -> float:
    """Return the bill, with one meter for all buildings that share a tariff.

    Both arguments are (rows, buildings).
    """
    bills = (
        cost_of_imports(price[:, group[0]], net[:, group].sum(axis=1))
        for group in tariff_groups(price)
    )
    return float(sum(bills))
