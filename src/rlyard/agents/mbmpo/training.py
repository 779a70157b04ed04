"""The paper's algorithm 1: collect real steps, fit the ensemble, then meta-learn inside it."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import gymnasium
import numpy as np
import torch
from torch import Tensor, nn

from rlyard.agents.mbmpo.config import MBMPOConfig
from rlyard.agents.mbmpo.experience import Transitions
from rlyard.agents.mbmpo.meta import Baseline, Samples, adapt, meta_loss, to_samples
from rlyard.agents.mbmpo.model import Model, Rollouts
from rlyard.agents.mbmpo.policy import Actor, MBMPOPolicy, Weights
from rlyard.agents.mbmpo.spaces import check_spaces as check_spaces
from rlyard.data.episodes import Dataset, Episode
from rlyard.learning.acting import for_acting
from rlyard.learning.collector import Collector
from rlyard.learning.fit import Loop
from rlyard.learning.metrics import Log, as_numbers, no_log
from rlyard.learning.resuming import BEST, move_weights
from rlyard.learning.scaling import Interface
from rlyard.learning.trainer import Intervals, Metrics, Progress, State, Trainer
from rlyard.learning.validation import Judge
from rlyard.system.devices import choose_device
from rlyard.system.errors import UserError
from rlyard.system.seeding import stream, stream_seed
from rlyard.tasks.formulas import Formulas
from rlyard.tasks.gymnasium.env import as_batch
from rlyard.tasks.interface import BatchEnv

_FEWEST_STEPS = 10
_BASELINE_UPDATES, _BASELINE_BATCH, _BASELINE_RATE = 8, 1024, 0.003  # For each meta-step.
_LARGEST_GRADIENT = 1.0


class MBMPOTrainer(Trainer):
    """MB-MPO's trainer. A step is one iteration, and training starts from any offline `data`."""

    unit = "iteration"
    intervals = Intervals(log=1, validate=1)

    def __init__(
        self, env: BatchEnv, config: MBMPOConfig, data: Dataset | None, seed: int, device: str
    ) -> None:
        super().__init__()
        self.env, self.config, self.total = env, config, config.iterations
        context, data = env.context, data.with_known_outcomes() if data else None
        check_spaces(context)
        interface = Interface.in_context(context, config.observations)
        if data and Interface.of(data, config.observations) != interface:
            raise UserError("The data has other observations or actions than the environment.")
        if max(config.steps, data.whole_transitions().steps if data else 0) < _FEWEST_STEPS:
            raise UserError(
                f"MB-MPO needs data to start from, or steps of {_FEWEST_STEPS} or more."
            )

        self._seed = seed
        torch.manual_seed(stream_seed(seed, "weights"))
        self.actor = actor = Actor(config, interface)
        actor.limit_to(context.action_space)
        self.model = Model(actor, getattr(self.env, "formulas", Formulas()))
        self.baseline = Baseline(actor)
        self._conditions = data.conditions if data else {}
        parts = {"actor": actor, "model": self.model, "baseline": self.baseline}
        self.networks = nn.ModuleDict(parts).to(choose_device(device))
        self.optimizers = {
            "meta": torch.optim.Adam(actor.parameters(), config.meta_learning_rate, fused=True),
            "baseline": torch.optim.Adam(self.baseline.parameters(), _BASELINE_RATE, fused=True),
            **self.model.optimizers,
        }
        self._collector, self._offline_steps = Collector(self.env), 0
        self._data: Transitions | None = None
        # The returns and lengths of the real episodes that ended in the last iteration.
        self.last_episodes: tuple[list[float], list[int]] = [], []
        if data and data.steps:
            self._add(data.episodes)
            self._offline_steps = data.steps

    @property
    def data(self) -> Transitions:
        if self._data is None:
            raise UserError("MB-MPO has no real steps yet.")
        return self._data

    @property
    def log_step(self) -> int:
        return self.env_steps

    def current_policy(self) -> MBMPOPolicy:
        return MBMPOPolicy(self.actor, self._conditions)

    def step(self) -> Metrics:
        metrics = self._collect()
        if not self.position:  # This scale then stays, so that the policy keeps its meaning.
            self.actor.features.fit(self.data.states.to(self.actor.device))
        self._use_stream("model")
        metrics |= self.model.fit(self.actor, self.data, self._offline_steps)
        self._use_stream("imagination")
        draw = self.model.draw_starts(self.data, self._offline_steps)
        if not self.position:
            self._warm_up_baseline(draw)
        steps = []
        for number in range(self.config.meta_steps):
            self._set_learning_rate(self.position + number / self.config.meta_steps)
            steps.append(self.meta_update(draw))
        steps = as_numbers(steps)
        metrics |= {name: fmean(step[name] for step in steps) for name in steps[0]}
        metrics |= self.measure_adaptation(draw)
        if not self.actor.discrete:
            metrics["policy/deviation"] = self.actor.log_deviation.exp().mean().item()
        self.position += 1
        return metrics

    def _set_learning_rate(self, iterations: float) -> None:
        config = self.config
        fallen = (1 - config.final_learning_rate_share) * min(iterations / config.iterations, 1)
        self.optimizers["meta"].param_groups[0]["lr"] = config.meta_learning_rate * (1 - fallen)

    def _use_stream(self, name: str) -> None:
        """Seed torch for one part of this iteration, independently of the other parts."""
        torch.manual_seed(stream_seed(self._seed, name, self.position))

    def meta_step(self, draw: Callable[[], Tensor]) -> dict[str, float]:
        """Make one update of the meta-policy, and return its metrics as numbers."""
        return as_numbers([self.meta_update(draw)])[0]

    def meta_update(self, draw: Callable[[], Tensor]) -> dict[str, Any]:
        """Roll out, adapt, roll out again, and improve what the adapted policies earn."""
        actor, optimizer = self.actor, self.optimizers["meta"]
        before, adapted = self._adapt(draw)
        rollouts = self._imagine(adapted, draw())
        after, targets = to_samples(actor, adapted, rollouts, self.baseline)
        for _ in range(self.config.meta_epochs):
            loss, ratios = meta_loss(actor, before, after)
            optimizer.zero_grad()
            loss.backward()
            norm = nn.utils.clip_grad_norm_(actor.parameters(), _LARGEST_GRADIENT)
            optimizer.step()
        return {
            "meta/gradient_norm": norm,
            "meta/clipped_share": ((ratios - 1).abs() > self.config.clip).float().mean(),
            "meta/baseline_error": self._fit_baseline(after, targets, rollouts.alive),
        }

    def measure_adaptation(self, draw: Callable[[], Tensor]) -> dict[str, float]:
        """Return the imagined return before and after adapting, from the same starts and noise."""
        _, adapted = self._adapt(draw)
        paths, members = draw(), self.config.ensemble.members
        with torch.random.fork_rng([paths.device] if paths.is_cuda else []):
            before = self._imagine(self.actor.weights(members), paths).mean_return()
        after = self._imagine(adapted, paths).mean_return()
        return {"imagined/return_before": before, "imagined/return_after": after}

    def _imagine(self, weights: Weights, paths: Tensor) -> Rollouts:
        return self.model.imagine(self.actor, weights, paths, self._episodes_end)

    def _adapt(self, draw: Callable[[], Tensor]) -> tuple[Samples, Weights]:
        weights = self.actor.weights(self.config.ensemble.members)
        before, _ = to_samples(self.actor, weights, self._imagine(weights, draw()), self.baseline)
        return before, [each.detach() for each in adapt(self.actor, before)]

    def _warm_up_baseline(self, draw: Callable[[], Tensor]) -> None:
        """Pretrain the baseline, or the first meta-steps see no value beyond the horizon."""
        weights = self.actor.weights(self.config.ensemble.members)
        for round_ in range(self.config.warm_up):
            rollouts = self._imagine(weights, draw())
            if not round_:
                returns = (rollouts.alive * rollouts.rewards).sum(1)
                self.baseline.unit.fill_(returns.square().mean().sqrt().item() or 1.0)
            samples, targets = to_samples(self.actor, weights, rollouts, self.baseline)
            self._fit_baseline(samples, targets, rollouts.alive)

    def _fit_baseline(self, samples: Samples, targets: Tensor, alive: Tensor) -> Tensor:
        features, targets, alive = samples.features.flatten(0, 1), targets.ravel(), alive.ravel()
        shape = (_BASELINE_UPDATES, _BASELINE_BATCH)
        for rows in torch.randint(len(targets), shape, device=targets.device):
            errors = (self.baseline(features[rows]) - targets[rows]) / self.baseline.unit
            loss = (alive[rows] * errors.square()).mean()
            self.optimizers["baseline"].zero_grad()
            loss.backward()
            self.optimizers["baseline"].step()
        return loss.detach()

    def _collect(self) -> dict[str, float]:
        """Collect real steps, in which each member's adapted policy takes an equal turn."""
        steps, members = self.config.steps, self.config.ensemble.members
        if not steps:
            return {}
        adapted: Weights = self.actor.weights(members)  # At first there is nothing to adapt to.
        if self.position:
            self._use_stream("adaptation")
            _, adapted = self._adapt(self.model.draw_starts(self.data, self._offline_steps))
        episodes: list[Episode] = []
        returns: list[float] = []
        episode_seeds = stream(self._seed, "environment", self.position)
        self._use_stream("noise")
        actor = for_acting(self.actor)
        adapted = [each.to(actor.device) for each in adapted]
        for k in range(members):
            act = partial(self._explore, actor, [each[k : k + 1] for each in adapted])
            turn = steps * (k + 1) // members - sum(map(len, episodes))
            played, earned = self._collector.collect(act, turn, episode_seeds)
            episodes, returns = episodes + played, returns + earned
        self._add(episodes)
        self.last_episodes = (
            returns,
            self._collector.lengths[len(self._collector.lengths) - len(returns) :],
        )
        metrics = {"real/reward": fmean(np.concatenate([each.rewards for each in episodes]))}
        return metrics | {"real/return": fmean(returns)} if returns else metrics

    @torch.no_grad()
    def _explore(self, actor: Actor, weights: Weights, observations: np.ndarray) -> np.ndarray:
        features = actor.features(actor.states(observations).to(actor.device))
        mask = self.env.context.action_mask()
        return actor.for_environment(actor.sample(weights, features[None], mask)[0])

    def _add(self, episodes: list[Episode]) -> None:
        torch.manual_seed(stream_seed(self._seed, "held out", self.env_steps))
        new = Transitions.of(episodes, self.actor)
        if self._data is None:
            self.model.check_formulas(self.actor, new)
        self._use(new if self._data is None else self._data.plus(new))
        self.env_steps += len(new.rewards)

    def _use(self, data: Transitions) -> None:
        self._data, self._episodes_end = data, bool(data.terminals.any())

    def _layout(self) -> dict[str, object]:
        """Return what the stored columns mean, so that another task's checkpoint is refused."""
        return self.actor.interface.model_dump(mode="json") | {"predicted": self.model.predicted}

    def state(self) -> State:
        """Return the counters, and every real transition."""
        tensors = {} if self._data is None else self._data._asdict()
        tensors["episode_actions"] = torch.from_numpy(self._collector.history)
        counts = {
            "iterations": self.position,
            "env_steps": self.env_steps,
            "offline_steps": self._offline_steps,
        }
        notes = {
            "progress": asdict(self.progress) | counts,
            "seed": self._seed,
            "episode_seed": self._collector.seed,
            "conditions": self._conditions,
            "layout": self._layout(),
        }
        return State(notes, tensors)

    def check_notes(self, notes: dict[str, Any], path: Path) -> None:
        if notes.get("layout") != self._layout():
            raise UserError(
                f"{path} is not a checkpoint of MB-MPO on these observations and actions."
            )

    def restore(self, state: State, /) -> None:
        notes, tensors = state
        counts = dict(notes["progress"])
        self.position, self.env_steps = counts.pop("iterations"), counts.pop("env_steps")
        self._offline_steps = counts.pop("offline_steps")
        self.progress, self._conditions = Progress(**counts), notes["conditions"]
        self._seed, self._collector, self._data = notes["seed"], Collector(self.env), None
        if len(actions := tensors.pop("episode_actions").numpy()):
            self._collector.catch_up(notes["episode_seed"], actions)
        if tensors:
            self._use(Transitions(**tensors))

    def upgrade_checkpoint(self, tensors: dict[str, Tensor], notes: dict[str, Any]) -> None:
        move_weights(tensors, "best.", BEST)
        notes.setdefault("seed", self._seed)


class MBMPO(MBMPOTrainer):
    """MB-MPO as a library. `env` is a Gymnasium environment, its id, or a `BatchEnv`."""

    def __init__(
        self,
        env: BatchEnv | gymnasium.Env | str,
        config: MBMPOConfig | None = None,
        data: Dataset | None = None,
        judge: Judge | None = None,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        super().__init__(as_batch(env), config or MBMPOConfig(), data, seed, device)
        self.judge, self._loop = judge, Loop(self, judge)

    @property
    def policy(self) -> MBMPOPolicy:
        """Return the meta-policy that `judge` scored best, or the latest if there is no judge."""
        return self._loop.policy

    def train(
        self, log: Log = no_log, checkpoint: str | os.PathLike[str] | None = None
    ) -> MBMPOPolicy:
        """Run the remaining iterations, resuming from the file `checkpoint` if it exists."""
        file = Path(checkpoint) if checkpoint else None
        self._loop.begin(file)
        return self._loop.run(log, file)

    def iterate(self) -> Metrics:
        """Run one iteration, and return its metrics."""
        return self._loop.advance()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint with every network, normaliser and optimiser, and all real steps."""
        self._loop.save(Path(path))

    def restore(self, path: State | str | os.PathLike[str]) -> None:
        """Resume from a `State`, or from a checkpoint's path."""
        if isinstance(path, State):
            super().restore(path)
        else:
            self._loop.restore(Path(path))
