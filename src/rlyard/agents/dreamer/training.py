"""The loop: fill the replay, pretrain, then act and learn by turns. It resumes exactly."""

from __future__ import annotations

import copy
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlyard.agents.dreamer import open_loop
from rlyard.agents.dreamer.agent import Agent
from rlyard.agents.dreamer.config import DreamerConfig
from rlyard.agents.dreamer.episode_log import EpisodeLog
from rlyard.agents.dreamer.experience import Recorder, Tally, fits, from_recording
from rlyard.agents.dreamer.policy import DreamerPolicy, perceive, play_at_most, with_noise
from rlyard.agents.dreamer.replay import Arrays, Replay
from rlyard.agents.dreamer.rssm import State
from rlyard.agents.dreamer.schedule import Schedule
from rlyard.agents.judging import Judge
from rlyard.data.episodes import Dataset
from rlyard.system.checkpoints import load_checkpoint, load_extras, save_checkpoint
from rlyard.system.devices import choose_device
from rlyard.system.errors import UserError
from rlyard.system.files import remove_partial_files
from rlyard.system.seeding import stream, stream_seed
from rlyard.tasks.interface import BatchEnv

logger = logging.getLogger(__name__)

CHECKPOINT, EPISODES = "checkpoint.safetensors", "train_episodes"
_LARGE_CHECKPOINT, _SECONDS_BETWEEN_LARGE_CHECKPOINTS = 50_000_000, 600


class Clock(NamedTuple):
    frames: int  # The environment's own steps, online.
    updates: int


# Gets numbers, and videos as (time, height, width, 3) bytes.
Log = Callable[[Clock, dict[str, Any]], None]


@dataclass(frozen=True)
class Trained:
    policy: DreamerPolicy
    score: float | None  # The judge's.
    env_steps: int  # Offline and online. Evaluations teach nothing, and are not counted.
    seconds: float  # Those before a resumed checkpoint included.


@dataclass
class Progress:
    offline_steps: int = 0
    offline_episodes: int = 0
    learning: bool = False
    longest_episode: int = 0
    film_next: bool = True
    best_score: float | None = None
    seconds: float = 0.0


def train(
    env: BatchEnv,
    config: DreamerConfig,
    folder: Path,
    data: Dataset | None = None,
    judge: Judge | None = None,
    seed: int = 0,
    device: str = "auto",
    log: Log = lambda clock, metrics: None,
) -> Trained:
    """Train on `data`, and then for `config.steps` in `env`, going on from what `folder` holds."""
    return Run(env, config, folder, data, judge, seed, device, log).finish()


class Run:
    def __init__(
        self,
        env: BatchEnv,
        config: DreamerConfig,
        folder: Path,
        data: Dataset | None,
        judge: Judge | None,
        seed: int,
        device: str,
        log: Log,
    ) -> None:
        if not (config.steps or (data and data.steps)):
            raise UserError(
                "steps is 0 and there is no offline data, so there is nothing to learn."
            )
        if data and data.steps and config.action_repeat > 1:
            raise UserError("action_repeat must be 1 with offline data, which has every step.")
        self._started = time.perf_counter()
        self.env, self.config, self.folder, self.judge, self._log = env, config, folder, judge, log
        torch.manual_seed(stream_seed(seed, "model"))
        self._seed, self.rng = seed, stream(seed, "sampler")
        self.agent = agent = Agent(config, env.context, choose_device(device))
        conditions = data.conditions if data else None
        self.policy = DreamerPolicy(agent.model, agent.behaviour.actor, conditions)
        self.best = copy.deepcopy(self.policy) if judge else self.policy
        self._saved = nn.ModuleDict(
            {"agent": agent} | ({"best": self.best.networks} if judge else {})
        )
        self.recorder = Recorder(env, agent.model, seed, self._store, self._log_episode)
        self.progress, self.schedule, self._next_save = Progress(), Schedule(), 0.0
        self._memory: tuple[State, Tensor] | None = None  # The last state, and the action in it.
        self._recent: dict[str, list[float]] = defaultdict(list)
        if (folder / CHECKPOINT).exists():
            self._restore()
        elif data:
            self.replay = Replay(folder / EPISODES, config.replay)
            self._add_offline(data)
        else:
            self._adopt_episodes()
        remove_partial_files(folder)
        self._last_log = time.perf_counter(), self.recorder.tally.frames

    @property
    def steps(self) -> int:
        return self.recorder.tally.steps

    @property
    def exploring(self) -> bool:
        return not self.config.expl_until or self.steps < self.config.expl_until

    def finish(self) -> Trained:
        config, progress, schedule = self.config, self.progress, self.schedule
        while True:
            filled = progress.offline_steps + self.steps >= config.prefill
            over = self.steps >= config.steps
            has_data = self.replay.episodes or self.recorder.ongoing()
            if not progress.learning and (filled or over) and has_data:
                self._start_learning()
            elif progress.learning and schedule.wants_update(config):
                self._update()
            elif over and progress.learning:
                break
            else:
                earning, before = filled and progress.learning, self.steps
                explores_randomly = config.expl_behavior.lower() == "random" and self.exploring
                self._act(randomly=explores_randomly or not earning)
                schedule.count_steps(self.steps - before, earning, config)
            if not schedule.owed:
                self._attend()
        self._attend(ending=True)
        env_steps = progress.offline_steps + self.recorder.tally.frames
        return Trained(self.best, progress.best_score, env_steps, self._seconds())

    def _adopt_episodes(self) -> None:
        """Start new networks on the replay of an earlier run, whose checkpoint is gone."""
        self.replay = Replay.as_left(self.folder / EPISODES, self.config.replay)
        for episode in self.replay.episodes[:1]:
            if not fits(self.agent.model, episode):
                raise UserError(
                    f"{self.folder / EPISODES} holds other observations or actions. "
                    "Use a new folder."
                )
            logger.warning("Starting from the %d steps in %s.", self.replay.steps, EPISODES)
        steps = self.replay.steps
        self.recorder.tally = Tally(steps, steps * self.config.action_repeat, self.replay.span[1])

    def _add_offline(self, data: Dataset) -> None:
        for episode in data.episodes:
            for piece in episode.pieces(self.config.replay.piece):
                self.replay.add(from_recording(self.agent.model, piece))
            self.progress.offline_steps += len(episode)
        self.progress.offline_episodes = self.replay.span[1]
        if lost := self.progress.offline_steps - self.replay.steps:
            logger.warning("replay.capacity has no room for the data's first %d steps.", lost)

    def _store(self, piece: Arrays) -> None:
        self.replay.add(piece)

    def _start_learning(self) -> None:
        self.recorder.cut()
        if self.config.standardise:
            self.agent.fit_scales(self.replay.episodes)
        ends = any(episode["is_terminal"][-1] for episode in self.replay.episodes)
        if ends and not self.config.pred_discount:
            logger.warning("Episodes end here, but with pred_discount false the agent can't know.")
        self.progress.learning = True

    @torch.no_grad()
    def _act(self, randomly: bool) -> None:
        agent, recorder, model = self.agent, self.recorder, self.agent.model
        if recorder.between_episodes:
            recorder.reset(self.progress.film_next)
            self._memory, self.progress.film_next = None, False
        actor = agent.behaviour.actor
        if randomly:
            shape = (self.env.context.batch_size, model.action_scale.size)
            draws = stream(self._seed, "random actions", self.steps).uniform(-1, 1, shape)
            actions = draws == draws.max(1, keepdims=True) if actor.discrete else draws
            self._memory = None
            recorder.step(actions.astype(np.float32))
            return
        if agent.explorer and self.exploring:
            actor = agent.explorer.behaviour.actor
        generator = torch.Generator(model.device)
        generator.manual_seed(stream_seed(self._seed, "policy", self.steps))
        state = perceive(model, self._memory, recorder.observations, generator=generator)
        action = actor(state.features).sample(generator)
        action = with_noise(action, self.config.expl_noise, actor.discrete, generator)
        self._memory = state, action
        recorder.step(action.cpu().numpy())

    def _sample(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        ongoing = self.recorder.ongoing() if self.config.replay.ongoing else []
        return self.replay.sample(self.config.dataset, rng, ongoing, self.progress.offline_episodes)

    def _update(self) -> None:
        self.schedule.count_update(self.config)
        metrics = self.agent.update(self._sample(self.rng), self.schedule.updates, self.exploring)
        for name, value in metrics.items():
            self._recent[name].append(value)

    def _attend(self, ending: bool = False) -> None:
        """Evaluate, log and save, if it is time to."""
        config, progress, schedule = self.config, self.progress, self.schedule
        if self.judge:
            evaluates = schedule.is_due(schedule.evaluated_at, config.eval_every, ending)
            evaluates |= ending and progress.best_score is None
        else:  # The training environment is the only one, and must first finish its episode.
            evaluates = schedule.is_due(schedule.evaluated_at, config.eval_every)
            evaluates &= self.recorder.between_episodes
        if evaluates:
            schedule.evaluated_at = schedule.work
            if progress.learning:
                self._evaluate()
        if logs := schedule.is_due(schedule.logged_at, config.log_every, ending):
            schedule.logged_at, progress.film_next = schedule.work, True
            self._log_training()
        if evaluates or ending or (logs and time.monotonic() >= self._next_save):
            self._save()

    def _evaluate(self) -> None:
        config, progress = self.config, self.progress
        if self.judge:
            score = self.judge.score(self.policy)
            self._emit({"validation/score": score})
            if self.judge.prefers(score, progress.best_score):
                progress.best_score = score
                self.best.networks.load_state_dict(self.policy.networks.state_dict())
        elif config.eval_eps and config.steps:
            # A policy that doesn't explore may never finish an episode that exploration would.
            limit = config.time_limit or max(10 * progress.longest_episode, 1000)
            played = [
                play_at_most(self.env, self.policy, limit, 2**31 + n)
                for n in range(config.eval_eps)
            ]
            self._emit(dict(zip(("eval_return", "eval_length"), np.mean(played, 0), strict=True)))

    def _emit(self, metrics: dict[str, Any]) -> None:
        self._log(Clock(self.recorder.tally.frames, self.schedule.updates), metrics)

    def _replay_statistics(self) -> dict[str, int]:
        return {
            "total_steps": self.progress.offline_steps + self.steps,
            "total_episodes": self.recorder.tally.episodes,
            "loaded_steps": self.replay.steps,
            "loaded_episodes": len(self.replay.episodes),
        }

    def _log_episode(self, episode: EpisodeLog) -> None:
        summary = episode.summary()
        self.progress.longest_episode = max(self.progress.longest_episode, summary["length"])
        self._emit(summary | self._replay_statistics())

    def _log_training(self) -> None:
        metrics = {name: fmean(values) for name, values in self._recent.items()}
        self._recent.clear()
        if metrics:  # With a generator of its own, so that logging leaves training as it was.
            sequences = self._sample(stream(self._seed, "report", self.schedule.updates))
            metrics |= open_loop.report(self.agent.model, sequences)
        (then, before), frames = self._last_log, self.recorder.tally.frames
        self._last_log = time.perf_counter(), frames
        metrics["fps"] = (frames - before) / (self._last_log[0] - then)
        self._emit(metrics | self._replay_statistics() | {"updates": self.schedule.updates})

    def _seconds(self) -> float:
        return time.perf_counter() - self._started

    def _save(self) -> None:
        self.progress.seconds = self._seconds()
        recorder, actions = self.recorder.state()
        extras = {"actions": torch.from_numpy(actions)}
        if self._memory:
            extras |= self._memory[0]._asdict() | {"action": self._memory[1]}
        notes = {
            "progress": asdict(self.progress),
            "schedule": asdict(self.schedule),
            "recorder": recorder,
            "replay": self.replay.span,
            "sampler": self.rng.bit_generator.state,
        }
        save_checkpoint(
            self.folder / CHECKPOINT, self._saved, self.agent.optimizers(), notes, extras
        )
        self.replay.tidy()
        if (self.folder / CHECKPOINT).stat().st_size > _LARGE_CHECKPOINT:
            self._next_save = time.monotonic() + _SECONDS_BETWEEN_LARGE_CHECKPOINTS

    def _restore(self) -> None:
        path, device = self.folder / CHECKPOINT, self.agent.model.device
        notes, extras = (
            load_checkpoint(path, self._saved, self.agent.optimizers()),
            load_extras(path),
        )
        self.progress, self.schedule = Progress(**notes["progress"]), Schedule(**notes["schedule"])
        self.rng.bit_generator.state = notes["sampler"]
        self._started -= self.progress.seconds
        self.replay = Replay(self.folder / EPISODES, self.config.replay, notes["replay"])
        self.recorder.catch_up(notes["recorder"], extras["actions"].numpy())
        if "action" in extras:
            state = State(*(extras[name].to(device) for name in State._fields))
            self._memory = state, extras["action"].to(device)
        logger.warning("Going on from step %d, update %d.", self.steps, self.schedule.updates)
