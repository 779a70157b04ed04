"""How well the estimates from logs rank policies, against their true returns.

    python benchmarks/estimates_from_logs.py DIR [TASK ...]

The logs are 40 episodes each of random play and of PPO at its levels medium and best, with noise.
The policies are random play and all of PPO's checkpoints. It fails below a correlation of 0.8.
"""

from __future__ import annotations

import sys
from pathlib import Path

from scipy.stats import spearmanr
from taught import Teacher

from rlyard.agents.loading import make_policy
from rlyard.system.cores import limit_threads
from rlyard.tasks.loading import load_task, scorer_for
from rlyard.tasks.logs import prepare
from rlyard.tasks.logs.config import ModelConfig
from rlyard.tasks.logs.preparing import add_model
from rlyard.tasks.rollout import mean_score

LEAST_CORRELATION = 0.8


def correlation(name: str, folder: Path) -> float:
    teacher = Teacher(name, folder)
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
    found = float(spearmanr(estimates, truths).statistic)
    print(f"{name}: Spearman {found:.2f} over {len(truths)} policies, from {logs.steps:,} steps")
    return found


def main() -> None:
    limit_threads(1)
    names = sys.argv[2:] or ["Pendulum-v1", "Hopper-v5"]
    if min([correlation(name, Path(sys.argv[1], name)) for name in names]) < LEAST_CORRELATION:
        sys.exit(f"A correlation is below {LEAST_CORRELATION}.")


if __name__ == "__main__":
    main()
