"""Comparing methods across tasks, with the statistics of Agarwal et al. 2021 (arXiv 2108.13264).

Their percentile bootstrap is too narrow with a few seeds, so the intervals here are others. They
cover the training seeds, on these tasks and test episodes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtri

from rlyard.evaluation.intervals import RISK, margin_of_sum
from rlyard.evaluation.references import Scale, scale_of
from rlyard.system.seeding import stream
from rlyard.tasks.reporting import Row

FORMAT_VERSION, RESAMPLES = 2, 2000
_THRESHOLDS = 201
_LOWEST_THRESHOLD = -0.5  # A run far below the baseline would flatten the rest of a profile.
Scores = Sequence[np.ndarray]  # For each task: a method's scores, with the seeds on the last axis.


def interquartile_mean(runs: Scores) -> np.ndarray:
    """Return the mean of the middle half of all runs."""
    scores = np.sort(np.concatenate(runs, axis=-1), axis=-1)
    cut = scores.shape[-1] // 4
    return np.asarray(scores[..., cut : scores.shape[-1] - cut].mean(axis=-1))


def probability_of_improvement(first: Scores, second: Scores) -> float:
    """Return the probability that a run of `first` beats one of `second` on a random task.

    A tie counts as half a win.
    """
    signs = (np.sign(a[:, None] - b) for a, b in zip(first, second, strict=True))
    return float(np.mean([(1 + each.mean()) / 2 for each in signs]))


def performance_profile(runs: Scores, thresholds: np.ndarray) -> np.ndarray:
    """Return the share of runs that score above each threshold. Every task weighs the same."""
    return np.asarray(np.mean([(each[:, None] > thresholds).mean(axis=0) for each in runs], axis=0))


def estimate_mean(runs: Scores, rng: np.random.Generator) -> dict[str, Any]:
    """Return the interquartile mean with its interval, and with the paper's bootstrap interval.

    Seeds are drawn again within each task. The interval takes only the variance from those draws,
    corrects its bias, and has Welch's degrees of freedom by each task's part in it.
    """
    value, seeded = float(interquartile_mean(runs)), [i for i, e in enumerate(runs) if len(e) > 1]
    if not seeded:
        return {"value": value, "interval": None, "bootstrap_interval": None}
    draws = [rng.choice(each, (RESAMPLES, len(each))) for each in runs]
    values, counts = interquartile_mean(draws), np.array([len(runs[i]) for i in seeded])
    means = np.array([draws[i].mean(axis=1) - runs[i].mean() for i in seeded])  # (tasks, draws)
    tiny = np.finfo(float).tiny
    explained = (means * (values - values.mean())).mean(axis=1) ** 2 / (means.var(axis=1) + tiny)
    variances = values.var() * explained / (explained.sum() + tiny) * counts / (counts - 1)
    margin = margin_of_sum(variances, counts - 1)
    return {
        "value": value,
        "interval": [value - margin, value + margin],
        "bootstrap_interval": np.quantile(values, [RISK / 2, 1 - RISK / 2]).tolist(),
    }


def estimate_improvement(first: Scores, second: Scores) -> dict[str, Any]:
    """Return the probability of improvement, with Wilson's interval.

    Each task counts as the coin tosses that would vary as much as its share of wins does between
    equal methods. That is Mann and Whitney's variance, or the binomial one against a single run.
    """
    value = probability_of_improvement(first, second)
    counts = [(len(a), len(b)) for a, b in zip(first, second, strict=True)]
    if max(map(max, counts)) == 1:
        return {"value": value, "interval": None}
    tosses = [3 * m * n / (m + n + 1) if min(m, n) > 1 else m * n for m, n in counts]
    return {"value": value, "interval": _wilson(np.array(value), tosses).tolist()}


def estimate_profile(runs: Scores, thresholds: np.ndarray) -> dict[str, Any]:
    """Return the performance profile, with Wilson's interval at each threshold."""
    shares, counts = performance_profile(runs, thresholds), [len(each) for each in runs]
    band = _wilson(shares, counts).tolist() if max(counts) > 1 else None
    return {"shares": shares.tolist(), "band": band}


def _wilson(shares: np.ndarray, tosses: Sequence[float]) -> np.ndarray:
    """Return the low and high ends for the tasks' mean share, given each task's coin tosses."""
    weight = ndtri(1 - RISK / 2) ** 2 * sum(1 / each for each in tosses) / len(tosses) ** 2
    centre, margin = shares + weight / 2, np.sqrt(weight * shares * (1 - shares) + weight**2 / 4)
    return np.clip(np.array([centre - margin, centre + margin]) / (1 + weight), 0, 1)


def _scale_in_study(rows: Mapping[str, Row], baseline: str) -> Scale | None:
    """Return the scale from the baseline to the study's best, or None if nothing beat that."""
    zero = rows[baseline]
    best = (min if zero["lower_is_better"] else max)(rows.values(), key=lambda row: row["score"])
    if np.isclose(best["score"], zero["score"], rtol=1e-9, atol=0):
        return None
    return Scale(zero["score"], best["score"], baseline, best["agent"])


def _thresholds(methods: Sequence[Scores]) -> np.ndarray:
    scores = np.concatenate([[0, 1], *(each for runs in methods for each in runs)])
    low, high = max(scores.min(), _LOWEST_THRESHOLD), scores.max()
    return np.linspace(low - 0.02 * (high - low), high + 0.02 * (high - low), _THRESHOLDS)


def across_tasks(rows: Sequence[Row], baselines: Mapping[str, str]) -> dict[str, Any]:
    """Aggregate the test rows of the tasks in `baselines`, which names each task's baseline.

    A task's reference scores normalise it. Without them, a normalised score is 0 at the baseline
    and 1 at the task's best method in this study.
    """
    tests = [r for r in rows if r["split"] == "test" and r["legal"] and r["task"] in baselines]
    # Estimated and measured scores are never mixed.
    tests = [row for row in tests if not row["estimated"]] or tests
    normalised, references, left_out = {}, {}, {}
    for task, baseline in baselines.items():
        own = {row["agent"]: row for row in tests if row["task"] == task}
        if baseline not in own:
            left_out[task] = "it has no measured scores"
            continue
        given = scale_of(own[baseline])
        if not (scale := given or _scale_in_study(own, baseline)):
            left_out[task] = f"nothing beat {baseline}"
            continue
        references[task] = {"baseline": scale.zero_name, "zero": scale.zero, "one": scale.one}
        references[task] |= {"top": scale.one_name, "from_reference_scores": bool(given)}
        normalised[task] = {a: [*map(scale.normalised, row["scores"])] for a, row in own.items()}
    agents = dict.fromkeys(agent for own in normalised.values() for agent in own)
    runs = {
        agent: [np.array(own[agent]) for own in normalised.values()]
        for agent in agents
        if all(agent in own for own in normalised.values())
    }
    means = {a: estimate_mean(own, stream(0, "bootstrap", a)) for a, own in runs.items()}
    order = sorted(means, key=lambda agent: -means[agent]["value"])
    thresholds = _thresholds(list(runs.values()))
    return {
        "format_version": FORMAT_VERSION,
        "estimated": any(row["estimated"] for row in tests),
        "intervals_cover": ["seeds"],
        "references": references,
        "normalised_scores": normalised,
        "interquartile_mean": {agent: means[agent] for agent in order},
        "probability_of_improvement": {
            a: {b: estimate_improvement(runs[a], runs[b]) for b in order if b != a} for a in order
        },
        "thresholds": thresholds.tolist(),
        "performance_profiles": {a: estimate_profile(runs[a], thresholds) for a in order},
        "tasks_left_out": left_out,
        "methods_left_out": [agent for agent in agents if agent not in runs],
    }
