"""Training a Decision Transformer on a data set, and choosing its target return."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rlyard.agents.dt.config import DecisionTransformerConfig
from rlyard.agents.dt.measures import response_to_targets
from rlyard.agents.dt.model import DecisionTransformer, Window, action_loss
from rlyard.agents.dt.policy import DecisionTransformerPolicy
from rlyard.agents.dt.windows import WindowSampler
from rlyard.data.episodes import Dataset
from rlyard.learning.acting import for_acting
from rlyard.learning.cuda_graphs import Graphed
from rlyard.learning.fit import fit
from rlyard.learning.job import TrainingJob
from rlyard.learning.metrics import Log, as_numbers, no_log
from rlyard.learning.resuming import restore_training, save_training
from rlyard.learning.rewards_seen import rewards_in
from rlyard.learning.scaling import Interface
from rlyard.learning.starting import take_weights
from rlyard.learning.trainer import Intervals, Metrics, State, Trainer
from rlyard.learning.validation import Judge
from rlyard.system.checkpoints import load_notes
from rlyard.system.csv_writing import write_table
from rlyard.system.devices import choose_device
from rlyard.system.errors import UserError
from rlyard.system.seeding import stream, stream_seed
from rlyard.tasks.interface import BatchEnv
from rlyard.tasks.rollout import play

_NO_DATA = "There is no data to train the Decision Transformer on."


def learning_rate(config: DecisionTransformerConfig, update: int) -> float:
    """Return the rate at an update, counted from 1: a linear warm-up, then cosine decay."""
    if update <= config.warmup_updates:
        return config.learning_rate * update / config.warmup_updates
    done = min((update - config.warmup_updates) / max(config.updates - config.warmup_updates, 1), 1)
    final = config.final_learning_rate_share
    return config.learning_rate * (final + (1 - final) * (1 + math.cos(math.pi * done)) / 2)


@dataclass(frozen=True)
class Validation:
    """The validation environments. `make_env(n)` gives n copies that play the same episodes.

    `make_preview_env` is a cheaper one, for the evaluations before the last.
    """

    make_env: Callable[[int], BatchEnv]
    lower_is_better: bool
    make_preview_env: Callable[[int], BatchEnv] | None = None
    # It gets each episode's score with the best target, after each full validation.
    on_best_scores: Callable[[np.ndarray], None] | None = None

    def scores(self, model: DecisionTransformer, targets: np.ndarray, final: bool) -> np.ndarray:
        """Return the mean score with each target return, all played in one batch."""
        make_env = self.make_env if final else self.make_preview_env or self.make_env
        env = make_env(len(targets))
        try:
            per_stream = np.repeat(targets, env.context.batch_size // len(targets))
            results = play(env, DecisionTransformerPolicy(model, per_stream)).results
        finally:
            env.close()
        scores = np.reshape([result["score"] for result in results], (len(targets), -1))
        means = scores.mean(axis=1)
        if final and self.on_best_scores:
            self.on_best_scores(scores[means.argmin() if self.lower_is_better else means.argmax()])
        return means


class DecisionTransformerTrainer(Trainer):
    """Trains the model. Validation picks the target return, and with `keep_best` the weights.

    With a horizon in the config, `data` may hold spaces alone, and episodes come later by `use`.
    """

    def __init__(
        self,
        data: Dataset,
        config: DecisionTransformerConfig,
        seed: int = 0,
        device: str = "auto",
        validation: Validation | None = None,
    ) -> None:
        super().__init__()
        if not (data.steps or config.horizon):
            raise UserError(_NO_DATA)
        horizon = config.horizon or max(map(len, data.episodes))
        self.config = config.model_copy(update={"horizon": horizon})
        self.device, self.total, self.env_steps = choose_device(device), config.updates, data.steps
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
        self.networks, self.optimizers = self.model, {"optimizer": self.optimizer}
        self._graphed = Graphed(self._learn_from, [self.optimizer])
        self.intervals = Intervals(config.log_every, config.evaluate_every, config.log_every)
        self._validation, self._conditions = validation, data.conditions
        self.target_return, self.keeps_best = config.target_return, config.keep_best
        self.score_by_target: dict[float, float] = {}
        self._windows: WindowSampler | None = None
        if data.steps:
            self.use(data)

    def use(self, data: Dataset) -> None:
        """Train on `data` from now on. A model that has begun to learn keeps its normalisation."""
        data.check_whole_episodes("The Decision Transformer", "set train_dt.enabled to false")
        windows = self._windows = WindowSampler(
            data.episodes, self.config.context, self.model.horizon, self.config.best_episode_weight
        )
        if not self.position:
            self.model.cpu().fit_scales(
                windows.returns_to_go, windows.observations, windows.actions
            )
            self.model.to(self.device)
        windows.move_to(self.device)

    def start_from(self, policy: DecisionTransformerPolicy) -> None:
        take_weights(self.model, policy.model)
        if self.target_return is None:
            self.target_return = float(policy.target_return)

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

    def step(self) -> Metrics:
        window = self.windows.sample(self.config.batch_size, self._rng)
        self.position += 1
        rate = self.optimizer.param_groups[0]["lr"] = learning_rate(self.config, self.position)
        return self._graphed(window) | {"learning_rate": rate}

    def _learn_from(self, window: Window) -> Metrics:
        model, config = self.model.train(), self.config
        loss = action_loss(
            model(window),
            model.action_scale.to_vector(window.actions),
            real=window.timesteps >= 0,
            discrete=model.action_scale.choices is not None,
        )
        self.optimizer.zero_grad()
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), config.gradient_clip or math.inf)
        self.optimizer.step()
        return {"loss": loss, "gradient_norm": norm}

    def current_policy(self) -> DecisionTransformerPolicy:
        assert self.target_return is not None
        return DecisionTransformerPolicy(self.model, self.target_return, self._conditions)

    def validate(self, judge: Judge | None) -> Metrics:
        """Play every target return, and take the best. Before the end it is only a preview."""
        if self._validation is None:
            return {}
        targets = np.array([self.config.target_return])
        if self.config.target_return is None:
            returns = self.windows.episode_returns
            targets = np.unique(np.quantile(returns, self.config.target_quantiles))
        is_choosing = self.keeps_best and judge is not None
        in_full = self.finished or is_choosing
        scores = self._validation.scores(for_acting(self.model), targets, in_full)
        best = int(scores.argmin() if self._validation.lower_is_better else scores.argmax())
        if not is_choosing or (judge and judge.prefers(scores[best], self.progress.best_score)):
            self.target_return = float(targets[best])
            self.score_by_target = dict(zip(targets.tolist(), scores.tolist(), strict=True))
        name = "validation" if in_full else "preview"
        return {f"{name}/score": scores[best], f"{name}/target_return": targets[best]}

    def state(self) -> State:
        notes = {"updates": self.position, "sampler": self._rng.bit_generator.state}
        if self.keeps_best:
            notes["kept"] = [self.target_return, list(self.score_by_target.items())]
        return State(notes, {})

    def restore(self, state: State, /) -> None:
        self.position = state.notes["updates"]
        self._rng.bit_generator.state = state.notes["sampler"]
        if kept := state.notes.get("kept"):
            self.target_return, self.score_by_target = kept[0], dict(kept[1])

    def upgrade_checkpoint(self, tensors: dict[str, torch.Tensor], notes: dict[str, Any]) -> None:
        notes["loop"] = {"seconds": notes.get("seconds", 0.0)}

    def measure(self, job: TrainingJob) -> dict[str, float]:
        found = rewards_in(job.data.episodes)
        found["data/is_random_play"] = {each.source for each in job.data.episodes} == {"random"}
        if job.task is None or job.task.is_estimated or self.target_return is None:
            return found
        model, returns = for_acting(self.model), self.windows.episode_returns
        return found | response_to_targets(model, returns, self.target_return, job.task)

    def write_results(self, policy: DecisionTransformerPolicy, job: TrainingJob) -> None:
        scores = self.score_by_target.items()
        write_table(job.results / "targets.csv", ["target_return", "score"], scores)
        for target, score in scores:
            chosen = "  (chosen)" if target == policy.target_return else ""
            print(f"target return {target:6.2f}: {score:.3f} on validation{chosen}")


def trainer_for(config: DecisionTransformerConfig, job: TrainingJob) -> DecisionTransformerTrainer:
    task, validation = job.task, None
    if task:
        make_env = partial(task.make_env, "validation")
        validation = Validation(
            make_env, task.lower_is_better, task.make_preview_env, job.on_validation
        )
    elif config.target_return is None and (not job.start or job.start.trains):
        config = config.model_copy(update={"target_return": highest_target(job.data, config)})
        print(f"With no simulator to choose on, the target return is {config.target_return:.4g}.")
    return DecisionTransformerTrainer(job.data, config, job.seed, job.device, validation)


class SteppedTrainer(DecisionTransformerTrainer):
    """The trainer for a caller with a loop of its own, such as RLlib's interface."""

    def update(self) -> Metrics:
        return as_numbers([self.step()])[0]

    def save(self, path: Path, **notes: object) -> None:
        save_training(path, self, **notes)

    def restore(self, path: State | Path) -> Any:
        """Resume from a `State`, or from a checkpoint's path, in which case return its notes."""
        if isinstance(path, State):
            return super().restore(path)
        restore_training(path, self)
        return load_notes(path)


@dataclass(frozen=True)
class Trained:
    """The result of `train`."""

    policy: DecisionTransformerPolicy
    score_by_target: dict[float, float]  # On validation, after the last update.
    seconds: float  # Summed over resumed runs.


def highest_target(data: Dataset, config: DecisionTransformerConfig) -> float:
    """Return the data's return over one horizon, at the highest of `target_quantiles`."""
    pieces = (piece for each in data.episodes for piece in each.pieces(config.horizon or len(each)))
    returns = [piece.rewards.sum(dtype=np.float64) for piece in pieces]
    return float(np.quantile(returns, max(config.target_quantiles)))


def train(
    data: Dataset,
    config: DecisionTransformerConfig,
    validation: Validation | None = None,
    seed: int = 0,
    device: str = "auto",
    log: Log = no_log,
    checkpoint: Path | None = None,
) -> Trained:
    """Train for `config.updates`, resuming from the file `checkpoint` if it exists."""
    if config.target_return is None and validation is None:
        raise UserError("Give a target_return, or a validation environment to choose one on.")
    learner = DecisionTransformerTrainer(data, config, seed, device, validation)
    policy = fit(learner, log=log, checkpoint=checkpoint)
    return Trained(policy, learner.score_by_target, learner.progress.seconds)
