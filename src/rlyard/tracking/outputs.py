"""Destinations for metrics. Each is called with a step and a mapping of names to numbers."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from rlyard.system.videos import encode_gif

Output = Callable[[int, Mapping[str, float]], None]


class TerminalOutput:
    """This prints at most one line every `seconds` for each set of metric names."""

    def __init__(self, seconds: float = 10.0) -> None:
        self._seconds = seconds
        self._printed: dict[tuple[str, ...], float] = {}

    def __call__(self, step: int, metrics: Mapping[str, float]) -> None:
        now = time.monotonic()
        if now - self._printed.get(tuple(metrics), -math.inf) >= self._seconds:
            self._printed[tuple(metrics)] = now
            values = "  ".join(f"{name} {value:.4g}" for name, value in metrics.items())
            print(f"step {step:<6} {values}", flush=True)


class JSONLOutput:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path

    def __call__(self, step: int, metrics: Mapping[str, float]) -> None:
        values = {name: v if math.isfinite(v) else None for name, v in metrics.items()}
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step} | values) + "\n")


class TensorBoardOutput:
    def __init__(self, folder: Path) -> None:
        from tensorboard.summary.writer.event_file_writer import EventFileWriter

        self._writer = EventFileWriter(str(folder), flush_secs=5)

    def __call__(self, step: int, metrics: Mapping[str, float]) -> None:
        from tensorboard.compat.proto.event_pb2 import Event

        event = Event(wall_time=time.time(), step=step)
        for name, value in metrics.items():
            event.summary.value.add(tag=name, simple_value=value)
        self._writer.add_event(event)

    def add_video(self, step: int, name: str, frames: np.ndarray, fps: int = 20) -> None:
        from tensorboard.compat.proto.event_pb2 import Event

        event = Event(wall_time=time.time(), step=step)
        image = event.summary.value.add(tag=name).image
        image.height, image.width, image.colorspace = frames.shape[1:]
        image.encoded_image_string = encode_gif(frames, fps)
        self._writer.add_event(event)

    def close(self) -> None:
        self._writer.close()
