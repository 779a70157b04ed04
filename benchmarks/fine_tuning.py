"""Does fine-tuning keep what its source had learned? Give learners' names, or none for all.

Each learner starts from a policy for Pendulum, and is validated often along the way. It fails
if any of those scores has lost half of the source's lead over random play.
"""

from __future__ import annotations

import functools
from typing import Any
from unittest import mock

import gymnasium
import numpy as np
from figures import Reference, checking, new_parser

import rlyard
from rlyard.data.collection import record
from rlyard.data.episodes import Dataset
from rlyard.learning.fit import Loop
from rlyard.system.cores import limit_threads
from rlyard.tasks.gymnasium.env import GymBatch

TASK = "Pendulum-v1"
MOST_LOSS = 0.5
# By learner: the settings of its own source, or None for a cloned script, and those of its tuning.
RUNS: dict[str, tuple[dict[str, Any] | None, dict[str, Any]]] = {
    "ppo": (None, {"steps": 40_000}),
    "sac": (None, {"steps": 4000}),
    "iql": (None, {"updates": 2000, "validations": 10}),
    "mbmpo": ({"steps": 10_000, "iterations": 4}, {"steps": 5000, "iterations": 5}),
    "dreamer": ({"steps": 5000}, {"steps": 2500, "eval_every": 280}),
}


class SwingUp:
    """A script that pumps energy into the pendulum, and balances it near the top."""

    def reset(self, context: Any) -> None:
        self._rng = np.random.default_rng(0)

    def act(self, observations: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        cosine, sine, speed = observations.T
        energy = speed**2 / 2 + 15 * (cosine - 1)
        torque = np.where(cosine > 0.85, -10 * sine - 2 * speed, -0.5 * energy * speed)
        return (torque.clip(-2, 2) + self._rng.normal(0, 0.5, len(speed)))[:, None]


@functools.cache
def scripted_data() -> Dataset:
    with GymBatch(functools.partial(gymnasium.make, TASK), count=30) as env:
        return Dataset(
            record(env, SwingUp()), env.context.observation_space, env.context.action_space
        )


@functools.cache
def cloned(env: Any) -> Any:
    return rlyard.train("bc", env, data=scripted_data(), updates=1500, width=64, progress=False)


def validations(name: str, env: Any) -> list[float]:
    """Return the source's score on validation, followed by those of its fine-tuning."""
    own, tuning = RUNS[name]
    source = rlyard.train(name, env, progress=False, **own) if own else cloned(env)
    data = {"data": scripted_data()} if name == "iql" else {}
    keep = Loop._keep_if_best
    with mock.patch.object(Loop, "_keep_if_best", autospec=True, side_effect=keep) as calls:
        rlyard.train(name, env, starts_from=source, seed=1, progress=False, **tuning, **data)
    return [call.args[1] for call in calls.call_args_list]


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("learners", nargs="*", default=list(RUNS))
    arguments = parser.parse_args()
    limit_threads(1)
    env = rlyard.make_env(TASK, episodes={"train": 1, "validation": 10, "test": 1})
    with checking(__file__, arguments.publish) as figures:
        at_random = rlyard.evaluate("random", env, split="validation").mean()
        figures.note("random", at_random)
        for name in arguments.learners:
            first, *later = validations(name, env)
            source, lead = Reference("its source", first), first - at_random
            figures.note(f"{name}/start", first)
            figures.score(f"{name}/worst", np.min(later), source, margin=lead / 4)
            figures.score(f"{name}/last", later[-1], source, margin=lead / 10)
            holds = min(later) >= first - MOST_LOSS * lead
            figures.require(holds, f"{name} lost over half of its source's lead.")


if __name__ == "__main__":
    main()
