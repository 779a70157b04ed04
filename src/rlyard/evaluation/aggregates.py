"""Comparing methods across tasks, as in Agarwal et al. 2021 (arXiv 2108.13264)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rlyard.system.seeding import stream
from rlyard.tasks.reporting import Row

FORMAT_VERSION, RESAMPLES = 1, 2000
Runs = Sequence[np.ndarray]  # For each task: a method's scores, with the seeds on the last axis.


def interquartile_mean(runs: Runs) -> np.ndarray:
    """Return the mean of the middle half of all runs."""
    scores = np.sort(np.concatenate(runs, axis=-1), axis=-1)
    cut = scores.shape[-1] // 4
    return np.asarray(scores[..., cut : scores.shape[-1] - cut].mean(axis=-1))


def probability_of_improvement(first: Runs, second: Runs) -> np.ndarray:
    """Return the probability that a run of `first` beats one of `second` on a random task.

    A tie counts as half a win.
    """
    signs = (np.sign(a[..., None] - b[..., None, :]) for a, b in zip(first, second, strict=True))
    return np.asarray(np.mean([(1 + each.mean(axis=(-2, -1))) / 2 for each in signs], axis=0))


def resampled(runs: Runs, rng: np.random.Generator) -> Runs:
    """Return stratified bootstrap samples, in which seeds are drawn again within each task."""
    return [rng.choice(each, (RESAMPLES, len(each))) for each in runs]


def across_tasks(rows: Sequence[Row], baselines: Mapping[str, str]) -> dict[str, Any]:
    """Aggregate the test rows of the tasks in `baselines`, which names each task's baseline.

    A normalised score is 0 at that baseline and 1 at the task's best method in this study.
    """
    tests = [r for r in rows if r["split"] == "test" and r["legal"] and r["task"] in baselines]
    # Estimated and measured scores are never mixed.
    tests = [row for row in tests if not row["estimated"]] or tests
    normalised, references, left_out = {}, {}, {}
    for task in baselines:
        own = {row["agent"]: row for row in tests if row["task"] == task}
        if baselines[task] not in own:
            left_out[task] = "it has no measured scores"
            continue
        zero, scores = own[baselines[task]], [row["score"] for row in own.values()]
        best = min(scores) if zero["lower_is_better"] else max(scores)
        if np.isclose(best, zero["score"], rtol=1e-9, atol=0):
            left_out[task] = f"nothing beat {baselines[task]}"
            continue
        references[task] = {"baseline": baselines[task], "zero": zero["score"], "one": best}
        normalised[task] = {
            agent: [(score - zero["score"]) / (best - zero["score"]) + 0 for score in row["scores"]]
            for agent, row in own.items()
        }
    agents = dict.fromkeys(agent for own in normalised.values() for agent in own)
    runs = {
        agent: [np.array(own[agent]) for own in normalised.values()]
        for agent in agents
        if all(agent in own for own in normalised.values())
    }
    draws = {agent: resampled(own, stream(0, "bootstrap", agent)) for agent, own in runs.items()}

    def estimate(statistic: Any, *names: str) -> dict[str, Any]:
        has_seeds = any(len(each) > 1 for name in names for each in runs[name])
        values = statistic(*(draws[name] for name in names))
        interval = np.quantile(values, [0.025, 0.975]).tolist() if has_seeds else None
        return {"value": float(statistic(*(runs[name] for name in names))), "interval": interval}

    means = {agent: estimate(interquartile_mean, agent) for agent in runs}
    order = sorted(means, key=lambda agent: -means[agent]["value"])
    return {
        "format_version": FORMAT_VERSION,
        "estimated": any(row["estimated"] for row in tests),
        "references": references,
        "normalised_scores": normalised,
        "interquartile_mean": {agent: means[agent] for agent in order},
        "probability_of_improvement": {
            a: {b: estimate(probability_of_improvement, a, b) for b in order if b != a}
            for a in order
        },
        "tasks_left_out": left_out,
        "methods_left_out": [agent for agent in agents if agent not in runs],
    }
