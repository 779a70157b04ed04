"""sheeprl's DreamerV2, timed. `against_peers.py` runs this in sheeprl's environment.

Its own command runs, with a clock around its update alone: not its sampling or its environment.
"""

from __future__ import annotations

import json
import sys
import time
from typing import Any

from sheeprl.algos.dreamer_v2 import dreamer_v2
from sheeprl.cli import run


def main(overrides: dict[str, Any], count: int) -> dict[str, float]:
    train, seconds, weights = dreamer_v2.train, [], []

    def timed(fabric: Any, *arguments: Any) -> None:
        started = time.perf_counter()
        train(fabric, *arguments)
        seconds.append(time.perf_counter() - started)
        weights[:] = [each.numel() for module in arguments[:3] for each in module.parameters()]

    dreamer_v2.train = timed
    options = {
        "exp": "dreamer_v2",
        "env": "gym",
        "env.id": "Pendulum-v1",
        "env.num_envs": 1,
        "env.action_repeat": 1,
        "env.capture_video": False,
        "algo.cnn_keys.encoder": "[]",
        "algo.cnn_keys.decoder": "[]",
        "algo.mlp_keys.encoder": "[state]",
        "algo.learning_starts": 400,
        "algo.per_rank_pretrain_steps": 0,
        "algo.replay_ratio": 1,
        "algo.total_steps": 403 + count,
        "algo.run_test": False,
        "buffer.size": 10_000,
        "buffer.memmap": False,
        "checkpoint.save_last": False,
        "metric.log_level": 0,
        "num_threads": 1,
    }
    sys.argv[1:] = [f"{key}={value}" for key, value in (options | overrides).items()]
    run()
    return {"rate": len(seconds[3:]) / sum(seconds[3:]), "weights": sum(weights)}


if __name__ == "__main__":
    print(json.dumps(main(**json.loads(sys.argv[1]))))
