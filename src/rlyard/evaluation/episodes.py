"""The parts of each score, such as its episodes' returns: as stored, as arrays and as a CSV."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rlyard.system.files import check_version
from rlyard.tasks.reporting import Row
from rlyard.tasks.scorer import Sample

FORMAT_VERSION = 2  # Of a record in evaluation.json. Version 1 has no version, and no `sample`.
COLUMNS = ("task", "agent", "seed", "split", "unit", "number", "model", "score")


class Runs(NamedTuple):
    """This holds one controller's results on one split, with a run for each training seed."""

    seeds: Sequence[int | None]
    scores: np.ndarray  # (runs,)
    # (runs, models, parts). Only an estimated task has several models. None if they weren't kept.
    parts: np.ndarray | None = None
    unit: str = ""  # As in `Sample`.
    doubt: str = ""

    @classmethod
    def of_scores(cls, scores: Sequence[float]) -> Runs:
        return cls([None] * len(scores), np.array(scores, dtype=float))


RunsByRow = Mapping[tuple[str, str], Runs]  # By agent and split.


def stored_sample(sample: Sample | None) -> dict[str, Any]:
    """Return the keys that keep a score's parts in its record."""
    if sample is None or not np.isfinite(sample.parts).all():
        return {}
    kept = {"unit": sample.unit, "parts": sample.parts.tolist(), "doubt": sample.doubt}
    return {"format_version": FORMAT_VERSION, "sample": kept}


def runs_of(records: Sequence[Row]) -> RunsByRow:
    """Gather the records of each controller's seeds."""
    groups: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for record in records:
        check_version({"format_version": 1} | record, FORMAT_VERSION, Path("evaluation.json"))
        groups[record["agent"], record["split"]].append(record)
    return {key: _gathered(own) for key, own in groups.items()}


def _gathered(records: Sequence[Row]) -> Runs:
    seeds, scores = [each["seed"] for each in records], [each["score"] for each in records]
    runs = Runs(seeds, np.array(scores, dtype=float))
    samples = [each["sample"] for each in records if "sample" in each]
    parts = [np.atleast_2d(np.array(each["parts"], dtype=float)) for each in samples]
    if len(samples) < len(records) or len({each.shape for each in parts}) > 1:
        return runs
    return runs._replace(parts=np.stack(parts), unit=samples[0]["unit"], doubt=samples[0]["doubt"])


def episode_lines(task: str, runs: RunsByRow) -> Iterator[tuple[Any, ...]]:
    """Yield one task's lines of episodes.csv. Lines with the same `number` are paired."""
    for (agent, split), own in runs.items():
        if own.parts is None:
            continue
        for seed, models in zip(own.seeds, own.parts.tolist(), strict=True):
            for place, parts in enumerate(models):
                model = place if len(models) > 1 else None
                for number, score in enumerate(parts):
                    yield task, agent, seed, split, own.unit, number, model, score
