"""The paper's algorithm 1: collect real steps, fit the ensemble, then meta-learn inside it.

A checkpoint holds every real step, and a resumed run repeats the unfinished episode's actions from
its seed. So on a CPU it ends as an unbroken run would, if the environment repeats itself.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import gymnasium
import numpy as np
import torch
from torch import Tensor, nn

from rlyard.agents.mbmpo import measures
from rlyard.agents.mbmpo.baseline import Baseline
from rlyard.agents.mbmpo.config import MBMPOConfig
from rlyard.agents.mbmpo.deterministic import DeterministicModel
from rlyard.agents.mbmpo.experience import Transitions
from rlyard.agents.mbmpo.masks import MaskModel
from rlyard.agents.mbmpo.meta import MetaLearner, Samples, to_samples
from rlyard.agents.mbmpo.model import Model, Rollouts
from rlyard.agents.mbmpo.novelty import LANDMARKS, has_finding, novelty
from rlyard.agents.mbmpo.policy import Actor, MBMPOPolicy, Weights
from rlyard.agents.mbmpo.probabilistic import ProbabilisticModel
from rlyard.agents.mbmpo.spaces import check_spaces as check_spaces
from rlyard.agents.mbmpo.support import fit_scale
from rlyard.data.episodes import Dataset, Episode
from rlyard.learning.acting import for_acting
from rlyard.learning.collector import Collector
from rlyard.learning.fit import Loop
from rlyard.learning.job import TrainingJob
from rlyard.learning.metrics import Log, as_numbers, no_log
from rlyard.learning.resuming import BEST, move_weights
from rlyard.learning.scaling import Interface, masked
from rlyard.learning.starting import CRITIC_SHARE, hold_still, take_weights
from rlyard.learning.trainer import Intervals, Metrics, Progress, State, Trainer
from rlyard.learning.validation import Judge
from rlyard.system.devices import choose_device
from rlyard.system.errors import UserError
from rlyard.system.seeding import stream, stream_seed
from rlyard.tasks.formulas import Formulas
from rlyard.tasks.gymnasium.env import as_batch
from rlyard.tasks.interface import BatchEnv

_FEWEST_STEPS = 10


class MBMPOTrainer(Trainer):
    """MB-MPO's trainer. A step is one iteration, and training starts from any offline `data`."""

    unit = "iteration"
    intervals = Intervals(log=1, validate=1)
    _fits_scale = True  # False if it fine-tunes a policy, whose scale must stay.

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
        kind = ProbabilisticModel if config.ensemble.probabilistic else DeterministicModel
        self.model: Model = kind(actor, getattr(self.env, "formulas", Formulas()))
        self.baseline = Baseline(actor)
        self._conditions = data.conditions if data else {}
        parts: dict[str, nn.Module] = {
            "actor": actor,
            "model": self.model,
            "baseline": self.baseline,
        }
        self.masks: MaskModel | None = None
        has_mask = actor.discrete and context.batch_size == 1 and context.action_mask() is not None
        if has_mask and config.ensemble.probabilistic:
            self.masks = parts["masks"] = MaskModel(actor)
        self.networks = nn.ModuleDict(parts).to(choose_device(device))
        self._meta = MetaLearner(actor, self.baseline)
        self.optimizers = {
            **self._meta.optimizers,
            **self.model.optimizers,
            **({"masks": self.masks.optimizer} if self.masks else {}),
        }
        self._collector, self._offline_steps = Collector(self.env), 0
        self._data: Transitions | None = None
        self._rounds = config.rounds(len(actor.columns))
        self._round = 0  # Counted over all iterations.
        self._seeks_novelty, self._entropy_bonus = config.novelty_share > 0, config.entropy_bonus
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

    def start_from(self, policy: MBMPOPolicy) -> None:
        """Take over the actor. It waits for the first rounds, since no model is stored with it."""
        take_weights(self.actor, policy.actor)
        self._fits_scale, rounds = False, self._rounds * self.total
        first = min(math.ceil(CRITIC_SHARE * rounds), rounds - 1)
        hold_still([self.optimizers["meta"]], self.actor.parameters(), lambda: self._round < first)

    def step(self) -> Metrics:
        rounds, returns, ended = [], [], len(self._collector.lengths)
        steps, count = self.config.steps, self._rounds
        for number in range(count):
            self._round = count * self.position + number
            rewards, earned = self._collect(steps * (number + 1) // count - steps * number // count)
            rounds.append(rewards | self._learn())
            returns += earned
        self.last_episodes = returns, self._collector.lengths[ended:]
        self.position += 1
        metrics = {
            name: fmean(each[name] for each in rounds if name in each) for name in rounds[-1]
        }
        return metrics | {"real/return": fmean(returns)} if returns else metrics

    def _learn(self) -> dict[str, float]:
        """Fit the members to the real steps, and meta-learn inside them."""
        config, actor, sought_novelty = self.config, self.actor, self._seeks_novelty
        states = self.data.states.to(actor.device)
        if config.rescale and self._fits_scale:
            fit_scale(actor.features.standardise, states[:, : len(actor.features.plain)])
        elif self._fits_scale and not self._round:  # It then stays, to keep the policy's meaning.
            actor.features.fit(states)
        self._choose_reward()
        self._use_stream("model")
        metrics = self.model.fit(actor, self.data, self._offline_steps)
        if self.masks:
            self.masks.fit(actor, self.data)
        self._use_stream("imagination")
        draw = self._draw_starts()
        if not self._round or sought_novelty != self._seeks_novelty:
            if self._round:
                self.baseline.forget()
            self._warm_up_baseline(draw)
        steps = []
        for number in range(config.meta_steps):
            self._set_rates((self._round + number / config.meta_steps) / self._rounds)
            steps.append(self.meta_update(draw))
        steps = as_numbers(steps)
        metrics |= {name: fmean(step[name] for step in steps) for name in steps[0]}
        if (self._round + 1) % self._rounds == 0:
            metrics |= self.measure_adaptation(draw)
        if config.novelty_share:
            metrics["policy/seeks_novelty"] = float(self._seeks_novelty)
        if actor.discrete:
            metrics["policy/entropy"] = measures.choice_entropy(actor, states, self.masks)
        else:
            metrics["policy/deviation"] = actor.log_deviation.exp().mean().item()
        return metrics

    def _choose_reward(self) -> None:
        """Stop seeking novelty at the first finding, or after `novelty_share` of the training.

        While all rewards are the same there is nothing else to seek, so the search then goes on.
        """
        if self._seeks_novelty:
            is_early = self._round < self.config.novelty_share * self._rounds * self.total
            is_blank = bool((self.data.rewards == self.data.rewards[0]).all())
            self._seeks_novelty = (is_early or is_blank) and not has_finding(self.data)

    def _draw_starts(self) -> Callable[[], Tensor]:
        """Prepare for roll-outs, and return a function that draws their starts."""
        if self._seeks_novelty:
            self._visited = self.actor.features(self.data.states.to(self.actor.device))
        return self.model.draw_starts(self.data, self._offline_steps)

    def _set_rates(self, iterations: float) -> None:
        config = self.config
        fallen = (1 - config.final_learning_rate_share) * min(iterations / config.iterations, 1)
        self.optimizers["meta"].param_groups[0]["lr"] = config.meta_learning_rate * (1 - fallen)
        self._entropy_bonus = config.entropy_bonus * (1 - fallen)

    def _use_stream(self, name: str) -> None:
        """Seed torch for one part of this round, independently of the other parts."""
        torch.manual_seed(stream_seed(self._seed, name, self._round))

    def meta_step(self, draw: Callable[[], Tensor]) -> dict[str, float]:
        """Make one update of the meta-policy, and return its metrics as numbers."""
        return as_numbers([self.meta_update(draw)])[0]

    def meta_update(self, draw: Callable[[], Tensor]) -> dict[str, Any]:
        """Roll out, adapt, roll out again, and improve what the adapted policies earn."""
        before, adapted = self._adapt(draw)
        rollouts = self._imagine(adapted, draw())
        return self._meta.improve(before, adapted, rollouts, self._entropy_bonus or None)

    def measure_adaptation(self, draw: Callable[[], Tensor]) -> dict[str, float]:
        """Return the imagined return before and after adapting, from the same starts and noise."""
        _, adapted = self._adapt(draw)
        paths, members = draw(), self.config.ensemble.members
        with torch.random.fork_rng([paths.device] if paths.is_cuda else []):
            before = self._imagine(self.actor.weights(members), paths).mean_return()
        after = self._imagine(adapted, paths).mean_return()
        return {"imagined/return_before": before, "imagined/return_after": after}

    def _imagine(self, weights: Weights, paths: Tensor) -> Rollouts:
        rollouts = self.model.imagine(self.actor, weights, paths, self._episodes_end, self.masks)
        if not self._seeks_novelty:
            return rollouts
        rows = torch.randint(len(self._visited), (LANDMARKS,), device=paths.device)
        return rollouts._replace(rewards=novelty(rollouts.features[:, 1:], self._visited[rows]))

    def _adapt(self, draw: Callable[[], Tensor]) -> tuple[Samples, Weights]:
        weights = self.actor.weights(self.config.ensemble.members)
        return self._meta.adapt(self._imagine(weights, draw()))

    def _warm_up_baseline(self, draw: Callable[[], Tensor]) -> None:
        """Pretrain the baseline, or the first meta-steps see no value beyond the horizon."""
        weights = self.actor.weights(self.config.ensemble.members)
        for number in range(self.config.warm_up):
            rollouts = self._imagine(weights, draw())
            if not number:
                returns = (rollouts.alive * rollouts.rewards).sum(1)
                self.baseline.unit.fill_(returns.square().mean().sqrt().item() or 1.0)
            samples, targets = to_samples(self.actor, weights, rollouts, self.baseline)
            self._meta.fit_baseline(samples, targets, rollouts.alive)

    def _collect(self, steps: int) -> tuple[dict[str, float], list[float]]:
        """Collect real steps, in which each member's adapted policy takes an equal turn.

        Returns a metric, and the returns of the episodes that ended.
        """
        if not steps:
            return {}, []
        members = self.config.ensemble.members
        adapted: Weights = self.actor.weights(members)  # At first there is nothing to adapt to.
        if self._round:
            self._use_stream("adaptation")
            _, adapted = self._adapt(self._draw_starts())
        episodes: list[Episode] = []
        returns: list[float] = []
        masks: list[np.ndarray] = []
        episode_seeds = stream(self._seed, "environment", self._round)
        self._use_stream("noise")
        actor = for_acting(self.actor)
        adapted = [each.to(actor.device) for each in adapted]
        for k in range(members):
            act = partial(self._explore, actor, [each[k : k + 1] for each in adapted], masks)
            turn = steps * (k + 1) // members - sum(map(len, episodes))
            played, earned = self._collector.collect(act, turn, episode_seeds)
            episodes, returns = episodes + played, returns + earned
        self._add(episodes, masks)
        return {"real/reward": fmean(np.concatenate([each.rewards for each in episodes]))}, returns

    @torch.inference_mode()
    def _explore(
        self, actor: Actor, weights: Weights, masks: list[np.ndarray], observations: np.ndarray
    ) -> np.ndarray:
        """Draw real actions, and add any action mask to `masks`."""
        features, penalties = actor.features(actor.states(observations).to(actor.device)), None
        if (mask := self.env.context.action_mask()) is not None:
            penalties = masked(features.new_zeros(mask.shape), mask)
            masks.append(mask[0])
        return actor.for_environment(actor.sample(weights, features[None], penalties)[0])

    def _add(self, episodes: Sequence[Episode], masks: Sequence[np.ndarray] = ()) -> None:
        torch.manual_seed(stream_seed(self._seed, "held out", self.env_steps))
        allowed = None
        if self.masks:
            unknown = np.zeros((sum(map(len, episodes)), self.actor.scale.size), bool)
            allowed = torch.from_numpy(np.array(masks) if masks else unknown)
        new = Transitions.of(episodes, self.actor, allowed)
        if self._data is None:
            self.model.check_formulas(self.actor, new)
        self._use(new if self._data is None else self._data.plus(new))
        self.env_steps += len(new.rewards)

    def _use(self, data: Transitions) -> None:
        self._data, self._episodes_end = data, bool(data.terminals.any())

    def measure(self, job: TrainingJob) -> dict[str, float]:
        env = job.real_validation_env
        return measures.measure(self.actor, self.model, self.masks, self.data, env)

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
            "seeks_novelty": self._seeks_novelty,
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
            # An earlier release kept no masks.
            tensors.setdefault("allowed", torch.zeros(len(tensors["rewards"]), 0, dtype=torch.bool))
            self._use(Transitions(**tensors))
            self.model.notice(self.data)
        self._seeks_novelty = notes.get("seeks_novelty", False)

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
