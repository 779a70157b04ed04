"""A stage's settings file: all that its result depends on, apart from its data and its script.

`configure` writes one for each stage, and the stage depends on that in place of params.yaml and the
library. So it is stale only when its own settings or code have changed.
"""

from __future__ import annotations

import hashlib
import io
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import Field
from ruamel.yaml import YAML

from rlyard.pipeline.paths import SETTINGS
from rlyard.system.files import check_version
from rlyard.system.settings import Settings

FORMAT_VERSION = 2
Block = TypeVar("Block", bound=Settings)


def settings_path(script: str, task: str | None = None, learner: str | None = None) -> Path:
    """By the script's name and its arguments, as dvc.yaml gives them."""
    return SETTINGS / (task or "") / (f"learners/{learner}.yaml" if learner else f"{script}.yaml")


def settings_among(dependencies: Iterable[str]) -> Path | None:
    """None for a stage of an earlier release, or of the user's own."""
    return next((Path(each) for each in dependencies if Path(each).is_relative_to(SETTINGS)), None)


def flatten(value: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from flatten(item, f"{prefix}.{key}")
    else:
        yield prefix, value


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style, yaml.width = False, 4096
    yaml.representer.sort_base_mapping_type_on_output = False  # The order of a mix matters.
    return yaml


class StageSettings(Settings):
    format_version: int = FORMAT_VERSION
    revision: int = 0  # It changes when something that the stage loaded has changed.
    skip: str = ""  # Why the stage has nothing to do.
    params: dict[str, Any] = Field(default_factory=dict)  # Blocks, by their dotted keys.
    facts: dict[str, Any] = Field(default_factory=dict)  # What else `configure` has worked out.
    code: dict[str, str] = Field(default_factory=dict)  # The MD5 of each file of ours that it runs.

    @classmethod
    def read(cls, path: Path) -> StageSettings:
        values = _yaml().load(path)
        check_version(values, FORMAT_VERSION, path)
        return cls.parse(values, str(path))

    def as_text(self) -> str:
        fields = {key: value for key, value in self if value and key != "code"}
        _yaml().dump(fields, text := io.StringIO())
        # JSON's texts are YAML's too, and hundreds of them are far quicker to write this way.
        code = [f"  {json.dumps(file)}: {json.dumps(md5)}\n" for file, md5 in self.code.items()]
        return "".join([text.getvalue(), *(["code:\n"] if code else []), *code])

    @property
    def md5(self) -> str:
        """The hash that DVC gives the file."""
        return hashlib.md5(self.as_text().encode(), usedforsecurity=False).hexdigest()

    def block(self, key: str, model: type[Block]) -> Block:
        return model.parse(self.params.get(key, {}), "The stage's settings", key)

    def by_dotted_key(self) -> dict[str, Any]:
        return dict(pair for key, block in self.params.items() for pair in flatten(block, key))
