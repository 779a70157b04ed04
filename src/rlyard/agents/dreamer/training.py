"""Training: fill the replay, pretrain, then act and learn by turns. It resumes exactly."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from rlyard.agents.dreamer import measures, open_loop
from rlyard.agents.dreamer.agent import Agent, Learners
from rlyard.agents.dreamer.config import DreamerConfig
from rlyard.agents.dreamer.episode_log import EpisodeLog
from rlyard.agents.dreamer.experience import Recorder, Tally, fits, from_recording
from rlyard.agents.dreamer.policy import DreamerPolicy, perceive, play_at_most, with_noise
from rlyard.agents.dreamer.replay import Arrays, Replay
from rlyard.agents.dreamer.rssm import State
from rlyard.agents.dreamer.schedule import Schedule
from rlyard.agents.dreamer.search import Search
from rlyard.agents.dreamer.starting import critic_updates
from rlyard.agents.dreamer.task_traits import can_end, changes_slowly, pays_for_surviving
from rlyard.agents.dreamer.world_model import WorldModel
from rlyard.data.episodes import Dataset
from rlyard.learning import trainer
from rlyard.learning.acting import for_acting, refresh
from rlyard.learning.job import TrainingJob
from rlyard.learning.metrics import diverged
from rlyard.learning.resuming import BEST, move_weights
from rlyard.learning.starting import hold_still, take_weights
from rlyard.learning.trainer import Intervals, Metrics, Trainer
from rlyard.learning.validation import Judge
from rlyard.system.devices import choose_device
from rlyard.system.errors import UserError
from rlyard.system.files import remove_partial_files
from rlyard.system.seeding import stream, stream_seed
from rlyard.tasks.interface import BatchEnv

logger = logging.getLogger(__name__)

EPISODES = "train_episodes"


@dataclass
class Progress(trainer.Progress):
    """The loop's counters, and Dreamer's own."""

    offline_steps: int = 0
    offline_episodes: int = 0
    learning: bool = False
    longest_episode: int = 0
    film_next: bool = True
    is_stretched: bool = False  # Whether `imag_stretch` applies.
    pays_for_surviving: bool = False  # Whether `discount_start` applies.
    task_updates: int = 0  # The updates that have trained the task's actor and critic.


class DreamerTrainer(Trainer):
    """Dreamer's trainer. `folder` holds the replay, and `on_episode` gets episode summaries.

    With `evaluates_itself`, it plays evaluation episodes in `env`, between those of training.
    """

    progress: Progress
    _has_start = False  # True if it fine-tunes a policy, which then plays in place of chance.

    def __init__(
        self,
        env: BatchEnv,
        config: DreamerConfig,
        folder: Path,
        data: Dataset | None,
        seed: int,
        device: str,
        on_episode: Callable[[int, Metrics], None],
        evaluates_itself: bool = False,
    ) -> None:
        if data:
            data.check_whole_episodes("Dreamer", "set train_world_model.learns_from to none")
            data = data.with_known_outcomes()
        if not (config.steps or (data and data.steps)):
            raise UserError(
                "steps is 0 and there is no offline data, so there is nothing to learn."
            )
        if data and data.steps and config.action_repeat > 1:
            raise UserError("action_repeat must be 1 with offline data, which has every step.")
        config = config.with_room_to_replay().with_room_for(data.steps if data else 0)
        self.env, self.config, self.folder, self._data = env, config, folder, data
        self._on_episode, self._evaluates_itself = on_episode, evaluates_itself
        self.intervals = Intervals(config.log_every, config.eval_every, config.log_every)
        torch.manual_seed(stream_seed(seed, "model"))
        self._seed, self.rng = seed, stream(seed, "sampler")
        self.agent = Agent(config, env.context, choose_device(device))
        self.networks = nn.ModuleDict({"agent": self.agent})
        self.optimizers = self.agent.optimizers()
        behaviours = [self.agent.explorer.behaviour] if self.agent.explorer else []
        actors = [each.actor for each in (self.agent.behaviour, *behaviours)]
        self._learning: Any = nn.ModuleList([self.agent.model, *actors])
        self._acting: Any = for_acting(self._learning)  # The model, and then the actors.
        self._acting_is_stale = True
        model = cast(WorldModel, self._acting[0])
        self.recorder = Recorder(env, model, seed, self._store, self._log_episode)
        self.progress, self.schedule = Progress(), Schedule()
        self.search = Search() if config.expl_until_found else None
        pretraining = config.pretrain * config.train_every / max(config.train_steps, 1)
        self._total_work = config.steps + pretraining
        self.total = int(self._total_work)
        self._memory: tuple[State, Tensor] | None = None  # The last state, and the action in it.
        self._conditions = data.conditions if data else None

    @property
    def steps(self) -> int:
        return self.recorder.tally.steps

    @property
    def exploring(self) -> bool:
        """Return whether `expl_behavior` plays the episode under way."""
        searches = not self.search or self.search.explorer_plays(self.recorder.tally.resets)
        return searches and self._may_explore

    @property
    def _may_explore(self) -> bool:
        return not self.config.expl_until or self.steps < self.config.expl_until

    @property
    def _learners(self) -> Learners:
        if self.search and self._may_explore:
            return self.search.learners
        return Learners(explorer=self._may_explore)

    @property
    def finished(self) -> bool:
        is_over = self.steps >= self.config.steps and self.progress.learning
        return is_over and not self.schedule.wants_update(self.config)

    @property
    def log_step(self) -> int:
        return self.schedule.updates

    def describe_position(self) -> str:
        return f"step {self.steps}, update {self.schedule.updates}"

    def current_policy(self) -> DreamerPolicy:
        return DreamerPolicy(self.agent.model, self.agent.behaviour.actor, self._conditions)

    def start_from(self, policy: DreamerPolicy) -> None:
        take_weights(self.current_policy().networks, policy.networks)
        self._has_start, behaviour, least = True, self.agent.behaviour, critic_updates(self.config)
        optimizers, weights = behaviour.actor_optimizer.parts, behaviour.actor.parameters()
        hold_still(optimizers, weights, lambda: self.progress.task_updates <= least)

    def start(self) -> None:
        if self._data:
            self.replay = Replay(self.folder / EPISODES, self.config.replay)
            self._add_offline(self._data)
        else:
            self._adopt_episodes()
        self._begin()

    def _begin(self) -> None:
        remove_partial_files(self.folder)
        self._data, self._last_log = None, (time.perf_counter(), self.recorder.tally.frames)
        self._count_env_steps()

    def _count_env_steps(self) -> None:
        self.env_steps = self.progress.offline_steps + self.recorder.tally.frames

    def step(self) -> Metrics:
        """Make one update if one is pending, and otherwise take one step in the environment."""
        config, progress, schedule, metrics = self.config, self.progress, self.schedule, {}
        filled = progress.offline_steps + self.steps >= config.prefill
        may_learn = not progress.learning and (filled or self.steps >= config.steps)
        if may_learn and (self.replay.episodes or self.recorder.ongoing()):
            self._start_learning()
        elif progress.learning and schedule.wants_update(config):
            done = schedule.work / max(self._total_work, 1)
            self.agent.set_progress(done, progress.task_updates)
            if config.discount_start and progress.pays_for_surviving:
                self.agent.limit_discount(config.discount_start, done)
            schedule.count_update(config)
            progress.task_updates += self._learners.task
            sequences = self.replay.sample(*self._sampling(self.rng))
            metrics = self.agent.learn(sequences, schedule.updates, self._learners)
            self._acting_is_stale = True
        else:
            earning, before = filled and progress.learning, self.steps
            explores_randomly = config.expl_behavior.lower() == "random" and self.exploring
            self._act(randomly=explores_randomly or not (earning or self._has_start))
            schedule.count_steps(self.steps - before, earning, config)
            self._count_env_steps()
            if self.search and self.search.is_due(self.steps):
                self._look_at_rewards()
        if not schedule.owed:  # The position waits for owed updates, so checkpoints follow them.
            self.position = int(schedule.work)
            if self._evaluates_itself and self.recorder.between_episodes:
                self._evaluate_if_due()
        return metrics

    def _look_at_rewards(self) -> None:
        episodes = [*self.replay.episodes, *self.recorder.ongoing()]
        if not self.progress.task_updates:  # After that, the critic has learned in this unit.
            self.agent.fit_reward_unit(episodes)
        if self.search:
            self.search.look(episodes, self.steps, self.config)

    def _adopt_episodes(self) -> None:
        """Start new networks on the replay of an earlier run, whose checkpoint is gone."""
        self.replay = Replay.reopen(self.folder / EPISODES, self.config.replay)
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
                self.replay.add(from_recording(self._acting[0], piece))
            self.progress.offline_steps += len(episode)
        self.progress.offline_episodes = self.replay.span[1]

    def _store(self, piece: Arrays) -> None:
        self.replay.add(piece)

    def _start_learning(self) -> None:
        self.recorder.cut()
        if self.config.standardise and not self._has_start:
            self.agent.fit_scales(self.replay.episodes)
        self._look_at_rewards()
        episodes, keys = self.replay.episodes, self.agent.model.features_of
        may_stretch = self.config.imag_stretch > 1 and not self.config.predicted
        if may_stretch and changes_slowly(episodes, keys):
            self.progress.is_stretched = True
            self.agent.stretch_imagination()
        self.progress.pays_for_surviving = pays_for_surviving(episodes)
        if can_end(episodes) and not self.config.pred_discount:
            logger.warning("Episodes end here, but with pred_discount false the agent can't know.")
        self.progress.learning = self._acting_is_stale = True

    @torch.no_grad()
    def _act(self, randomly: bool) -> None:
        recorder, (model, *actors) = self.recorder, self._acting
        if recorder.between_episodes:
            recorder.reset(self.progress.film_next)
            self._memory, self.progress.film_next = None, False
        actor, mask = actors[-1 if self.exploring else 0], self.env.context.action_mask()
        if randomly:
            self._memory = None
            recorder.step(self._random_actions(actor.discrete, mask))
            return
        if self._acting_is_stale:
            refresh(self._acting, self._learning)
            self._acting_is_stale = False
        generator = torch.Generator(model.device)
        generator.manual_seed(stream_seed(self._seed, "policy", self.steps))
        state = perceive(model, self._memory, recorder.observations, generator=generator)
        action = actor(state.features, mask).sample(generator)
        action = with_noise(action, self.config.expl_noise, actor.discrete, generator, mask)
        self._memory = state, action
        if not np.isfinite(actions := action.cpu().numpy()).all():
            raise diverged(self.describe_position())
        recorder.step(actions)

    def _random_actions(self, discrete: bool, mask: np.ndarray | None) -> np.ndarray:
        rng, last = stream(self._seed, "random actions", self.steps), self.recorder.last_actions
        draws = rng.uniform(-1, 1, last.shape)
        if self.search:
            holds = self.search.holds(len(last), not self.recorder.length, rng)[:, None]
            draws = np.where(holds, draws + 2 * last if discrete else last, draws)
        draws = draws if mask is None else np.where(mask, draws, -2)
        return (draws == draws.max(1, keepdims=True) if discrete else draws).astype(np.float32)

    def _sampling(self, rng: np.random.Generator) -> tuple[Any, ...]:
        """Return the arguments for the replay's `sample`."""
        ongoing = self.recorder.ongoing() if self.config.replay.ongoing else []
        return self.config.dataset, rng, ongoing, self.progress.offline_episodes

    def validate(self, judge: Judge | None) -> Metrics:
        return super().validate(judge) if self.progress.learning else {}

    def _evaluate_if_due(self) -> None:
        config, schedule = self.config, self.schedule
        if not schedule.is_due(schedule.evaluated_at, config.eval_every):
            return
        schedule.evaluated_at = schedule.work
        if self.progress.learning and config.eval_eps and config.steps:
            # A policy that doesn't explore may never finish an episode that exploration would.
            limit = config.time_limit or max(10 * self.progress.longest_episode, 1000)
            played = [
                play_at_most(self.env, self.current_policy(), limit, 2**31 + n)
                for n in range(config.eval_eps)
            ]
            means = zip(("eval_return", "eval_length"), np.mean(played, 0), strict=True)
            self._on_episode(self.log_step, dict(means))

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
        self._on_episode(self.log_step, summary | self._replay_statistics())

    def summary(self, means: Metrics) -> Metrics:
        if means:  # With a generator of its own, so that logging leaves training as it was.
            rng = stream(self._seed, "report", self.schedule.updates)
            sequences = self.replay.sample(*self._sampling(rng))
            means = means | open_loop.report(self.agent.model, sequences)
        (then, before), frames = self._last_log, self.recorder.tally.frames
        self._last_log, self.progress.film_next = (time.perf_counter(), frames), True
        speed = {"fps": (frames - before) / (self._last_log[0] - then)}
        return means | speed | self._replay_statistics() | {"updates": self.schedule.updates}

    def state(self) -> trainer.State:
        recorder, actions = self.recorder.state()
        tensors = {"actions": torch.from_numpy(actions)}
        if self._memory:
            tensors |= self._memory[0]._asdict() | {"action": self._memory[1]}
        notes = {
            "progress": asdict(self.progress),
            "schedule": asdict(self.schedule),
            "search": asdict(self.search or Search()),
            "recorder": recorder,
            "replay": self.replay.span,
            "sampler": self.rng.bit_generator.state,
        }
        return trainer.State(notes, tensors)

    def restore(self, state: trainer.State) -> None:
        (notes, tensors), device = state, self._acting[0].device
        self.progress, self.schedule = Progress(**notes["progress"]), Schedule(**notes["schedule"])
        if self.progress.is_stretched:
            self.agent.stretch_imagination()
        self.search = self.search and Search(**notes.get("search", {}))
        self.rng.bit_generator.state, self.position = notes["sampler"], int(self.schedule.work)
        self.replay = Replay(self.folder / EPISODES, self.config.replay, notes["replay"])
        self.recorder.restore(notes["recorder"], tensors["actions"].numpy())
        if "action" in tensors:
            latent = State(*(tensors[name].to(device) for name in State._fields))
            self._memory = latent, tensors["action"].to(device)
        self._acting_is_stale = True
        self._begin()

    def after_checkpoint(self) -> None:
        self.replay.delete_unused_files()

    def upgrade_checkpoint(self, tensors: dict[str, Tensor], notes: dict[str, Any]) -> None:
        move_weights(tensors, "best.", BEST)
        notes["schedule"].pop("logged_at", None)

    def measure(self, job: TrainingJob) -> dict[str, float]:
        episodes = [*self.replay.episodes, *self.recorder.ongoing()]
        return measures.measure(self.agent, episodes, job.real_validation_env)

    def write_results(self, policy: DreamerPolicy, job: TrainingJob) -> None:
        from rlyard.agents.dreamer.held_out import write_predictions  # It imports matplotlib.

        write_predictions(policy, job)
