"""From `evaluate`'s description of each controller to its scores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from rlyard.agents.loading import can_play, make_policy
from rlyard.evaluation.scoring import Entrant, score_entrants
from rlyard.system.counting import Progress, counter
from rlyard.tasks.contract import SPLITS, Task
from rlyard.tasks.rollout import Replay

# Has `agent` and `policy`, and perhaps `algorithm`, `seed`, `refereed` and `is_replay`.
Description = Mapping[str, Any]


def entrant_of(description: Description) -> Entrant:
    agent, policy = description["agent"], description["policy"]
    if description.get("is_replay"):
        return Entrant(agent, lambda split: Replay(np.load(Path(policy, f"{split}.npy"))))
    seed, refereed = description.get("seed"), description.get("refereed", False)
    return Entrant(agent, lambda split: make_policy(policy), seed, refereed)


def play_entrants(
    task: Task, descriptions: Sequence[Description], on_progress: Progress
) -> list[dict[str, Any]]:
    """Each one's `records` and `outcomes`. One that lacks an observation has none."""
    with closing(task.make_training_env()) as env:
        able = [d for d in descriptions if can_play(d.get("algorithm", d["policy"]), env.context)]
    outcomes: list[dict[str, Any]] = []
    on_played = counter(on_progress, len(SPLITS) * len(able))
    records = list(score_entrants(task, [*map(entrant_of, able)], outcomes, on_played))

    def own(rows: list[dict[str, Any]], description: Description) -> list[dict[str, Any]]:
        identity = description["agent"], description.get("seed")
        return [row for row in rows if (row["agent"], row["seed"]) == identity]

    return [{"records": own(records, d), "outcomes": own(outcomes, d)} for d in descriptions]
