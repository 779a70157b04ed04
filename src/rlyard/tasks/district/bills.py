"""What a district pays for electricity. The challenge's price term, in `score.py`, is no bill."""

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
    """The sum over rows of what each meter imports, at a rate of either sign. Exports are free."""
    return np.sum(rate * np.maximum(net, 0), axis=0)


def district_bill(price: np.ndarray, net: np.ndarray) -> float:
    """The bill with one meter for all buildings that share a tariff. Both are (rows, buildings)."""
    bills = (
        cost_of_imports(price[:, group[0]], net[:, group].sum(axis=1))
        for group in tariff_groups(price)
    )
    return float(sum(bills))
