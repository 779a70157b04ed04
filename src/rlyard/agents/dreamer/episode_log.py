"""What is logged of one episode: its return and length, the `log_keys_*` figures, and a video."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from rlyard.agents.dreamer.config import DreamerConfig

_VIDEO_FRAMES = 1000


@lru_cache(maxsize=1024)
def _matches(pattern: str, key: str) -> bool:
    return re.match(pattern, key) is not None


def as_video(frames: np.ndarray) -> np.ndarray:
    """Convert frames of bytes, or of floats from 0 to 1, to (time, height, width, 3) bytes."""
    if frames.dtype != np.uint8:
        frames = (255 * frames.clip(0, 1)).round().astype(np.uint8)
    return frames[..., :3] if frames.shape[-1] >= 3 else frames[..., :1].repeat(3, -1)


class EpisodeLog:
    """Summarises one episode with running totals, so a long one takes no more memory."""

    def __init__(self, config: DreamerConfig, film: bool) -> None:
        self._config, self._film = config, film
        self._rows, self._return = 0, 0.0
        self._sums: dict[str, float] = defaultdict(float)
        self._counts: dict[str, int] = defaultdict(int)
        self._maxima: dict[str, np.ndarray] = {}
        self._frames: dict[str, list[np.ndarray]] = defaultdict(list)

    def add(self, row: Mapping[str, Any]) -> None:
        config = self._config
        self._rows += 1
        self._return += float(row["reward"])
        for key, value in row.items():
            if _matches(config.log_keys_sum, key) or _matches(config.log_keys_mean, key):
                self._sums[key] += float(np.sum(value))
                self._counts[key] += np.size(value)
            if _matches(config.log_keys_max, key):
                self._maxima[key] = np.maximum(self._maxima.get(key, value), value)
            filmed = self._film and key in config.log_keys_video and np.ndim(value) == 3
            if filmed and self._rows <= _VIDEO_FRAMES:
                self._frames[key].append(np.array(value))

    def summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = {"return": self._return, "length": self._rows - 1}
        for key, total in self._sums.items():
            if _matches(self._config.log_keys_sum, key):
                summary[f"sum_{key}"] = total
            if _matches(self._config.log_keys_mean, key):
                summary[f"mean_{key}"] = total / self._counts[key]
        summary |= {f"max_{key}": float(np.mean(top)) for key, top in self._maxima.items()}
        videos = {f"policy_{key}": as_video(np.stack(each)) for key, each in self._frames.items()}
        return summary | videos
