"""A stage's settings file: all that its result depends on, apart from its data and its script.

`configure` writes one for each stage, and the stage depends on that in place of params.yaml and the
library. So it is stale only when its own settings or code have changed.

The file of a stage with nothing to do holds only the reason, so a learner that is switched off
never reruns for a change of its settings.
"""

from __future__ import annotations

import contextlib
import hashlib
import io
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from pydantic import ConfigDict, Field

from rlyard.pipeline.paths import SETTINGS
from rlyard.system.errors import UserError
from rlyard.system.files import check_version
from rlyard.system.settings import Settings

FORMAT_VERSION = 2
Block = TypeVar("Block", bound=Settings)


def settings_path(script: str, task: str | None = None, learner: str | None = None) -> Path:
    """Return the settings file of the stage that runs this script with these arguments."""
    return SETTINGS / (task or "") / (f"learners/{learner}.yaml" if learner else f"{script}.yaml")


def settings_among(dependencies: Iterable[str]) -> Path | None:
    """Return the settings file among a stage's dependencies. The user's own stage has none."""
    return next((Path(each) for each in dependencies if Path(each).is_relative_to(SETTINGS)), None)


def flatten(value: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    """Yield each value in a nested block, with its dotted key."""
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from flatten(item, f"{prefix}.{key}")
    else:
        yield prefix, value


def _yaml() -> Any:
    from ruamel.yaml import YAML  # Here, since few settings need more than JSON.

    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style, yaml.width = False, 4096
    yaml.representer.sort_base_mapping_type_on_output = False  # The order of a mix matters.
    return yaml


class StageSettings(Settings):
    """Every settings file holds these fields. Each stage's body gets a subclass with more."""

    model_config = ConfigDict(extra="allow")  # So that this class can read any stage's file.
    trains: ClassVar[bool] = False  # True if the stage may use a GPU, threads or a cluster.

    format_version: int = FORMAT_VERSION
    revision: int = 0  # It changes when something that the stage loaded has changed.
    skip: str = ""  # Why the stage has nothing to do.
    learner: str = ""  # The learner's row on the leaderboard, if the stage trains one.
    algorithm: str = ""  # That learner's algorithm: a name or a module:Class.
    params: dict[str, Any] = Field(default_factory=dict)  # Blocks, by their dotted keys.
    code: dict[str, str] = Field(default_factory=dict)  # The MD5 of each file of ours that it runs.

    @staticmethod
    def read(path: Path) -> StageSettings:
        """Read any stage's file, of this release or an earlier one. `of` then gives it a type."""
        try:
            values = json.loads(path.read_bytes())
        except ValueError:
            values = _yaml().load(path)
        check_version(values, FORMAT_VERSION, path)
        return StageSettings.parse(values, str(path))

    @classmethod
    def of(cls, settings: StageSettings) -> Self:
        """Return these settings as this class, with its own fields checked."""
        if settings.format_version < FORMAT_VERSION:
            raise UserError("An earlier release wrote this stage's settings. Type `rlyard run`.")
        return cls.parse(dict(settings), "The stage's settings")

    def as_text(self) -> str:
        """Return the file's text, which is YAML.

        Where that loses nothing, it is the JSON subset of YAML, which is far quicker to write and
        to read. The user's values may need more: a date, or a number as a key.
        """
        own = self.model_dump(mode="json", exclude_defaults=True, exclude={"params", "code"})
        fields: dict[str, Any] = {"format_version": self.format_version} | own
        fields |= {"params": self.params} if self.params else {}
        with contextlib.suppress(TypeError, ValueError):
            text = json.dumps(fields, indent=1, allow_nan=False)
            if json.loads(text) == fields:
                # Without `indent`, the hundreds of hashes go through Python's compiled encoder.
                code = json.dumps(self.code, separators=(",\n  ", ": "))
                return text.removesuffix("\n}") + f',\n "code": {code}\n}}\n'
        _yaml().dump(fields | {"code": self.code}, stream := io.StringIO())
        return stream.getvalue()

    @property
    def md5(self) -> str:
        """Return the hash that DVC gives the settings file."""
        return hashlib.md5(self.as_text().encode(), usedforsecurity=False).hexdigest()

    def block(self, key: str, model: type[Block]) -> Block:
        """Return one block of `params`, as this class."""
        return model.parse(self.params.get(key, {}), "The stage's settings", key)

    def by_dotted_key(self) -> dict[str, Any]:
        """Return each value in `params` by its dotted key."""
        return dict(pair for key, block in self.params.items() for pair in flatten(block, key))


class TypedSettings(StageSettings):
    """Each stage's own settings derive from this class, in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid")
