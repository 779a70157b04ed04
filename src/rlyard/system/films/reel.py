"""Choosing which steps of an episode to draw, and holding their frames in bounded memory."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from PIL import Image, ImageDraw

from rlyard.system.films.pictures import as_picture
from rlyard.system.films.terminal import font_of_size

LONGEST_SIDE = 720
_MOST_HELD_BYTES = 100_000_000
_STRIP_HEIGHT, _STRIP_FONT_SIZE, _LEAST_WIDTH = 24, 13, 260


class Frame(NamedTuple):
    step: int
    total: float  # The return so far.
    size: tuple[int, int]
    packed: bytes  # Its RGB values, compressed.

    @property
    def image(self) -> Image.Image:
        return Image.frombytes("RGB", self.size, zlib.decompress(self.packed))


class Reel:
    """A reel keeps evenly spaced frames of one episode, from its start to its end.

    It has at most `most_frames`. Given the episode's `expected_steps`, it draws only those that it
    keeps. Whenever it is full, it drops every other frame.
    """

    def __init__(self, most_frames: int, expected_steps: int = 0) -> None:
        self._most_frames = most_frames
        self.frames: list[Frame] = []
        self.steps_a_frame = max(-(-expected_steps // (most_frames - 1)), 1)

    def add(self, draw: Callable[[], Any], step: int, total: float, is_last: bool = False) -> None:
        """Offer the state after `step` steps. It is drawn only if its frame is kept."""
        if step % self.steps_a_frame and not is_last:
            return
        image = as_picture(draw(), LONGEST_SIDE)
        self.frames.append(Frame(step, total, image.size, zlib.compress(image.tobytes(), 1)))
        held = sum(len(each.packed) for each in self.frames)
        if len(self.frames) > self._most_frames or held > _MOST_HELD_BYTES:
            self.thin()

    def thin(self) -> None:
        """Drop every other frame, but keep the newest."""
        self.steps_a_frame *= 2
        *earlier, newest = self.frames
        self.frames = [*(each for each in earlier if each.step % self.steps_a_frame == 0), newest]

    def images(self, scale: float = 1.0, every: int = 1) -> Iterator[Image.Image]:
        """Yield the frames at one even size, each above a strip with its step and return."""
        width, height = (scale * max(each.size[axis] for each in self.frames) for axis in (0, 1))
        size = max(2 * round(width / 2), _LEAST_WIDTH), 2 * round(height / 2) + _STRIP_HEIGHT
        for frame in self.frames[::every]:
            image = frame.image
            paper = image.getpixel((0, 0))
            if scale < 1:
                smaller = [max(round(scale * side), 1) for side in image.size]
                image = image.resize(smaller, Image.Resampling.BOX)
            pen = ImageDraw.Draw(canvas := Image.new("RGB", size, paper))
            canvas.paste(image, (round((size[0] - width) / 2), 0))
            pen.rectangle((0, size[1] - _STRIP_HEIGHT, *size), "black")
            middle, font = size[1] - _STRIP_HEIGHT // 2, font_of_size(_STRIP_FONT_SIZE)
            pen.text((8, middle), f"step {frame.step:,}", "white", font, "lm")
            pen.text((size[0] - 8, middle), f"return {short(frame.total)}", "white", font, "rm")
            yield canvas


def short(total: float) -> str:
    """Return a return in a few digits."""
    return f"{total:,.0f}" if 1000 <= abs(total) < 1e12 else f"{total:z.4g}"
