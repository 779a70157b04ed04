"""APG, timed, from the source of any release of rlyard. `against_peers.py` runs this."""

from __future__ import annotations

import json
import sys
import time


def main(source: str, work: str) -> dict[str, float]:
    sys.path.insert(0, source)
    from rlyard.agents.apg.config import APGConfig
    from rlyard.agents.apg.district.policy import APGPolicy
    from rlyard.agents.apg.training import APG
    from rlyard.system.memory import keep_freed_memory
    from rlyard.tasks.district.env import DistrictEnv
    from rlyard.tasks.rollout import transitions

    keep_freed_memory()
    env = DistrictEnv("citylearn_challenge_2022_phase_1")
    learner = APG(env, APGConfig(), device="cpu")
    for number in range(35 if work == "updates" else 6):
        if number == 5:
            started = time.perf_counter()
        learner.update()
    if work == "updates":
        return {"rate": 30 / (time.perf_counter() - started)}
    seconds = sum(each.agent_seconds for each in transitions(env, APGPolicy(learner.network)))
    return {"rate": env.steps / seconds}


if __name__ == "__main__":
    print(json.dumps(main(**json.loads(sys.argv[1]))))
