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
from rlyard.learning.collector import Collector
from rlyard.tasks.interface import BatchEnv, Step

logger = logging.getLogger(__name__)


def from_recording(model: WorldModel, episode: Episode) -> Arrays:
    actions = torch.tensor(episode.actions, dtype=torch.float32, device=model.device)
    vectors = model.action_scale.to_vector(actions.reshape(len(episode), -1)).cpu().numpy()
    rows = np.arange(len(episode) + 1)
    return model.observations.prepare(episode.padded_observations) | {
        "action": np.pad(vectors, ((1, 0), (0, 0))),
        "reward": np.pad(episode.rewards, (1, 0)).astype(np.float32),
        "is_first": rows == 0,
        "is_last": (rows == len(episode)) & episode.has_last_observation,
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
    """Counts the online experience so far."""

    steps: int = 0  # Decisions, summed over the streams.
    frames: int = 0  # The environment's own steps: more, with an action repeat.
    resets: int = 0
    episodes: int = 0


class Recorder(Collector):
    """A collector that passes each finished piece to the replay, and logs each episode."""

    def __init__(
        self,
        env: BatchEnv,
        model: WorldModel,
        seed: int,
        on_piece: Callable[[Arrays], None],
        on_episode: Callable[[EpisodeLog], None],
    ) -> None:
        super().__init__(env, model.config.action_repeat, model.config.time_limit)
        self._model, self._config, self._run_seed = model, model.config, seed
        self._on_piece, self._on_episode, self.tally = on_piece, on_episode, Tally()
        self._piece_start = 0
        self._cut_at: int | None = None  # While catching up: where the saved run had cut a piece.
        self.observations: dict[str, np.ndarray] = {}

    def _episode_seed(self, number: int) -> int:
        # Below 2**31: the validation and test episodes of a task have higher seeds.
        return zlib.crc32(f"dreamer/{self._run_seed}/{number}".encode()) >> 1

    def reset(self, film: bool) -> None:
        """Start the next episode. With `film`, the first stream's images are kept."""
        self._film = film
        self.start_episode(self._episode_seed(self.tally.resets))
        self.tally.resets += 1

    def start_episode(self, seed: int) -> None:
        super().start_episode(seed)
        size, self._piece_start = len(self.running), 0
        self._logs = [EpisodeLog(self._config, self._film and each == 0) for each in range(size)]
        self._pieces: list[dict[str, np.ndarray]] = [{} for _ in range(size)]
        no = np.zeros(size, bool)
        actions = np.zeros((size, self._model.action_scale.size), np.float32)
        self._record(self.running, actions, Step(self.latest, np.zeros(size), no, no))

    def for_environment(self, actions: np.ndarray) -> np.ndarray:
        return for_environment(self._model, torch.from_numpy(actions).to(self._model.device))

    def step(self, actions: np.ndarray) -> Step:
        """Take (streams, action) one-hot or normalised actions."""
        was_running, frames = self.running, self.frames
        step = super().step(actions)
        self.tally.steps += int(was_running.sum())
        self.tally.frames += self.frames - frames
        self._record(was_running, actions, step)
        for stream in np.flatnonzero(was_running & ~self.running).tolist():
            self._store_piece(stream)
            self.tally.episodes += 1
            self._on_episode(self._logs[stream])
        if self.length in (self._piece_start + self._config.replay.piece, self._cut_at):
            self.cut()
        return step

    def _record(self, streams: np.ndarray, actions: np.ndarray, step: Step) -> None:
        raw: Any = step.observations
        self.last_actions = actions
        self.observations = self._model.observations.prepare(raw)
        row = self.observations | {
            "action": actions,
            "reward": step.rewards.astype(np.float32),
            "is_first": np.full(len(actions), not self.length),
            "is_last": ~self.running,
            "is_terminal": step.terminated,
        }
        seen = {**raw, **row} if isinstance(raw, Mapping) else row
        index = self.length - self._piece_start
        for stream in np.flatnonzero(streams):
            piece = self._pieces[stream]
            for key, values in row.items():
                if key not in piece:
                    shape = (self._config.replay.piece + 1, *values.shape[1:])
                    piece[key] = np.empty(shape, values.dtype)
                piece[key][index] = values[stream]
            self._logs[stream].add({key: values[stream] for key, values in seen.items()})

    def _piece(self, stream: int) -> Arrays:
        rows = self.length - self._piece_start + 1
        return {key: values[:rows] for key, values in self._pieces[stream].items()}

    def _store_piece(self, stream: int) -> None:
        self._on_piece({key: values.copy() for key, values in self._piece(stream).items()})

    def ongoing(self) -> list[Arrays]:
        """Return the unfinished pieces that have at least one step."""
        started = self.length > self._piece_start
        return [self._piece(stream) for stream in np.flatnonzero(self.running & started).tolist()]

    def cut(self) -> None:
        """Store the unfinished pieces now. The next ones start from their last observations."""
        if last := self.length - self._piece_start:
            for stream in np.flatnonzero(self.running).tolist():
                self._store_piece(stream)
                for values in self._pieces[stream].values():
                    values[0] = values[last]
            self._piece_start += last

    def _fingerprint(self) -> int:
        return zlib.crc32(b"".join(values.tobytes() for values in self.observations.values()))

    def state(self) -> tuple[dict[str, Any], np.ndarray]:
        """Return the state for `restore`: JSON-serialisable notes, and this episode's actions."""
        notes: dict[str, Any] = {"tally": asdict(self.tally)}
        if len(actions := self.history):
            notes |= {"fingerprint": self._fingerprint(), "cut": self._piece_start}
            notes["film"] = self._film
        return notes, actions

    def restore(self, notes: Mapping[str, Any], actions: np.ndarray) -> None:
        """Return to a saved `state` by replaying its actions from the same seed."""
        if "fingerprint" in notes:
            callbacks = self._on_piece, self._on_episode
            # The callbacks already ran in the original run.
            self._on_piece, self._on_episode = lambda piece: None, lambda episode: None
            self._film, self._cut_at = notes["film"], notes["cut"]
            self.catch_up(self._episode_seed(notes["tally"]["resets"] - 1), actions)
            (self._on_piece, self._on_episode), self._cut_at = callbacks, None
            if self.length != len(actions) or self._fingerprint() != notes["fingerprint"]:
                logger.warning("The environment doesn't repeat itself, so a new episode starts.")
                self.running[:] = False
        self.tally = Tally(**notes["tally"])
