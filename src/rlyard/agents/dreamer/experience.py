"""Turning recorded episodes, and play in an environment, into episodes for the replay."""

from __future__ import annotations

import logging
import math
import zlib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch

from rlyard.agents.dreamer.episode_log import EpisodeLog
from rlyard.agents.dreamer.policy import for_environment
from rlyard.agents.dreamer.replay import Arrays
from rlyard.agents.dreamer.world_model import WorldModel
from rlyard.data.episodes import Episode
from rlyard.system.errors import UserError
from rlyard.tasks.interface import BatchEnv
from rlyard.tasks.rollout import legal_actions

logger = logging.getLogger(__name__)

_LONGEST_CATCH_UP = 100_000  # Decisions. A run that stops deeper in an episode starts a new one.


def from_recording(model: WorldModel, episode: Episode) -> Arrays:
    actions = torch.tensor(episode.actions, dtype=torch.float32, device=model.device)
    vectors = model.action_scale.to_vector(actions.reshape(len(episode), -1)).cpu().numpy()
    rows = np.arange(len(episode) + 1)
    return model.observations.prepare(episode.observations) | {
        "action": np.pad(vectors, ((1, 0), (0, 0))),
        "reward": np.pad(episode.rewards, (1, 0)).astype(np.float32),
        "is_first": rows == 0,
        "is_last": rows == len(episode),
        "is_terminal": (rows == len(episode)) & episode.terminated,
    }


def fits(model: WorldModel, episode: Arrays) -> bool:
    observations = model.observations
    shapes: dict[str, tuple[int, ...]] = {
        "action": (model.action_scale.size,),
        **observations.images,
    }
    shapes |= {key: (math.prod(c.observation_shape),) for key, c in observations.vectors.items()}
    return shapes == {key: values.shape[1:] for key, values in episode.items() if values.ndim > 1}


@dataclass
class Tally:
    steps: int = 0  # Decisions, summed over the streams.
    frames: int = 0  # The environment's own steps: more, with an action repeat.
    resets: int = 0
    episodes: int = 0


class Recorder:
    """Steps an environment's streams, and hands on each piece and each episode as it finishes."""

    def __init__(
        self,
        env: BatchEnv,
        model: WorldModel,
        seed: int,
        on_piece: Callable[[Arrays], None],
        on_episode: Callable[[EpisodeLog], None],
    ) -> None:
        self._env, self._model, self._config, self._seed = env, model, model.config, seed
        self._on_piece, self._on_episode, self.tally = on_piece, on_episode, Tally()
        self._running = np.zeros(env.context.batch_size, bool)
        self._actions = bytearray()  # Of this episode, so that a resumed run can redo it.
        self._length = self._piece_start = 0
        self.observations: dict[str, np.ndarray] = {}

    @property
    def between_episodes(self) -> bool:
        return not self._running.any()

    def reset(self, film: bool) -> None:
        """Start an episode in every stream. With `film`, the first stream's images are kept."""
        # Below 2**31: the validation and test episodes of a task have higher seeds.
        seed = zlib.crc32(f"dreamer/{self._seed}/{self.tally.resets}".encode()) >> 1
        self.tally.resets += 1
        size, self._actions = len(self._running), bytearray()
        self._length = self._piece_start = 0
        self._running, self._film, no = np.ones(size, bool), film, np.zeros(size, bool)
        self._logs = [EpisodeLog(self._config, film and stream == 0) for stream in range(size)]
        self._pieces: list[dict[str, np.ndarray]] = [{} for _ in range(size)]
        actions = np.zeros((size, self._model.action_scale.size), np.float32)
        self._record(self._env.reset(seed), actions, np.zeros(size), no, no)

    def step(self, actions: np.ndarray) -> None:
        """Take (streams, action) one-hot or normalised actions."""
        on_device = torch.from_numpy(actions).to(self._model.device)
        own = legal_actions(for_environment(self._model, on_device), self._env.context)
        rewards, running = np.zeros(len(actions)), self._running
        for _ in range(self._config.action_repeat):
            step = self._env.step(own)
            rewards += step.rewards
            self.tally.frames += int(running.sum())
            running = running & ~(step.terminated | step.truncated)
            if not running.any():
                break
        if not np.isfinite(rewards).all():
            raise UserError(
                f"The environment gave the reward {rewards} at step {self._length + 1} of an "
                "episode, which is not finite."
            )
        self._length += 1
        if self._length <= _LONGEST_CATCH_UP:
            self._actions += actions.tobytes()
        self.tally.steps += int(self._running.sum())
        ended = ~running | (self._length == self._config.time_limit)
        self._record(step.observations, actions, rewards, ended, step.terminated)
        for stream in np.flatnonzero(self._running & ended).tolist():
            self._hand_on(stream)
            self.tally.episodes += 1
            self._on_episode(self._logs[stream])
        self._running = self._running & ~ended
        if self._length - self._piece_start == self._config.replay.piece:
            self.cut()

    def _record(
        self, raw: Any, actions: np.ndarray, rewards: np.ndarray, last: np.ndarray, end: np.ndarray
    ) -> None:
        self.observations = self._model.observations.prepare(raw)
        row = self.observations | {
            "action": actions,
            "reward": rewards.astype(np.float32),
            "is_first": np.full(len(actions), not self._length),
            "is_last": last,
            "is_terminal": end,
        }
        seen = {**raw, **row} if isinstance(raw, Mapping) else row
        index = self._length - self._piece_start
        for stream in np.flatnonzero(self._running):
            piece = self._pieces[stream]
            for key, values in row.items():
                if key not in piece:
                    shape = (self._config.replay.piece + 1, *values.shape[1:])
                    piece[key] = np.empty(shape, values.dtype)
                piece[key][index] = values[stream]
            self._logs[stream].add({key: values[stream] for key, values in seen.items()})

    def _piece(self, stream: int) -> Arrays:
        rows = self._length - self._piece_start + 1
        return {key: values[:rows] for key, values in self._pieces[stream].items()}

    def _hand_on(self, stream: int) -> None:
        self._on_piece({key: values.copy() for key, values in self._piece(stream).items()})

    def ongoing(self) -> list[Arrays]:
        """The pieces that have a step, and have not been handed on."""
        started = self._length > self._piece_start
        return [self._piece(stream) for stream in np.flatnonzero(self._running & started).tolist()]

    def cut(self) -> None:
        """Hand on what there is. The next pieces start with the observations that end these."""
        if last := self._length - self._piece_start:
            for stream in np.flatnonzero(self._running).tolist():
                self._hand_on(stream)
                for values in self._pieces[stream].values():
                    values[0] = values[last]
            self._piece_start += last

    def _fingerprint(self) -> int:
        return zlib.crc32(b"".join(values.tobytes() for values in self.observations.values()))

    def state(self) -> tuple[dict[str, Any], np.ndarray]:
        """What `catch_up` needs: notes that JSON holds, and this episode's actions."""
        if self.between_episodes or self._length > _LONGEST_CATCH_UP:
            return {"tally": asdict(self.tally)}, np.zeros(0, np.float32)
        notes = {"fingerprint": self._fingerprint(), "cut": self._piece_start, "film": self._film}
        actions = np.frombuffer(self._actions.copy(), np.float32)
        return {"tally": asdict(self.tally)} | notes, actions.reshape(
            self._length, len(self._running), -1
        )

    def catch_up(self, notes: Mapping[str, Any], actions: np.ndarray) -> None:
        """Go back to where `state` was, by taking the same actions from the same seed."""
        if "fingerprint" in notes:
            callbacks = self._on_piece, self._on_episode
            # They were called the first time.
            self._on_piece, self._on_episode = lambda piece: None, lambda episode: None
            self.tally.resets = notes["tally"]["resets"] - 1
            self.reset(notes["film"])
            for action in actions:
                if not self.between_episodes:
                    self.step(action)
                    if self._length == notes["cut"]:
                        self.cut()
            self._on_piece, self._on_episode = callbacks
            if self._length != len(actions) or self._fingerprint() != notes["fingerprint"]:
                logger.warning("The environment doesn't repeat itself, so a new episode starts.")
                self._running[:] = False
        self.tally = Tally(**notes["tally"])
