"""Pictures of any kind, the choice of frames, and the bounds on a film's memory and size."""

import io
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from rlyard.evaluation.report import films
from rlyard.system.errors import UserError
from rlyard.system.films import reel as reels
from rlyard.system.films.encoding import caption_of, check_film_file, write_film
from rlyard.system.films.pictures import as_picture
from rlyard.system.films.reel import Reel

RED = np.zeros((300, 400, 3), np.uint8) + np.uint8([255, 0, 0])


def filled(steps, draw, most=10, expected=0):
    reel = Reel(most, expected)
    for step in range(steps + 1):
        reel.add(draw, step, step / 2, is_last=step == steps)
    return reel


def noise(side):
    rng = np.random.default_rng(0)
    return lambda: rng.integers(256, size=(side, side, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    "drawn",
    [
        RED,
        RED / 255,
        RED.astype(float),
        RED > 0,
        RED.transpose(2, 0, 1),
        np.dstack([RED, RED[..., :1]]),
        RED[::-1],
        [0 * RED, RED],
        (RED, 0 * RED),
        Image.fromarray(RED),
    ],
)
def test_each_usual_layout_gives_the_same_picture(drawn):
    assert np.array_equal(as_picture(drawn, 720), RED)


def test_a_picture_is_enlarged_or_shrunk_to_a_size_that_can_be_watched():
    assert as_picture(np.eye(8), 720).size == (240, 240)
    assert as_picture(np.zeros((1000, 4000), np.uint8), 720).size == (720, 180)


@pytest.mark.parametrize("drawn", [3, {"a": 1}, np.zeros(5), np.zeros((0, 4, 3)), [None]])
def test_what_is_no_picture_is_named(drawn):
    with pytest.raises(UserError, match="render gave a"):
        as_picture(drawn, 720)


def test_text_that_differs_only_in_colour_or_emoji_gives_other_pictures():
    texts = ["\x1b[41mS\x1b[0mF", "S\x1b[41mF\x1b[0m", "SF", "🐭", "🧀"]
    assert len({as_picture(text, 720).tobytes() for text in texts}) == len(texts)
    assert as_picture(io.StringIO("SF"), 720).tobytes() == as_picture("SF", 720).tobytes()


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.text(st.sampled_from("\x1b[;0349m\n\t\r a🐭\u0301\x00"), max_size=40))
def test_any_text_can_be_drawn(text):
    assert max(as_picture(text, 720).size) <= 720


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 300), st.integers(3, 12), st.booleans())
def test_frames_are_few_and_even_and_reach_from_the_start_to_the_end(steps, most, is_known):
    draws = []
    reel = filled(steps, lambda: draws.append(0) or RED[:1, :240], most, steps * is_known)
    kept = [frame.step for frame in reel.frames]
    assert len(kept) <= most and kept[0] == 0 and kept[-1] == steps
    assert len(set(np.diff(kept[:-1]))) <= 1
    assert len(draws) == len(kept) or not is_known


def test_frames_that_do_not_compress_are_held_within_a_bound(monkeypatch):
    monkeypatch.setattr(reels, "_MOST_HELD_BYTES", 1_000_000)
    reel = filled(30, noise(240), most=100)
    assert sum(len(frame.packed) for frame in reel.frames) < 1_000_000
    assert reel.frames[-1].step == 30


def test_a_gif_is_shrunk_to_its_limit_and_keeps_its_caption(tmp_path):
    write_film(filled(30, noise(300), most=40), file := tmp_path / "a.gif", 10, "Ünï <b>", 150_000)
    assert 30_000 < file.stat().st_size <= 150_000 and caption_of(file) == "Ünï <b>"


def test_frames_of_changing_size_make_one_film(tmp_path):
    sizes = iter([300, 500, 250])
    write_film(filled(2, lambda: RED[:, : next(sizes)]), file := tmp_path / "a.gif", 10, "")
    with Image.open(file) as film:
        assert (film.n_frames, film.size, film.info["duration"]) == (3, (400, 324), 100)


def test_a_file_that_cannot_be_written_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    for name, message in [("a.png", "ends in .gif or .mp4"), ("a.mp4", "needs the program ffmpeg")]:
        with pytest.raises(UserError, match=message):
            check_film_file(tmp_path / name)


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
def test_an_mp4_has_every_frame(tmp_path):
    write_film(filled(4, lambda: RED[:299, :301]), file := tmp_path / "a: b.mp4", 10, "A film.")
    command = ["ffmpeg", "-i", f"file:{file}", "-f", "rawvideo", "-pix_fmt", "rgb24", "pipe:"]
    raw = subprocess.run(command, capture_output=True, check=True).stdout
    frames = np.frombuffer(raw, np.uint8).reshape(5, 324, 300, 3)
    assert np.abs(frames[:, 100, 100].astype(int) - [255, 0, 0]).max() < 10


def test_the_page_takes_films_until_it_is_full(tmp_path, monkeypatch):
    files = {name: tmp_path / f"{name}.gif" for name in ("large", "small", "missing")}
    write_film(filled(2, noise(240)), files["large"], 10, "Large.")
    write_film(filled(2, lambda: RED), files["small"], 10, "Small.")
    monkeypatch.setattr(films, "_MOST_BYTES", files["large"].stat().st_size)
    shown = films.shown_films(files | {"none": None})
    assert {name: bool(film.address) for name, film in shown.items()} == {
        "small": True,
        "large": False,
    }
