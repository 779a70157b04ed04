"""Drawing text as a terminal would show it: on a grid, and in ANSI's colours."""

from __future__ import annotations

import functools
import importlib.util
import re
import unicodedata
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

_MOST_ROWS, _MOST_COLUMNS = 60, 160
_FEWEST_COLUMNS = 20  # So that a short text is not enlarged, and its letters keep one size.
_CELL_WIDTH, _CELL_HEIGHT, _FONT_SIZE, _MARGIN = 12, 24, 20, 12
_INK, _PAPER = "#e8eef4", "#1f2933"
_COLOURS = ("#7b8794", "#e0493a", "#3ebd6d", "#f0b429", "#4b9fe1", "#c86bd8", "#38bec9", "#ffffff")
_ESCAPE_OR_CHARACTER = re.compile(r"\x1b\[([0-9;?]*)([A-Za-z])|(.)", re.DOTALL)


class _Style(NamedTuple):
    ink: str = _INK
    paper: str = _PAPER


class _Cell(NamedTuple):
    row: int
    column: int
    character: str
    style: _Style


@functools.cache
def font_of_size(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Return Matplotlib's fixed-width font, or Pillow's own where Matplotlib is not installed."""
    spec = importlib.util.find_spec("matplotlib")
    folder = Path(spec.origin).parent if spec and spec.origin else Path()
    if (file := folder / "mpl-data/fonts/ttf/DejaVuSansMono.ttf").is_file():
        return ImageFont.truetype(file, size)
    return ImageFont.load_default(size)


def draw_text(text: str) -> Image.Image:
    """Draw the first 60 rows and 160 columns of the text."""
    cells = list(_cells(text.expandtabs().strip("\n")))
    rows = max((cell.row + 1 for cell in cells), default=1)
    columns = max([_FEWEST_COLUMNS, *(cell.column + _width(cell.character) for cell in cells)])
    size = 2 * _MARGIN + columns * _CELL_WIDTH, 2 * _MARGIN + rows * _CELL_HEIGHT
    pen = ImageDraw.Draw(image := Image.new("RGB", size, _PAPER))
    for row, column, character, style in cells:
        x, y = _MARGIN + column * _CELL_WIDTH, _MARGIN + row * _CELL_HEIGHT
        right, bottom = x + _width(character) * _CELL_WIDTH - 1, y + _CELL_HEIGHT - 1
        pen.rectangle((x, y, right, bottom), style.paper)
        if _width(character) > 1:  # The font has no emoji, so each gets a colour of its own.
            colour = tuple(
                80 + each * 2 // 3 for each in zlib.crc32(character.encode()).to_bytes(4)
            )
            pen.rounded_rectangle((x + 1, y + 1, right - 1, bottom - 1), 5, colour[:3])
        elif character != " ":
            pen.text((x, y), character, style.ink, font_of_size(_FONT_SIZE))
    return image


def _width(character: str) -> int:
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def _cells(text: str) -> Iterator[_Cell]:
    row, column, style = 0, 0, _Style()
    for match in _ESCAPE_OR_CHARACTER.finditer(text):
        codes, command, character = match.groups()
        if command == "m":
            style = _restyled(style, codes)
        elif character in ("\n", "\r"):
            row, column = row + (character == "\n"), 0
            if row == _MOST_ROWS:
                return
        elif character and unicodedata.category(character)[0] not in "CM":  # Those take no room.
            if column < _MOST_COLUMNS:
                yield _Cell(row, column, character, style)
            column += _width(character)


def _restyled(style: _Style, codes: str) -> _Style:
    """Return the style after an escape code. Only the 16 named colours are followed."""
    for code in (int(each[:3]) if each.isdigit() else 0 for each in codes.split(";")):
        kind, colour = divmod(code, 10)
        if code in (38, 48):  # The numbers that follow give a colour by its index or its parts.
            break
        if code == 0:
            style = _Style()
        elif code == 7:
            style = _Style(style.paper, style.ink)
        elif kind in (3, 9):
            style = style._replace(ink=_COLOURS[colour] if colour < 8 else _INK)
        elif kind in (4, 10):
            style = style._replace(paper=_COLOURS[colour] if colour < 8 else _PAPER)
    return style
