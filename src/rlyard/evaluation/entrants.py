"""Playing the controllers that `evaluate` describes, and collecting their scores."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from rlyard.agents.loading import can_play, make_policy
from rlyard.evaluation.controllers import Controller
from rlyard.evaluation.scoring import Entrant, score_entrants
from rlyard.system.counting import Progress, counter
from rlyard.tasks.contract import SPLITS, Task
from rlyard.tasks.rollout import Replay


def entrant_of(controller: Controller) -> Entrant:
    """Return an entrant that makes the described controller anew for each split."""
    agent, policy = controller.agent, controller.policy
    if controller.is_replay:
        return Entrant(agent, lambda split: Replay(np.load(Path(policy, f"{split}.npy"))))
    return Entrant(agent, lambda split: make_policy(policy), controller.seed, controller.refereed)


def play_entrants(
    task: Task, descriptions: Sequence[Controller], on_progress: Progress
) -> list[dict[str, Any]]:
    """Return each controller's `records` and `outcomes`, which are empty if it can't play."""
    with closing(task.make_training_env()) as env:
        able = [d for d in descriptions if can_play(d.algorithm or d.policy, env.context)]
    outcomes: list[dict[str, Any]] = []
    on_played = counter(on_progress, len(SPLITS) * len(able))
    records = list(score_entrants(task, [*map(entrant_of, able)], outcomes, on_played))

    def own(rows: list[dict[str, Any]], description: Controller) -> list[dict[str, Any]]:
        identity = description.agent, description.seed
        return [row for row in rows if (row["agent"], row["seed"]) == identity]

    return [{"records": own(records, d), "outcomes": own(outcomes, d)} for d in descriptions]
