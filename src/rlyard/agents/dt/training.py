"""Training a Decision Transformer on a data set, and choosing its target return."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from rlyard.agents.dt.config import DecisionTransformerConfig
from rlyard.agents.dt.model import DecisionTransformer, Window, action_loss
from rlyard.agents.dt.policy import DecisionTransformerPolicy
from rlyard.agents.dt.windows import WindowSampler
from rlyard.agents.features import Interface
from rlyard.data.episodes import Dataset
from rlyard.system.checkpoints import load_checkpoint, save_checkpoint
from rlyard.system.devices import choose_device
from rlyard.system.errors import UserError
from rlyard.system.seeding import stream, stream_seed
from rlyard.tasks.interface import BatchEnv
from rlyard.tasks.rollout import play

logger = logging.getLogger(__name__)

_NO_DATA = "There is no data to train the Decision Transformer on."


def learning_rate(config: DecisionTransformerConfig, update: int) -> float:
    """For the `update`th update, from 1: a linear warm-up, then a cosine to the final share."""
    if update <= config.warmup_updates:
        return config.learning_rate * update / config.warmup_updates
    done = min((update - config.warmup_updates) / max(config.updates - config.warmup_updates, 1), 1)
    final = config.final_learning_rate_share
    return config.learning_rate * (final + (1 - final) * (1 + math.cos(math.pi * done)) / 2)


class Trainer:
    """A model, its optimiser and its data. `update` is one step of gradient descent.

    With a horizon in the config, `data` may hold spaces alone, and episodes come later by `use`.
    """

    def __init__(
        self, data: Dataset, config: DecisionTransformerConfig, seed: int = 0, device: str = "auto"
    ) -> None:
        if not (data.steps or config.horizon):
            raise UserError(_NO_DATA)
        horizon = config.horizon or max(map(len, data.episodes))
        self.config = config.model_copy(update={"horizon": horizon})
        self.device, self.updates = choose_device(device), 0
        torch.manual_seed(stream_seed(seed, "model"))
        self._rng = stream(seed, "sampler")
        interface = Interface.of(data, config.observations)
        self.model = DecisionTransformer(self.config, interface).to(self.device)
        self.optimizer = torch.optim.AdamW(
            self.model.parameters(),
            betas=config.betas,
            weight_decay=config.weight_decay,
            fused=True,
        )
        self._windows: WindowSampler | None = None
        if data.steps:
            self.use(data)

    def use(self, data: Dataset) -> None:
        """Train on `data` from now on. A model that has begun to learn keeps its normalisation."""
        windows = self._windows = WindowSampler(
            data.episodes, self.config.context, self.model.horizon
        )
        if not self.updates:
            self.model.cpu().fit_scales(
                windows.returns_to_go, windows.observations, windows.actions
            )
            self.model.to(self.device)

    def forget_data(self) -> None:
        self._windows = None

    @property
    def has_data(self) -> bool:
        return self._windows is not None

    @property
    def windows(self) -> WindowSampler:
        if self._windows is None:
            raise UserError(_NO_DATA)
        return self._windows

    def update(self) -> dict[str, float]:
        model, config = self.model.train(), self.config
        window = self.windows.sample(config.batch_size, self._rng)
        window = Window(*(part.to(self.device) for part in window))
        loss = action_loss(
            model(window),
            model.action_scale.to_vector(window.actions),
            real=window.timesteps >= 0,
            discrete=model.action_scale.choices is not None,
        )
        self.optimizer.zero_grad()
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), config.gradient_clip or math.inf)
        if not norm.isfinite():
            raise FloatingPointError(
                f"Training diverged at update {self.updates + 1}. Lower the learning rate."
            )
        self.updates += 1
        rate = self.optimizer.param_groups[0]["lr"] = learning_rate(config, self.updates)
        self.optimizer.step()
        return {"loss": loss.item(), "gradient_norm": norm.item(), "learning_rate": rate}

    def save(self, path: Path, **notes: object) -> None:
        notes |= {"updates": self.updates, "sampler": self._rng.bit_generator.state}
        save_checkpoint(path, self.model, {"optimizer": self.optimizer}, notes)

    def restore(self, path: Path) -> dict[str, float]:
        """Go on from a checkpoint. Returns the notes that were saved with it."""
        notes = load_checkpoint(path, self.model, {"optimizer": self.optimizer})
        self.updates, self._rng.bit_generator.state = notes["updates"], notes["sampler"]
        return notes


@dataclass(frozen=True)
class Validation:
    """Where to judge a policy. `make_env(n)` gives n copies that all play the same episodes.

    `make_preview_env` is a cheaper one, for the evaluations before the last.
    """

    make_env: Callable[[int], BatchEnv]
    lower_is_better: bool
    make_preview_env: Callable[[int], BatchEnv] | None = None

    def scores(self, model: DecisionTransformer, targets: np.ndarray, final: bool) -> np.ndarray:
        """The mean score with each target return, all played in one batch."""
        make_env = self.make_env if final else self.make_preview_env or self.make_env
        env = make_env(len(targets))
        try:
            per_stream = np.repeat(targets, env.context.batch_size // len(targets))
            results = play(env, DecisionTransformerPolicy(model, per_stream)).results
        finally:
            env.close()
        return np.reshape([result["score"] for result in results], (len(targets), -1)).mean(axis=1)


@dataclass(frozen=True)
class Trained:
    policy: DecisionTransformerPolicy
    score_by_target: dict[float, float]  # On validation, after the last update.
    seconds: float  # Those before a resumed checkpoint included.


def highest_target(data: Dataset, config: DecisionTransformerConfig) -> float:
    """The highest of the config's quantiles of the data's returns, over one horizon."""
    pieces = (piece for each in data.episodes for piece in each.pieces(config.horizon or len(each)))
    returns = [piece.rewards.sum(dtype=np.float64) for piece in pieces]
    return float(np.quantile(returns, max(config.target_quantiles)))


def train(
    data: Dataset,
    config: DecisionTransformerConfig,
    validation: Validation | None = None,
    seed: int = 0,
    device: str = "auto",
    log: Callable[[int, dict[str, float]], None] = lambda step, metrics: None,
    checkpoint: Path | None = None,
) -> Trained:
    """Train for `config.updates`, going on from the file `checkpoint` if it exists."""
    if config.target_return is None and validation is None:
        raise UserError("Give a target_return, or a validation environment to choose one on.")
    trainer = Trainer(data, config, seed, device)
    started = time.perf_counter() - _resume(trainer, checkpoint)
    targets = np.array([config.target_return])
    if config.target_return is None:
        targets = np.unique(np.quantile(trainer.windows.episode_returns, config.target_quantiles))
    best, scores, recent = 0, np.array([]), []
    while True:
        if trainer.updates < config.updates:
            recent.append(trainer.update())
        update, finished = trainer.updates, trainer.updates >= config.updates
        if recent and (update % config.log_every == 0 or finished):
            log(update, {name: float(np.mean([m[name] for m in recent])) for name in recent[0]})
            recent.clear()
            if checkpoint:
                trainer.save(checkpoint, seconds=time.perf_counter() - started)
        if validation and (update % config.evaluate_every == 0 or finished):
            scores = validation.scores(trainer.model, targets, finished)
            best = int(scores.argmin() if validation.lower_is_better else scores.argmax())
            name = "validation" if finished else "preview"
            log(update, {f"{name}/score": scores[best], f"{name}/target_return": targets[best]})
        if finished:
            return Trained(
                DecisionTransformerPolicy(trainer.model, float(targets[best]), data.conditions),
                dict(zip(targets.tolist(), scores.tolist(), strict=False)),
                time.perf_counter() - started,
            )


def _resume(trainer: Trainer, checkpoint: Path | None) -> float:
    """Restore the checkpoint if there is one. Returns the seconds that it had cost."""
    if not (checkpoint and checkpoint.exists()):
        return 0.0
    seconds = trainer.restore(checkpoint).get("seconds", 0.0)
    logger.warning("Going on from update %d.", trainer.updates)
    return seconds
