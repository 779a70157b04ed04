"""Adding a task's features to recorded episodes, as a policy would have seen them in play.

A data set stores each building's steps separately, and splits long episodes into pieces. Features
depend on the other buildings and on earlier steps, so the pieces are first rejoined.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rlyard.data.episodes import Dataset, Episode
from rlyard.tasks.features.definition import Features
from rlyard.tasks.features.streams import FeatureStream, columns_read, widened

Group = list[int]  # The indices of the episodes that were played side by side.


def with_features(data: Dataset, features: Features, buildings: int) -> Dataset:
    """Return the data set with the features appended to every observation.

    `buildings` is the number of buildings in the training district.
    """
    data.check_whole_episodes("A learner with features", "set its task_features to none")
    columns, episodes = columns_read(features, data.observation_names), list(data.episodes)
    size = buildings if features.are_shared else 1
    groups = _side_by_side(episodes, columns[features.hour], size)
    by_shape: dict[tuple[int, ...], list[list[Group]]] = defaultdict(list)
    for run in _runs(episodes, groups):
        by_shape[len(run[0]), *(len(episodes[group[0]].observations) for group in run)].append(run)
    for (size, *_), runs in by_shape.items():  # Runs of one shape make one batch.
        stream = FeatureStream(features, data.observation_names, (len(runs), size))
        rows: list[np.ndarray] = []
        for piece in zip(*runs, strict=True):
            places = [place for group in piece for place in group]
            observations = np.stack([episodes[place].observations for place in places], 1)
            rows = rows[-1:]  # A piece starts with the previous piece's last observation.
            rows += [stream.add_to(row) for row in observations[len(rows) :]]
            for place, own in zip(places, np.stack(rows, 1), strict=True):
                episodes[place] = replace(episodes[place], observations=own)
    return replace(
        data,
        episodes=episodes,
        observation_space=widened(data.observation_space, features),
        observation_names=data.observation_names + features.names,
    )


def _side_by_side(episodes: list[Episode], hour: int, buildings: int) -> Iterator[Group]:
    """Yield groups of up to `buildings` consecutive episodes with the same policy and hours."""
    group: Group = []
    for place, episode in enumerate(episodes):
        first = episodes[group[0]] if group else episode
        is_alike = first.source == episode.source and np.array_equal(
            first.observations[:, hour], episode.observations[:, hour]
        )
        if len(group) == buildings or not is_alike:
            yield group
            group = []
        group.append(place)
    if group:
        yield group


def _runs(episodes: list[Episode], groups: Iterator[Group]) -> list[list[Group]]:
    """Rejoin groups of split episodes into runs, where their observations match.

    A group continues the earliest run that ended with the observations that the group starts with.
    Runs that end identically differ only in past actions, which features don't depend on.
    """
    runs: list[list[Group]] = []
    waiting: dict[tuple[str, bytes], list[list[Group]]] = defaultdict(list)
    for group in groups:
        start, end = (
            (
                episodes[group[0]].source,
                b"".join(episodes[p].observations[row].tobytes() for p in group),
            )
            for row in (0, -1)
        )
        if waiting[start]:
            run = waiting[start].pop(0)
        else:
            runs.append(run := [])
        run.append(group)
        if episodes[group[0]].has_last_observation:
            waiting[end].append(run)
    return runs
