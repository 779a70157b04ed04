"""Whether `recurrent: true` lets `ppo` solve a POPGym task on which it otherwise stays at chance.

    pip install popgym==1.0.7
    python benchmarks/ppo_memory.py

In RepeatPreviousEasy (Morad et al. 2023) a card is dealt at each step, and the player must name
the suit of an earlier one. The best return is 1, and guessing earns -0.5.
"""

from __future__ import annotations

import sys
import time

import rlyard

TASK, SEEDS = "popgym.envs.repeat_previous:RepeatPreviousEasy", (0, 1, 2)
# An answer changes only its own reward, so a low discount loses nothing, and saves steps.
SETTINGS = {"steps": 40_000, "discount": 0.5, "learning_rate": 0.003, "rollout_steps": 64}
SETTINGS |= {"epochs": 4, "validations": 2}
LEAST_WITH_MEMORY, MOST_WITHOUT = 0.9, -0.4


def main() -> None:
    env, returns = rlyard.make_env(TASK), {}
    print(f"random: {rlyard.evaluate('random', env).mean():.3f}")
    for recurrent in (True, False):
        for seed in SEEDS:
            started = time.process_time()
            policy = rlyard.train(
                "ppo", env, seed=seed, recurrent=recurrent, progress=False, **SETTINGS
            )
            seconds = time.process_time() - started
            returns[recurrent, seed] = found = rlyard.evaluate(policy, env).mean()
            print(f"{recurrent=}, {seed=}: {found:.3f}, in {seconds:.0f} CPU seconds", flush=True)
    if any(returns[True, seed] < LEAST_WITH_MEMORY for seed in SEEDS):
        sys.exit(f"With a memory, a return is below {LEAST_WITH_MEMORY}.")
    if any(returns[False, seed] > MOST_WITHOUT for seed in SEEDS):
        sys.exit("The task can be learned without a memory, so it shows nothing.")


if __name__ == "__main__":
    main()
