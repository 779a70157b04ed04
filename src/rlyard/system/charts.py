"""The style of the report's charts, and their encoding as data URLs."""

from __future__ import annotations

import base64
import io
from typing import Any

from matplotlib.figure import Figure

BLUE, GREY, AMBER, GREEN, RED = "#0b69a3", "#9aa5b1", "#de911d", "#27845a", "#ba2525"
STYLE: Any = {
    "svg.hashsalt": "rlyard",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9ecef",
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}


def as_address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def svg_of(figure: Figure) -> bytes:
    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return svg.getvalue()


def as_svg(figure: Figure) -> str:
    return as_address(svg_of(figure), "svg+xml")
