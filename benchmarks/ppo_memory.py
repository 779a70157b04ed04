"""Whether `recurrent: true` lets `ppo` solve a POPGym task on which it otherwise stays at chance.

    pip install popgym==1.0.7
    python benchmarks/ppo_memory.py

In RepeatPreviousEasy (Morad et al. 2023) a card is dealt at each step, and the player must name
the suit of an earlier one. The best return is 1, and guessing earns -0.5.
"""

from __future__ import annotations

from figures import Reference, checking, new_parser

import rlyard

TASK, SEEDS = "popgym.envs.repeat_previous:RepeatPreviousEasy", (0, 1, 2)
# An answer changes only its own reward, so a low discount loses nothing, and saves steps.
SETTINGS = {"steps": 40_000, "discount": 0.5, "learning_rate": 0.003, "rollout_steps": 64}
SETTINGS |= {"epochs": 4, "validations": 2}
MOST_WITHOUT_A_MEMORY = -0.4


def returns(recurrent: bool) -> list[float]:
    env, settings = rlyard.make_env(TASK), SETTINGS | {"recurrent": recurrent, "progress": False}
    policies = (rlyard.train("ppo", env, seed=seed, **settings) for seed in SEEDS)
    return [rlyard.evaluate(policy, env).mean() for policy in policies]


def main() -> None:
    with checking(__file__, new_parser(__doc__).parse_args().publish) as figures:
        figures.score("recurrent", returns(recurrent=True), Reference("the most", 1))
        figures.note("plain", plain := returns(recurrent=False))
        needs_memory = max(plain) <= MOST_WITHOUT_A_MEMORY
        figures.require(needs_memory, "The task can be learned without a memory.")


if __name__ == "__main__":
    main()
