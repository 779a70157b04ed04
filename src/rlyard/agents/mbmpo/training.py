"""The paper's algorithm 1: collect real steps, fit the ensemble, then meta-learn inside it."""

from __future__ import annotations

import copy
import logging
import math
import os
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor, nn

from rlyard.agents.features import Interface
from rlyard.agents.judging import Judge
from rlyard.agents.mbmpo.config import MBMPOConfig
from rlyard.agents.mbmpo.experience import Collector, Transitions
from rlyard.agents.mbmpo.meta import Baseline, Samples, adapt, meta_loss, to_samples
from rlyard.agents.mbmpo.model import Model, Rollouts
from rlyard.agents.mbmpo.policy import Actor, MBMPOPolicy, Weights
from rlyard.data.episodes import Dataset, Episode
from rlyard.system.checkpoints import load_checkpoint, load_extras, load_notes, save_checkpoint
from rlyard.system.devices import choose_device
from rlyard.system.errors import UnsupportedSpaceError, UserError
from rlyard.system.seeding import stream, stream_seed
from rlyard.tasks.formulas import Formulas
from rlyard.tasks.gymnasium import as_batch
from rlyard.tasks.interface import BatchEnv, Context

logger = logging.getLogger(__name__)

_FEWEST_STEPS = 10
_BASELINE_UPDATES, _BASELINE_BATCH, _BASELINE_RATE = 8, 1024, 0.003  # For each meta-step.
_LARGEST_GRADIENT = 1.0


def check_spaces(context: Context) -> None:
    actions, observations = context.action_space, context.observation_space
    if not (
        isinstance(actions, Discrete) or (isinstance(actions, Box) and len(actions.shape) == 1)
    ):
        cure = (
            " Flatten the actions with a wrapper, or give each row to an agent of train_marl, "
            "the multi-agent stage."
        )
        raise UnsupportedSpaceError(
            f"MB-MPO needs actions in a one-dimensional Box or a Discrete space, not {actions}."
            + cure * isinstance(actions, Box)
        )
    if isinstance(actions, Box) and not np.issubdtype(actions.dtype, np.floating):
        raise UnsupportedSpaceError(f"MB-MPO needs a Box of floats, not {actions}. Use Discrete.")
    if isinstance(observations, Box) and len(observations.shape) > 2:
        raise UnsupportedSpaceError(
            f"MB-MPO models states, not images such as {observations}. Use Dreamer."
        )


@dataclass
class Progress:
    iterations: int = 0
    env_steps: int = 0  # Offline and online. Evaluations teach nothing, and are not counted.
    offline_steps: int = 0
    best_score: float | None = None  # The judge's.
    seconds: float = 0.0


class MBMPO:
    """`env` is a Gymnasium environment, its id, or a `BatchEnv`. It starts from `data`, if any.

    `policy` is the result: the meta-policy that `judge` scored best, or without one the latest.
    """

    def __init__(
        self,
        env: BatchEnv | gymnasium.Env | str,
        config: MBMPOConfig | None = None,
        data: Dataset | None = None,
        judge: Judge | None = None,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        self.env, self.config, self.judge = as_batch(env), config or MBMPOConfig(), judge
        config, context = self.config, self.env.context
        check_spaces(context)
        spaces = context.observation_space, context.action_space
        own = Dataset([], *spaces, context.observation_names, dict(context.periods))
        interface = Interface.of(own, config.observations)
        if data and Interface.of(data, config.observations) != interface:
            raise UserError("The data has other observations or actions than the environment.")
        if max(config.steps, data.steps if data else 0) < _FEWEST_STEPS:
            raise UserError(
                f"MB-MPO needs data to start from, or steps of {_FEWEST_STEPS} or more."
            )

        self._seed = seed
        torch.manual_seed(stream_seed(seed, "weights"))
        self.actor = actor = Actor(config, interface)
        actor.limit_to(context.action_space)
        self.model = Model(actor, getattr(self.env, "formulas", Formulas()))
        self.baseline = Baseline(actor)
        self.policy = MBMPOPolicy(copy.deepcopy(actor), data.conditions if data else None)
        parts = {"actor": actor, "model": self.model, "baseline": self.baseline}
        self._networks = nn.ModuleDict(parts | {"best": self.policy.actor})
        self._networks.to(choose_device(device))
        self.optimizers: dict[str, torch.optim.Optimizer] = {
            "meta": torch.optim.Adam(actor.parameters(), config.meta_learning_rate, fused=True),
            "baseline": torch.optim.Adam(self.baseline.parameters(), _BASELINE_RATE, fused=True),
            **self.model.optimizers,
        }
        self.progress, self._collector = Progress(), Collector(self.env)
        self._data: Transitions | None = None
        if data and data.steps:
            self._add(data.episodes)
            self.progress.offline_steps = data.steps

    @property
    def data(self) -> Transitions:
        if self._data is None:
            raise UserError("MB-MPO has no real steps yet.")
        return self._data

    def train(
        self,
        log: Callable[[int, dict[str, float]], None] = lambda env_steps, metrics: None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> MBMPOPolicy:
        """Run the remaining iterations, going on from the file `checkpoint` if it exists."""
        if checkpoint and Path(checkpoint).exists():
            self.restore(checkpoint)
            logger.warning("Going on from iteration %d.", self.progress.iterations)
        while self.progress.iterations < self.config.iterations:
            metrics = self.iterate()
            log(self.progress.env_steps, metrics)
            if checkpoint:
                self.save(checkpoint)
        return self.policy

    def iterate(self) -> dict[str, float]:
        """One iteration. Returns its metrics."""
        started, progress = time.perf_counter(), self.progress
        metrics = self._collect()
        if not progress.iterations:  # This scale then stays, so that the policy keeps its meaning.
            self.actor.features.fit(self.data.states.to(self.actor.device))
        self._use_stream("model")
        metrics |= self.model.fit(self.actor, self.data, progress.offline_steps)
        self._use_stream("imagination")
        draw = self.model.draw_starts(self.data, progress.offline_steps)
        if not progress.iterations:
            self._warm_up_baseline(draw)
        steps = [self.meta_step(draw) for _ in range(self.config.meta_steps)]
        metrics |= {name: fmean(step[name] for step in steps) for name in steps[0]}
        metrics |= self.measure_adaptation(draw)
        if not self.actor.discrete:
            metrics["policy/deviation"] = self.actor.log_deviation.exp().mean().item()
        metrics |= self._keep_if_best()
        progress.iterations += 1
        progress.seconds += time.perf_counter() - started
        return metrics

    def _use_stream(self, name: str) -> None:
        """Give torch's next draws to one part of this iteration, whatever the others drew."""
        torch.manual_seed(stream_seed(self._seed, name, self.progress.iterations))

    def meta_step(self, draw: Callable[[], Tensor]) -> dict[str, float]:
        """Roll out, adapt, roll out again, and improve what the adapted policies earn."""
        actor, optimizer = self.actor, self.optimizers["meta"]
        before, adapted = self._adapt(draw)
        rollouts = self._imagine(adapted, draw())
        after, targets = to_samples(actor, adapted, rollouts, self.baseline)
        for _ in range(self.config.meta_epochs):
            loss, ratios = meta_loss(actor, before, after)
            optimizer.zero_grad()
            loss.backward()
            norm = nn.utils.clip_grad_norm_(actor.parameters(), _LARGEST_GRADIENT).item()
            if not math.isfinite(norm):
                raise FloatingPointError("MB-MPO diverged. Lower its two learning rates.")
            optimizer.step()
        return {
            "meta/gradient_norm": norm,
            "meta/clipped_share": ((ratios - 1).abs() > self.config.clip).float().mean().item(),
            "meta/baseline_error": self._fit_baseline(after, targets, rollouts.alive),
        }

    def measure_adaptation(self, draw: Callable[[], Tensor]) -> dict[str, float]:
        """Both returns are from the same starts and noise, which the inner step has not seen."""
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
        """Otherwise the first meta-steps see no value beyond the horizon, and learn to cash in."""
        weights = self.actor.weights(self.config.ensemble.members)
        for round_ in range(self.config.warm_up):
            rollouts = self._imagine(weights, draw())
            if not round_:
                returns = (rollouts.alive * rollouts.rewards).sum(1)
                self.baseline.unit.fill_(returns.square().mean().sqrt().item() or 1.0)
            samples, targets = to_samples(self.actor, weights, rollouts, self.baseline)
            self._fit_baseline(samples, targets, rollouts.alive)

    def _fit_baseline(self, samples: Samples, targets: Tensor, alive: Tensor) -> float:
        features, targets, alive = samples.features.flatten(0, 1), targets.ravel(), alive.ravel()
        shape = (_BASELINE_UPDATES, _BASELINE_BATCH)
        for rows in torch.randint(len(targets), shape, device=targets.device):
            errors = (self.baseline(features[rows]) - targets[rows]) / self.baseline.unit
            loss = (alive[rows] * errors.square()).mean()
            self.optimizers["baseline"].zero_grad()
            loss.backward()
            self.optimizers["baseline"].step()
        return loss.item()

    def _collect(self) -> dict[str, float]:
        """Each member's adapted policy takes an equal turn in the real environment."""
        steps, members = self.config.steps, self.config.ensemble.members
        if not steps:
            return {}
        adapted: Weights = self.actor.weights(members)  # At first there is nothing to adapt to.
        if self.progress.iterations:
            self._use_stream("adaptation")
            _, adapted = self._adapt(self.model.draw_starts(self.data, self.progress.offline_steps))
        episodes: list[Episode] = []
        returns: list[float] = []
        episode_seeds = stream(self._seed, "environment", self.progress.iterations)
        self._use_stream("noise")
        for k in range(members):
            act = partial(self._explore, [each[k : k + 1] for each in adapted])
            turn = steps * (k + 1) // members - sum(map(len, episodes))
            played, earned = self._collector.collect(act, turn, episode_seeds)
            episodes, returns = episodes + played, returns + earned
        self._add(episodes)
        metrics = {"real/reward": fmean(np.concatenate([each.rewards for each in episodes]))}
        return metrics | {"real/return": fmean(returns)} if returns else metrics

    @torch.no_grad()
    def _explore(self, weights: Weights, observations: np.ndarray) -> np.ndarray:
        actor = self.actor
        features = actor.features(actor.states(observations).to(actor.device))
        return actor.for_environment(actor.sample(weights, features[None])[0])

    def _add(self, episodes: list[Episode]) -> None:
        torch.manual_seed(stream_seed(self._seed, "held out", self.progress.env_steps))
        new = Transitions.of(episodes, self.actor)
        if self._data is None:
            self.model.check_formulas(self.actor, new)
        self._use(new if self._data is None else self._data.plus(new))
        self.progress.env_steps += len(new.rewards)

    def _use(self, data: Transitions) -> None:
        self._data, self._episodes_end = data, bool(data.terminals.any())

    def _keep_if_best(self) -> dict[str, float]:
        metrics = {}
        if self.judge:
            score = metrics["validation/score"] = float(self.judge.score(MBMPOPolicy(self.actor)))
            if not self.judge.prefers(score, self.progress.best_score):
                return metrics
            self.progress.best_score = score
        self.policy.actor.load_state_dict(self.actor.state_dict())
        return metrics

    def _layout(self) -> dict[str, object]:
        """What the stored columns mean."""
        return self.actor.interface.model_dump(mode="json") | {"predicted": self.model.predicted}

    def save(self, path: str | os.PathLike[str]) -> None:
        """A checkpoint: every network, normaliser and optimiser, and all real steps."""
        extras = {} if self._data is None else self._data._asdict()
        extras["episode_actions"] = torch.from_numpy(np.array(self._collector.actions))
        notes = {
            "progress": asdict(self.progress),
            "seed": self._seed,
            "episode_seed": self._collector.seed,
            "conditions": self.policy.conditions,
            "layout": self._layout(),
        }
        save_checkpoint(Path(path), self._networks, self.optimizers, notes, extras)

    def restore(self, path: str | os.PathLike[str]) -> None:
        if load_notes(Path(path)).get("layout") != self._layout():
            raise UserError(
                f"{path} is not a checkpoint of MB-MPO on these observations and actions."
            )
        notes = load_checkpoint(Path(path), self._networks, self.optimizers)
        extras = load_extras(Path(path))
        self.progress, self.policy.conditions = Progress(**notes["progress"]), notes["conditions"]
        self._seed = notes.get("seed", self._seed)  # Release 0.1 didn't store it.
        self._collector, self._data = Collector(self.env), None
        if len(actions := extras.pop("episode_actions").numpy()):
            self._collector.catch_up(notes["episode_seed"], actions)
        if extras:
            self._use(Transitions(**extras))
