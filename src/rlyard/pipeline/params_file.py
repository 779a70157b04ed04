"""Reading params.yaml, and writing presets and settings into it with its comments kept."""

from __future__ import annotations

import copy
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from rlyard.pipeline.marl_params import BestResponse, CrossPlay
from rlyard.pipeline.params import Compute, Params
from rlyard.pipeline.params_spelling import respell
from rlyard.pipeline.paths import EARLIER_PARAMS
from rlyard.system.errors import UserError, suggestion
from rlyard.system.files import atomic_file, read_text, write_text

PARAMS = "params.yaml"
# For each stage that a params.yaml may predate: the keys that DVC needs, with it switched off.
_SWITCHED_OFF: dict[str, dict[str, Any]] = {
    "train_mbmpo": {"train_mbmpo.enabled": False},
    "train_marl": {
        "train_marl.tasks": [],
        "train_marl.district": {},
        "train_marl.netdefence": {},
        "netdefence": {},
    },
    "cross_play": {"cross_play.episodes": CrossPlay().episodes},
    "best_response": {
        "best_response.against": [],
        "best_response.rounds": BestResponse(against=()).rounds,
    },
    "train_own": {"train_own.learners": [], "logs": {}},
    "fit_mpc": {"fit_mpc.enabled": False},
    "train_apg": {"train_apg.enabled": False},
}


def _yaml(kind: str = "rt") -> YAML:
    """YAML 1.2, as DVC reads it: `1e-6` is a number, and `no` is text."""
    yaml = YAML(typ=kind)
    yaml.width, yaml.preserve_quotes = 4096, True
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    return yaml


def _parse(text: str, source: object, kind: str = "rt") -> Any:
    try:
        return _yaml(kind).load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise UserError(f"{source}{place}: not valid YAML ({problem}).") from None


def _check(text: str) -> Params:
    params = Params.parse(values := _parse(text, PARAMS, "safe"), PARAMS)
    _check_keys(values, ())
    return params


def _check_keys(block: Any, path: tuple[str, ...]) -> None:
    """DVC sorts a block's keys once a stage has run, and fails on numbers among texts."""
    if isinstance(block, dict):
        if 0 < len(numbers := [key for key in block if not isinstance(key, str)]) < len(block):
            raise UserError(f"{PARAMS}: {'.'.join(path)}: put the key {numbers[0]} in quotes.")
        for key, value in block.items():
            _check_keys(value, (*path, str(key)))


def read_params(root: Path) -> Params:
    try:
        (root / PARAMS).read_text(encoding="utf-8")
    except UnicodeDecodeError:
        raise UserError(f"{PARAMS}: DVC reads UTF-8 only. Save the file as UTF-8.") from None
    except OSError:
        pass  # Reported just below.
    return _check(read_text(root / PARAMS))


def tidy(root: Path) -> list[str]:
    """Save params.yaml in the encoding and spelling that DVC needs. Returns what that changed."""
    document = _parse(text := read_text(root / PARAMS), PARAMS)
    changes = list(respell(document, Params))
    if changes:
        text = _dump(document)
    try:
        (root / PARAMS).read_text(encoding="utf-8")
    except UnicodeDecodeError:
        changes.append("all as UTF-8")
    if changes:
        _keep_copy(root)
        write_text(root / PARAMS, text)
    return changes


def _keep_copy(root: Path) -> Path:
    """Copy params.yaml under the next number. Returns the copy's path in the workspace."""
    stems = (file.stem for file in (root / EARLIER_PARAMS).glob("*.yaml"))
    number = 1 + max((int(stem) for stem in stems if stem.isdecimal()), default=0)
    copied = EARLIER_PARAMS / f"{number:04}.yaml"
    with atomic_file(root / copied) as draft:
        draft.write_bytes((root / PARAMS).read_bytes())
    return copied


def _dump(document: Any) -> str:
    _yaml().dump(document, text := io.StringIO())
    return text.getvalue()


def read_preset(root: Path, name: str) -> dict[str, Any]:
    """A preset's values, by dotted key."""
    presets = {path.stem: path for path in sorted((root / "presets").glob("*.yaml"))}
    if name not in presets:
        raise UserError(f"There is no preset {name}. {suggestion(name, presets)}")
    return _parse(read_text(presets[name]), presets[name]) or {}


def parse_settings(settings: Sequence[str]) -> dict[str, Any]:
    """`key=value` pairs from the command line. Values are YAML."""
    values = {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals or not key.strip():
            raise UserError(f"-S {setting}: write it as key=value, such as train_dt.updates=500.")
        values[key.strip()] = _parse(value, f"-S {key}")
    return values


def missing_blocks(root: Path) -> dict[str, Any]:
    """Values for the keys that dvc.yaml names and params.yaml lacks, which DVC would refuse.

    They switch off each stage that is newer than params.yaml, and give `compute` its defaults.
    """
    document = _parse(read_text(root / PARAMS), PARAMS, "safe")
    graph = read_text(root / "dvc.yaml") if (root / "dvc.yaml").exists() else ""
    defaults = {f"compute.{key}": value for key, value in Compute.model_validate({})}
    compute = {k: v for k, v in defaults.items() if f"- {k}" in graph and not _holds(document, k)}
    return compute | {
        key: copy.deepcopy(value)
        for stage, values in _SWITCHED_OFF.items()
        if (root / "stages" / f"{stage}.py").exists()
        for key, value in values.items()
        if not _holds(document, key.removesuffix(".enabled"))
    }


def _holds(block: Any, key: str) -> bool:
    """What is no block holds everything, and is left for the check to refuse."""
    first, _, rest = key.partition(".")
    return not isinstance(block, dict) or (
        first in block and (not rest or _holds(block[first], rest))
    )


def _show(document: Any, key: str) -> str:
    """The value of a dotted key, for a message."""
    for part in key.split("."):
        if not isinstance(document, dict) or part not in document:
            return "unset"
        document = document[part]
    return json.dumps(document, default=str)


class ParamsEdit:
    """params.yaml with changes that are checked now, and written only by `write`."""

    def __init__(self, root: Path, values: dict[str, Any]) -> None:
        self._root, self._path = root, root / PARAMS
        self._text_before = read_text(self._path)
        document = _parse(self._text_before, PARAMS)
        self.changed: dict[str, Any] = {}
        for key, value in values.items():
            *parents, last = key.split(".")
            block = document
            for parent in parents:
                block = block.setdefault(parent, {}) if isinstance(block, dict) else None
            if not isinstance(block, dict):
                raise UserError(f"{key} can't be set: what holds {last} is not a block of keys.")
            if last not in block or block[last] != value:
                self.changed[key] = block[last] = value
        self.text = _dump(document)
        self.params = _check(self.text) if self.changed else read_params(root)

    def write(self) -> None:
        if self.changed:
            write_text(self._path, self.text)

    def write_and_report(self) -> None:
        """Keep a copy of the file, write it, and print each old value beside the new one."""
        if not self.changed:
            return
        copied = _keep_copy(self._root)
        self.write()
        before, after = (_parse(text, PARAMS, "safe") for text in (self._text_before, self.text))
        for key in self.changed:
            print(f"Wrote {key}: {_show(after, key)} to {PARAMS} (was {_show(before, key)})")
        print(f"The previous {PARAMS} is kept as {copied}")
