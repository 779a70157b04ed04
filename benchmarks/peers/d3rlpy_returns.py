"""Trains and plays one of d3rlpy's learners. `offline_against_d3rlpy.py` runs this."""

from __future__ import annotations

import json
import sys
from typing import Any

import d3rlpy
import gymnasium
import numpy as np
import torch
from d3rlpy import algos, optimizers, preprocessing
from d3rlpy.models import VectorEncoderFactory


def config_of(learner: str, own: dict[str, Any], returns: list[float]) -> Any:
    shared = {
        "batch_size": own["batch_size"],
        "observation_scaler": preprocessing.StandardObservationScaler(),
    }
    if learner == "dt":
        return algos.DecisionTransformerConfig(
            learning_rate=own["learning_rate"],
            context_size=own["context"],
            num_layers=own["layers"],
            num_heads=own["heads"],
            max_timestep=1001,
            encoder_factory=VectorEncoderFactory([own["width"]], exclude_last_activation=True),
            optim_factory=optimizers.AdamWFactory(
                weight_decay=own["weight_decay"],
                clip_grad_norm=own["gradient_clip"],
                lr_scheduler_factory=optimizers.WarmupSchedulerFactory(own["warmup_updates"]),
            ),
            reward_scaler=preprocessing.MultiplyRewardScaler(1 / max(map(abs, returns))),
            **dict.fromkeys(("attn_dropout", "resid_dropout", "embed_dropout"), own["dropout"]),
            **shared,
        )
    encoder = VectorEncoderFactory([own["width"]] * own["layers"])
    if learner == "bc":
        return algos.BCConfig(learning_rate=own["learning_rate"], encoder_factory=encoder, **shared)
    decay = optimizers.CosineAnnealingLRFactory(T_max=own["updates"])
    return algos.IQLConfig(
        **dict.fromkeys(("actor_learning_rate", "critic_learning_rate"), own["learning_rate"]),
        **{f"{part}_encoder_factory": encoder for part in ("actor", "critic", "value")},
        actor_optim_factory=optimizers.AdamFactory(lr_scheduler_factory=decay),
        gamma=own["discount"],
        tau=own["target_rate"],
        expectile=own["expectile"],
        weight_temp=own["inverse_temperature"],
        max_weight=own["most_weight"],
        reward_scaler=preprocessing.MultiplyRewardScaler(own["reward_scale"]),
        **shared,
    )


def main(
    learner: str, task: str, data: str, settings: dict[str, Any], seed: int, episodes: list[int]
) -> dict[str, float]:
    torch.set_num_threads(1)
    d3rlpy.seed(seed)
    arrays = dict(np.load(data))
    arrays["timeouts"] = arrays.pop("truncations")
    dataset = d3rlpy.dataset.MDPDataset(**arrays, action_space=d3rlpy.ActionSpace.CONTINUOUS)
    returns = [float(each.compute_return()) for each in dataset.episodes]
    algorithm = config_of(learner, settings, returns).create("cpu")
    algorithm.fit(
        dataset,
        n_steps=settings["updates"],
        n_steps_per_epoch=settings["updates"],
        logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
        show_progress=False,
    )
    env, total = gymnasium.make(task), 0.0
    for episode in episodes:
        (observation, _), reward, ended = env.reset(seed=episode), 0.0, False
        actor = (
            algorithm.as_stateful_wrapper(settings["target_return"]) if learner == "dt" else None
        )
        while not ended:
            seen = observation.astype(np.float32)
            action = actor.predict(seen, reward) if actor else algorithm.predict(seen[None])[0]
            observation, reward, terminated, truncated, _ = env.step(action)
            total, ended = total + reward, terminated or truncated
    return {"d3rlpy": total / len(episodes)}


if __name__ == "__main__":
    print(json.dumps(main(**json.loads(sys.argv[1]))))
