"""A data set's size and the spread of its returns, for `rlyard data info`."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from rlyard.data.episodes import Dataset
from rlyard.data.logs.action_spaces import describe_actions

_QUANTILES = {"min": 0, "p25": 0.25, "median": 0.5, "p75": 0.75, "max": 1}
_BINS, _BAR = 10, 40


def summarise(data: Dataset) -> dict[str, Any]:
    returns = np.array([each.rewards.sum(dtype=np.float64) for each in data.episodes])
    sources = defaultdict(list)
    for each, total in zip(data.episodes, returns, strict=True):
        sources[each.source].append(total)
    bins = _BINS if np.ptp(returns) > 1e-9 * np.abs(returns).max() else 1
    counts, edges = np.histogram(returns, np.linspace(returns.min(), returns.max(), bins + 1))
    return {
        "episodes": len(returns),
        "steps": data.steps,
        "mean_return": float(returns.mean()),
        "std_return": float(returns.std()),
        **{f"{name}_return": float(np.quantile(returns, q)) for name, q in _QUANTILES.items()},
        "min_length": min(map(len, data.episodes)),
        "max_length": max(map(len, data.episodes)),
        "terminated": sum(each.terminated for each in data.episodes),
        "without_last_observation": sum(not each.has_last_observation for each in data.episodes),
        "fragments": sum(each.is_fragment for each in data.episodes),
        "observation_shape": data.observation_space.shape,
        "action_space": describe_actions(data.action_space, data.action_values),
        "histogram": {"counts": counts.tolist(), "edges": edges.tolist()},
        "sources": {
            name: {"episodes": len(own), "mean_return": float(np.mean(own))}
            for name, own in sources.items()
        },
    }


def as_text(summary: dict[str, Any]) -> str:
    spread = ", ".join(f"{name} {summary[f'{name}_return']:.4g}" for name in _QUANTILES)
    lines = [
        "{episodes:,} episodes, {steps:,} steps".format_map(summary),
        "Lengths       {min_length:,} to {max_length:,}; {terminated:,} terminate".format_map(
            summary
        ),
        "Observations  of shape {observation_shape}".format_map(summary),
        "Actions       {action_space}".format_map(summary),
        "Returns       mean {mean_return:.4g}, deviation {std_return:.4g}".format_map(summary),
        f"              {spread}",
    ]
    if count := summary["without_last_observation"]:
        lines.insert(2, f"              {count:,} lack the observation after their last step")
    if count := summary["fragments"]:
        lines.insert(1, f"              {count:,} are only fragments, whose sums are no returns")
    counts, edges = summary["histogram"]["counts"], summary["histogram"]["edges"]
    for count, low, high in zip(counts, edges, edges[1:], strict=False) if len(counts) > 1 else ():
        bar = "█" * -(-_BAR * count // max(counts))
        lines.append(f"{low:>10.4g} to {high:<10.4g}{count:>7,} {bar}".rstrip())
    if 1 < len(summary["sources"]) <= 20:
        width = max(map(len, summary["sources"]))
        lines.append(f"{'Source':<{width}}  episodes  mean return")
        for name, own in summary["sources"].items():
            lines.append(f"{name:<{width}}{own['episodes']:>10,}{own['mean_return']:>13.4g}")
    return "\n".join(lines)
