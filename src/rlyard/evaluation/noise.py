"""Whether one controller's lead over another is more than the validation data's noise.

Both play the same days or episodes, so the noise is that of their paired differences.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.fft import dct
from scipy.special import stdtrit

from rlyard.tasks.scorer import Sample

RISK = 0.01  # The chance that one of two equal controllers is found to beat the other.
RISK_OF_MODELS = 0.05  # The same for the errors of learned models, of which there are few.
FEWEST_DAYS, FEWEST_OTHER_PARTS = 14, 4
_ROUNDING = 1e-9


class Lead(NamedTuple):
    size: float  # In units of the score. It is positive if the first controller is better.
    noise: float  # The lead that chance could explain. It is infinite if there is a `doubt`.
    basis: str  # What was compared, such as "28 days".
    doubt: str = ""  # Why the data can't tell.

    @property
    def is_clear(self) -> bool:
        return self.size > self.noise


def lead_of(first: Sample, second: Sample, lower_is_better: bool, risk: float = RISK) -> Lead:
    """Return the first controller's lead, and the one-sided margin of its confidence interval."""
    gains = np.atleast_2d(first.parts - second.parts) * (-1 if lower_is_better else 1)
    by_part, by_model = gains.mean(axis=0), gains.mean(axis=1)
    count, is_series = len(by_part), first.unit == "days"
    size, basis = float(by_part.mean()) if count else 0.0, f"{count} {first.unit}"
    fewest = FEWEST_DAYS if is_series else FEWEST_OTHER_PARTS
    if count < fewest:
        doubt = f"there is too little validation data to tell: {basis}, where {fewest} are needed"
        return Lead(size, np.inf, basis, doubt)
    if doubt := first.doubt or second.doubt:
        return Lead(size, np.inf, basis, doubt)
    noise = (margin_of_series if is_series else margin_of_draws)(by_part, risk)
    if len(by_model) > 1:
        noise = max(noise, margin_of_draws(by_model, RISK_OF_MODELS))
        basis += f" in each of {len(by_model)} models"
    return Lead(size, max(noise, _ROUNDING * float(np.abs(first.parts).mean())), basis)


def margin_of_draws(values: np.ndarray, risk: float) -> float:
    """Return Student's margin for the mean of independent values."""
    count = len(values)
    return float(stdtrit(count - 1, 1 - risk) * values.std(ddof=1) / np.sqrt(count))


def margin_of_series(values: np.ndarray, risk: float) -> float:
    """Return the margin for the mean of values that may resemble their neighbours in time."""
    variance, swings = variance_of_series(values)
    return float(stdtrit(swings, 1 - risk) * np.sqrt(variance))


def variance_of_series(values: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the variance of the mean over time, the last axis, and its degrees of freedom.

    The variance comes from the series' slowest swings alone. This is the equal-weighted cosine
    estimator, with the number of swings that Lazarus, Lewis, Stock and Watson (2018) advise.
    """
    count = values.shape[-1]
    swings = int(0.4 * count ** (2 / 3))
    return np.mean(dct(values, norm="ortho")[..., 1 : swings + 1] ** 2, axis=-1) / count, swings
