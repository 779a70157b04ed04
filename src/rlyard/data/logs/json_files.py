"""Reading JSON logs other than RLlib's: one document, or a line for each step or episode."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from rlyard.data.episodes import Dataset
from rlyard.data.logs.arrays import dataset_from
from rlyard.data.logs.columns import recognised
from rlyard.system.errors import UserError
from rlyard.system.files import lines_of, read_text


def is_plain_json(path: Path) -> bool:
    """Return whether the file is a plain JSON log, and not one of RLlib's.

    An unrecognised file gives False, so that the RLlib reader explains what is wrong with it.
    """
    if path.suffix.lower() == ".zip":
        return False
    line = next((line.strip() for line in lines_of(read_text(path)) if line.strip()), "")
    if line == "{" or line.startswith("["):
        return True
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return False
    if not isinstance(record, dict) or "rewards" not in recognised(record):
        return False
    is_batch = str(record.get("type")).endswith("Batch") or (
        "obs" in record and isinstance(record.get("rewards"), list | str)
    )
    return not is_batch


def read_plain_json(path: Path) -> Dataset:
    text, decoder = read_text(path), json.JSONDecoder()
    records: list[Any] = []
    place = 0
    try:
        while place < len(text):
            if text[place].isspace():
                place += 1
            else:
                record, place = decoder.raw_decode(text, place)
                records.append(record)
        return dataset_from(records[0] if len(records) == 1 else records, str(path))
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    except RecursionError:
        raise UserError(f"{path} is nested too deeply to be a log.") from None
