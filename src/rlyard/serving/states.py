"""An episode's state as text, which travels with each answer and with the next request.

The text is `VERSION.MODEL.DATA`. DATA is a safetensors file, compressed with zlib, in base64.
"""

from __future__ import annotations

import base64
import json
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from rlyard.system.errors import UserError

FORMAT_VERSION = 1
MOST_BYTES = 2**27  # Of a state's arrays.
_START = "start"
ADVICE = "Send the state of the last answer unchanged, or start a new episode with reset: true."


class State(NamedTuple):
    start: dict[str, Any]  # What the episode's first request said of it.
    memory: dict[str, np.ndarray]


def check_size(memory: Mapping[str, np.ndarray]) -> None:
    if sum(each.nbytes for each in memory.values()) > MOST_BYTES:
        raise UserError(f"The state would be over {MOST_BYTES >> 20} MiB. Send fewer rows.")


def encode(state: State, model: str) -> str:
    check_size(state.memory)
    start = np.frombuffer(json.dumps(state.start).encode(), np.uint8)
    arrays = {name: np.asarray(each, order="C") for name, each in state.memory.items()}
    data = base64.b64encode(zlib.compress(save(arrays | {_START: start}), 1)).decode()
    return f"{FORMAT_VERSION}.{model}.{data}"


def decode(text: Any, model: str) -> State:
    """Return the state in `text`, or raise unless it is whole and `model` made it."""
    if not (isinstance(text, str) and text.count(".") == 2):
        raise UserError(f"state is not one that a model of rlyard has made. {ADVICE}")
    version, maker, data = text.split(".")
    if (version, maker) != (str(FORMAT_VERSION), model):
        raise UserError(
            "state was made by another model, or by another version of this one. Start a new "
            "episode with reset: true."
        )
    try:
        unpacker = zlib.decompressobj()
        content = unpacker.decompress(base64.b64decode(data, validate=True), 2 * MOST_BYTES)
        if not unpacker.eof:  # Only at the end is zlib's checksum compared.
            raise ValueError
        memory = load(content)
        return State(dict(json.loads(memory.pop(_START).tobytes())), memory)
    except (KeyError, TypeError, ValueError, SafetensorError, zlib.error):
        raise UserError(f"state is damaged. {ADVICE}") from None
