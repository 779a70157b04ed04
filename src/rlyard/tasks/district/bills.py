"""A district's electricity bill. This differs from the challenge's price term in `score.py`."""

from __future__ import annotations

import numpy as np

SMALLEST_AMOUNT = 0.005  # A smaller difference between two amounts rounds to nothing.


def tariff_groups(price: np.ndarray) -> list[list[int]]:
    """The buildings that share each tariff, for prices (rows, buildings)."""
    groups: dict[bytes, list[int]] = {}
    for building, tariff in enumerate(price.T):
        groups.setdefault(tariff.tobytes(), []).append(building)
    return list(groups.values())


def cost_of_imports(rate: np.ndarray, net: np.ndarray) -> np.ndarray:
    """Each meter's cost of imports over all rows, at a rate of either sign. Exports are free."""
    return np.sum(rate * np.maximum(net, 0), axis=0)


def district_bill(price: np.ndarray, net: np.ndarray) -> float:
    """The bill with one meter for all buildings that share a tariff. Both are (rows, buildings)."""
    bills = (
        cost_of_imports(price[:, group[0]], net[:, group].sum(axis=1))
        for group in tariff_groups(price)
    )
    return float(sum(bills))
