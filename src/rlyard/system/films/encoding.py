"""Writing a reel as a GIF or an MP4, and reading a GIF's caption."""

from __future__ import annotations

import contextlib
import io
import itertools
import math
import shutil
import subprocess
from pathlib import Path

from PIL import Image

from rlyard.system.errors import UserError
from rlyard.system.files import atomic_file
from rlyard.system.films.reel import Reel

_SHORTEST_FRAME, _LONGEST_FRAME = 0.02, 1.0  # Seconds. Browsers slow a GIF down below that.
_LONGEST_FRAME_WITH_GAPS = 0.1  # A film that leaves out steps is sped up, and not made to stutter.
_PAUSE_AT_THE_END = 1.0
_SMALLEST_SCALE, _PALETTE_SAMPLES = 0.5, 8


def check_film_file(file: Path) -> None:
    """Refuse a file that `write_film` could not write."""
    if file.suffix.lower() not in (".gif", ".mp4") or file.is_dir():
        raise UserError(f"{file}: give a file whose name ends in .gif or .mp4.")
    if file.suffix.lower() == ".mp4" and not shutil.which("ffmpeg"):
        raise UserError(f"{file}: an .mp4 needs the program ffmpeg. Install it, or write a .gif.")


def write_film(
    reel: Reel, file: Path, steps_per_second: float, caption: str, most_bytes: int | None = None
) -> None:
    """Write the film, with the caption as its comment. A GIF is shrunk to fit `most_bytes`."""
    with atomic_file(file) as draft:
        if file.suffix.lower() == ".mp4":
            _write_mp4(reel, draft, _seconds_a_frame(reel, steps_per_second), caption)
            return
        scale, content = 1.0, _gif(reel, 1.0, steps_per_second, caption)
        while most_bytes and len(content) > most_bytes and len(reel.frames) > 2:
            excess = 1.2 * len(content) / most_bytes
            smaller = max(scale / math.sqrt(excess), _SMALLEST_SCALE)
            excess, scale = excess * (smaller / scale) ** 2, smaller
            while excess > 1.1 and len(reel.frames) > 2:
                reel.thin()
                excess /= 2
            content = _gif(reel, scale, steps_per_second, caption)
        draft.write_bytes(content)


def caption_of(file: Path) -> str:
    """Return the comment of a GIF. One from an earlier release has none."""
    with Image.open(file) as film:
        return bytes(film.info.get("comment", b"")).decode(errors="replace")


def _seconds_a_frame(reel: Reel, steps_per_second: float) -> float:
    longest = _LONGEST_FRAME
    if reel.steps_a_frame > 1:
        longest = min(max(_LONGEST_FRAME_WITH_GAPS, 1 / steps_per_second), longest)
    return min(max(reel.steps_a_frame / steps_per_second, _SHORTEST_FRAME), longest)


def _shared_palette(reel: Reel, scale: float) -> Image.Image:
    """Return one palette for all frames, so that what stands still is stored only once."""
    samples = list(reel.images(scale, every=max((len(reel.frames) - 1) // _PALETTE_SAMPLES, 1)))
    width, height = samples[0].size
    sheet = Image.new("RGB", (width, height * len(samples)))
    for place, image in enumerate(samples):
        sheet.paste(image, (0, place * height))
    # One index is left free, for the pixels that are as in the frame before.
    return sheet.quantize(255, Image.Quantize.FASTOCTREE)


def _gif(reel: Reel, scale: float, steps_per_second: float, caption: str) -> bytes:
    palette, seconds = _shared_palette(reel, scale), _seconds_a_frame(reel, steps_per_second)
    images = (e.quantize(palette=palette, dither=Image.Dither.NONE) for e in reel.images(scale))
    durations = [10 * round(100 * seconds)] * len(reel.frames)
    durations[-1] += round(1000 * _PAUSE_AT_THE_END)
    options = {"duration": durations if len(durations) > 1 else durations[0], "comment": caption}
    next(images).save(
        file := io.BytesIO(), "GIF", save_all=True, append_images=images, loop=0, **options
    )
    return file.getvalue()


def _write_mp4(reel: Reel, file: Path, seconds_a_frame: float, caption: str) -> None:
    first = next(images := reel.images())
    command = ["ffmpeg", "-loglevel", "fatal", "-f", "rawvideo", "-pix_fmt", "rgb24"]
    command += ["-s", f"{first.width}x{first.height}", "-r", f"{1 / seconds_a_frame:.4f}"]
    command += ["-i", "pipe:", "-pix_fmt", "yuv420p", "-metadata", f"comment={caption}"]
    with (
        contextlib.suppress(BrokenPipeError),  # The exit code below reports it.
        subprocess.Popen([*command, f"file:{file}"], stdin=subprocess.PIPE) as ffmpeg,
    ):
        assert ffmpeg.stdin
        for image in itertools.chain([first], images):
            ffmpeg.stdin.write(image.tobytes())
    if ffmpeg.wait():
        raise UserError("ffmpeg could not write the .mp4. Write a .gif instead.")
