"""d3rlpy's Decision Transformer, timed. `against_peers.py` runs this in d3rlpy's environment."""

from __future__ import annotations

import json
import sys
import time

import d3rlpy
import numpy as np
import torch


def main(work: str, data: str, settings: dict[str, float], count: int) -> dict[str, float]:
    torch.set_num_threads(1)
    arrays = dict(np.load(data))
    dataset = d3rlpy.dataset.MDPDataset(**arrays, action_space=d3rlpy.ActionSpace.CONTINUOUS)
    dropouts = dict.fromkeys(
        ("attn_dropout", "resid_dropout", "embed_dropout"), settings["dropout"]
    )
    algorithm = d3rlpy.algos.DecisionTransformerConfig(
        batch_size=settings["batch_size"],
        context_size=settings["context"],
        max_timestep=settings["horizon"] + 1,
        num_layers=settings["layers"],
        num_heads=settings["heads"],
        encoder_factory=d3rlpy.models.VectorEncoderFactory(
            [settings["width"]], exclude_last_activation=True
        ),
        optim_factory=d3rlpy.optimizers.AdamWFactory(clip_grad_norm=settings["gradient_clip"]),
        **dropouts,
    ).create("cpu")
    algorithm.build_with_dataset(dataset)
    weights = sum(each.numel() for each in algorithm.impl.modules.transformer.parameters())

    if work == "updates":
        for number in range(count + 3):  # The body of its `fit`, without the logging.
            if number == 3:
                started = time.perf_counter()
            algorithm.update(
                dataset.sample_trajectory_batch(settings["batch_size"], settings["context"])
            )
        return {"rate": count / (time.perf_counter() - started), "weights": weights}

    # Its interface acts for one stream at a time. Like ours, it starts afresh at each horizon.
    actor, started = algorithm.as_stateful_wrapper(target_return=1.0), time.perf_counter()
    for step in range(count):
        if step % settings["horizon"] == 0:
            actor.reset()
        actor.predict(arrays["observations"][step % len(arrays["observations"])], 0.0)
    return {"rate": count / (time.perf_counter() - started), "weights": weights}


if __name__ == "__main__":
    print(json.dumps(main(**json.loads(sys.argv[1]))))
