"""d3rlpy's BC or IQL, timed. `against_peers.py` runs this in d3rlpy's environment."""

from __future__ import annotations

import json
import sys
import time

import d3rlpy
import numpy as np
import torch


def main(name: str, data: str, settings: dict[str, int], count: int) -> dict[str, float]:
    torch.set_num_threads(1)
    dataset = d3rlpy.dataset.MDPDataset(**np.load(data), action_space=d3rlpy.ActionSpace.CONTINUOUS)
    layers = d3rlpy.models.VectorEncoderFactory([settings["width"]] * settings["layers"])
    if name == "bc":
        config = d3rlpy.algos.BCConfig(encoder_factory=layers)
    else:
        parts = ("actor", "critic", "value")
        config = d3rlpy.algos.IQLConfig(**{f"{part}_encoder_factory": layers for part in parts})
    algorithm = config.create("cpu")
    algorithm.build_with_dataset(dataset)
    for number in range(count + 3):  # The body of its `fit`, without the logging.
        if number == 3:
            started = time.perf_counter()
        algorithm.update(dataset.sample_transition_batch(settings["batch_size"]))
    return {"rate": count / (time.perf_counter() - started)}


if __name__ == "__main__":
    print(json.dumps(main(**json.loads(sys.argv[1]))))
