"""Dreamer's memory and disk on the district, over four times the steps of params.yaml.

    rlyard run collect && python benchmarks/dreamer_memory.py

The settings are the stage's. The replay's capacity is the offline data plus one run's steps, so it
is full for the last three quarters.
"""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from figures import Figures, checking, new_parser

from rlyard.agents.dreamer.standalone import Clock, train
from rlyard.data.storage import load_dataset
from rlyard.learning.validation import Judge
from rlyard.pipeline.params.file import read_params
from rlyard.pipeline.params.task_learners import learner_named
from rlyard.pipeline.paths import TaskPaths
from rlyard.system.cores import limit_threads
from rlyard.system.files import folder_bytes
from rlyard.tasks.features.definition import without_features
from rlyard.tasks.loading import load_task
from rlyard.tasks.rollout import mean_score

ALLOWED_GROWTH = 0.03


def measure(times: int, figures: Figures) -> None:
    limit_threads(1)
    paths = TaskPaths("district")
    usual = learner_named(read_params(Path.cwd()), "district", "dreamer").config
    usual = usual.parse(without_features(usual.model_dump()), "Dreamer's settings")
    task, data = load_task(paths.prepared), load_dataset(paths.offline)
    replay = usual.replay.model_copy(update={"capacity": data.steps + usual.steps})
    config = usual.model_copy(update={"steps": times * usual.steps, "replay": replay})
    once_full = []

    def log(clock: Clock, metrics: dict[str, Any]) -> None:
        if "fps" in metrics:
            memory, disk = (
                psutil.Process().memory_info().rss / 1e6,
                folder_bytes(Path(folder)) / 1e6,
            )
            held = metrics["loaded_steps"]
            print(
                f"{clock.frames:>9,} steps: {memory:.0f} MB, {disk:.0f} MB on disk, {held:,} held"
            )
            if held < metrics["total_steps"] - 2 * config.replay.piece * env.context.batch_size:
                once_full.append(memory)

    env, validation = task.make_training_env(), task.make_env("validation")
    judge = Judge(lambda policy: mean_score(validation, policy), task.lower_is_better)
    with tempfile.TemporaryDirectory() as folder:
        train(env, config, Path(folder), data, judge, log=log)
    first, *_, last = (part.mean() for part in np.array_split(once_full, 4))
    figures.note("steps", config.steps)
    figures.cost("first_quarter_mb", first)
    figures.cost("last_quarter_mb", last)
    holds = last <= first * (1 + ALLOWED_GROWTH)
    figures.require(holds, f"Memory grew by more than {ALLOWED_GROWTH:.0%}.")


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--times", type=int, default=4)
    arguments = parser.parse_args()
    with checking(__file__, arguments.publish) as figures:
        measure(arguments.times, figures)


if __name__ == "__main__":
    main()
