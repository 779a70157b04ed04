"""Drawing a game for its film: the true state of each host, and both sides' latest moves."""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rlyard.tasks.cage2.config import Cage2Config
from rlyard.tasks.cage2.env import Defence, Games, keys_of
from rlyard.tasks.cage2.scenario import BLUE_MOVES, CASES, HOSTS, NAMES, RED_MOVES, REDS, TARGET
from rlyard.tasks.cage2.state import MOVE, SLEEP, SUCCEEDED
from rlyard.tasks.filming import Scene

_FILMED_CASES = (("b_line", 50), ("meander", 50))
_INK, _SOFT, _LINE, _BLUE, _RED = "#1f2933", "#52606d", "#9aa5b1", "#0b69a3", "#ba2525"
_CLEAN, _USER, _ROOT = "#f5f7fa", "#fce588", "#f29b9b"
_ACCESS_COLOURS = (_CLEAN, _USER, _USER, _ROOT)
_ACTIVITIES = {(1, 0): "scan", (1, 1): "exploit"}
_FLAGS = {(1, 0): "unknown", (0, 1): "user", (1, 1): "privileged"}
_COLUMNS = ("User", "Enterprise", "Operational")  # The subnets, in the order of red's way.
_SIZE, _BOX, _MARGIN, _TOP = (640, 400), (188, 46), 18, 92


class _Episode(Defence):
    """This plays one of a split's episodes. They take turns between the two active reds."""

    def __init__(self, config: Cage2Config, split: str) -> None:
        super().__init__(config, 1)
        self._split = split

    def games(self, seed: int) -> Games:
        episode, which = divmod(seed, len(_FILMED_CASES))
        red, length = case = _FILMED_CASES[which]
        key = keys_of(self._split, np.array([episode]), CASES.index(case))
        return key, np.array([REDS.index(red)]), np.array([length])


def scene_of(config: Cage2Config, split: str) -> Scene:
    env = _Episode(config, split)
    return Scene(env, lambda: picture_of(env), steps_per_second=2)


def picture_of(env: Defence) -> Image.Image:
    """Return a picture of the first game."""
    image, game = Image.new("RGB", _SIZE, "white"), env.engine.games[0]
    pen, large, small = ImageDraw.Draw(image), *map(ImageFont.load_default, (16, 12))
    blue = BLUE_MOVES[env.last_moves[0]] if game["step"] else ("", "")
    red = RED_MOVES[game["turn"][MOVE]] if game["step"] else ("", "")
    has_failed = game["turn"][MOVE] != SLEEP and not game["turn"][SUCCEEDED]
    pen.text((_MARGIN, 12), "Blue: " + " ".join(blue), _BLUE, large)
    told = f"Red, {REDS[game['red']]}: {' '.join(red)}{', which fails' * bool(has_failed)}"
    pen.text((_MARGIN, 36), told, _RED, large)
    (width, height), spacing = _BOX, (_SIZE[0] - 2 * _MARGIN - _BOX[0]) // 2
    for column, subnet in enumerate(_COLUMNS):
        left = _MARGIN + column * spacing
        pen.text((left, _TOP - 22), f"{subnet} subnet", _SOFT, small)
        for row, name in enumerate(each for each in NAMES if HOSTS[each].subnet == subnet):
            host, top = NAMES.index(name), _TOP + row * (height + 9)
            box = np.array([left, top, left + width, top + height])
            pen.rounded_rectangle(box.tolist(), 6, _ACCESS_COLOURS[game["access"][host]], _LINE)
            for target, colour, gap in ((blue[1], _BLUE, 0), (red[1], _RED, 3)):
                if target == name:
                    frame = box + gap * np.array([-1, -1, 1, 1])
                    pen.rounded_rectangle(frame.tolist(), 6 + gap, outline=colour, width=3)
            is_stopped = name == TARGET and game["is_stopped"]
            pen.text((left + 9, top + 5), f"{name}: stopped" if is_stopped else name, _INK, large)
            pen.text((left + 9, top + 26), _reading(game["bits"][host].tolist()), _SOFT, small)
            for decoy in range(int(game["decoys"][host]).bit_count()):
                pen.circle((left + width - 14 - 13 * decoy, top), 5, _BLUE)
    _draw_legend(pen, small)
    return image


def _reading(bits: list[int]) -> str:
    activity, flag = _ACTIVITIES.get((bits[0], bits[1])), _FLAGS.get((bits[2], bits[3]))
    return ", ".join(filter(None, (activity and f"sees {activity}", flag and f"flag: {flag}")))


def _draw_legend(
    pen: ImageDraw.ImageDraw, font: ImageFont.FreeTypeFont | ImageFont.ImageFont
) -> None:
    left, middle = _MARGIN + 6.0, _SIZE[1] - 18
    for colour, meaning in ((_USER, "Red is a user"), (_ROOT, "Red has root"), (_BLUE, "A decoy")):
        pen.circle((left, middle), 6, colour)
        pen.text((left + 12, middle), meaning, _SOFT, font, "lm")
        left += pen.textlength(meaning, font) + 36
    pen.text((left, middle), "Blue sees only the small text.", _SOFT, font, "lm")
