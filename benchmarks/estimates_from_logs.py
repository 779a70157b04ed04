"""How well the estimates from logs rank policies, against their true returns.

    python benchmarks/estimates_from_logs.py DIR [TASK ...]

The logs are 40 episodes each of random play and of PPO at its levels medium and best, with noise.
The policies are random play and all of PPO's checkpoints.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np
from figures import Figures, Reference, checking, new_parser
from scipy.stats import spearmanr
from taught import Teacher

from rlyard.agents.loading import make_policy
from rlyard.system.cores import limit_threads
from rlyard.tasks.loading import load_task, scorer_for
from rlyard.tasks.logs import prepare
from rlyard.tasks.logs.config import ModelConfig
from rlyard.tasks.logs.preparing import add_model
from rlyard.tasks.rollout import mean_score

GOAL = Reference("the goal", 0.8)


def measure(name: str, teacher: Teacher, figures: Figures) -> None:
    folder = teacher.folder
    mix = [(make_policy("random"), 0.0, 40), *((teacher.at_level(s), 0.1, 40) for s in (1 / 3, 1))]
    logs = teacher.data(mix)
    prepare(name, folder / "logs")
    add_model(logs, ModelConfig(), folder / "logs")
    model, real = load_task(folder / "logs"), teacher.task.make_env("test")
    estimates, truths = [], []
    for each in ["random", *map(str, teacher.checkpoints)]:
        played = scorer_for(model).play(model.make_env("test"), make_policy(each), "test").measures
        estimates.append(played["score"])
        truths.append(mean_score(real, make_policy(each)))
        print(
            f"{Path(each).name}: true {truths[-1]:.0f}, estimated {played['score']:.0f} "
            f"({played['estimate_low']:.0f} to {played['estimate_high']:.0f}), "
            f"{played['outside_data']:.0%} outside the data",
            flush=True,
        )
    figures.score(f"{name}/correlation", spearmanr(estimates, truths).statistic, GOAL, margin=0.1)
    figures.note(f"{name}/best/true", max(truths))
    figures.note(f"{name}/best/estimated", estimates[np.argmax(truths)])


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tasks", nargs="*", default=["Pendulum-v1", "Hopper-v5"])
    arguments = parser.parse_args()
    limit_threads(1)
    with checking(__file__, arguments.publish) as figures:
        for name in arguments.tasks:
            measure(name, Teacher(name, arguments.folder / name), figures)


if __name__ == "__main__":
    main()
