"""Sending notices through the Prefect notification blocks that `nightly.notify` names."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import re
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from rlyard.pipeline.params.document import parse_yaml
from rlyard.pipeline.params.file import read_params
from rlyard.pipeline.params.schema import PARAMS
from rlyard.pipeline.paths import STATE
from rlyard.system.errors import UserError
from rlyard.system.files import read_text, write_json
from rlyard.system.secret_values import SecretFilter
from rlyard.tracking.stage_output import one_line
from rlyard.tracking.workspace_name import workspace_name

NOTICES = STATE / "notices"
PATIENCE_SECONDS = 30.0
_LAST_SETTINGS = NOTICES / "settings.json"
_NIGHTLY_BLOCK = re.compile(r"^nightly:.*?(?=^[^\s#]|\Z)", re.MULTILINE | re.DOTALL)
_CAUSE_LENGTH = 1000  # Chat services refuse long messages.


class Notice(NamedTuple):
    event: str  # The end of the subject, such as "a run failed".
    text: str
    links: Sequence[str] = ()


def secret_filter(root: Path) -> SecretFilter:
    """Return a filter that also hides the value of each variable that params.yaml names."""
    try:
        return SecretFilter(read_text(root / PARAMS))
    except (UserError, OSError):
        return SecretFilter()


def cause_of(root: Path, *errors: BaseException) -> str:
    """Return one line, with no secret, on what these errors say."""
    return one_line("; ".join(map(_describe, errors)), secret_filter(root), _CAUSE_LENGTH)


def _describe(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(map(_describe, error.exceptions))
    is_ours = type(error).__module__.startswith("rlyard.")
    return str(error) if is_ours else f"{type(error).__name__}: {error}"


class Settings(BaseModel):
    """These are the blocks that get a workspace's notices, and its name in them."""

    format_version: Literal[1] = 1
    notify: list[str] = []
    name: str = ""


def read_settings(root: Path) -> Settings:
    """Return the settings. What a broken params.yaml hides is taken from the last reading."""
    try:
        last = Settings.model_validate_json((root / _LAST_SETTINGS).read_bytes())
    except (ValueError, OSError):
        last = Settings()
    names = _names_in_params(root)
    if names is None:
        names = [] if not last.notify or _has_valid_params(root) else last.notify
    settings = Settings(notify=names, name=last.name)
    with contextlib.suppress(UserError, OSError):
        settings.name = workspace_name(root) if names else ""
    if settings != last:
        with contextlib.suppress(OSError):
            write_json(root / _LAST_SETTINGS, settings.model_dump())
    return settings


def named_blocks(root: Path) -> list[str]:
    return read_settings(root).notify


def _names_in_params(root: Path) -> list[str] | None:
    """Read `nightly.notify` without the rest of the file, which may be what has failed."""
    try:
        text = read_text(root / PARAMS)
    except (UserError, OSError):
        return None
    for part in (*_NIGHTLY_BLOCK.findall(text)[-1:], text):  # The block may hold an alias.
        with contextlib.suppress(UserError, LookupError, TypeError):
            names = parse_yaml(part, PARAMS, "safe")["nightly"]["notify"]
            return list(dict.fromkeys(map(str, [names] if isinstance(names, str) else names)))
    return None


def _has_valid_params(root: Path) -> bool:
    try:
        read_params(root)
    except (UserError, OSError):
        return False
    return True


def _load_block(name: str) -> Any:
    import prefect.blocks.notifications  # noqa: F401  # It defines the classes of the blocks.
    from prefect.blocks.core import Block

    subject = f"{PARAMS}: nightly.notify:"
    if not re.fullmatch(r"[a-z0-9-]+/[a-z0-9-]+", name):  # It may be the webhook's secret address.
        raise UserError(f"{subject} write each block as TYPE/NAME, such as slack-webhook/team.")
    try:
        block = Block.load(name)
    except ValueError:
        raise UserError(
            f"{subject} Prefect has no block {name}. Make it on the Blocks page of its UI."
        ) from None
    except (KeyError, RuntimeError):
        raise UserError(
            f"{subject} {name} can't be loaded. Install its package here, or save it again."
        ) from None
    if not hasattr(block, "notify"):
        raise UserError(f"{subject} {name} is not a notification block.")
    return block


def wrong_blocks(root: Path) -> list[UserError]:
    """Return an error for each name in `nightly.notify` that is no notification block."""
    errors = []
    for name in named_blocks(root):
        try:
            _load_block(name)
        except UserError as error:
            errors.append(error)
        except Exception:  # A server that doesn't answer says nothing about the name.
            continue
    return errors


def send(root: Path, notice: Notice) -> list[str]:
    """Send a notice through every named block, and return a line for each that didn't take it.

    No block is tried twice, since one that gave no answer may have delivered the notice.
    """
    if not (names := (settings := read_settings(root)).notify):
        return []
    subject = f"rlyard, {settings.name or root.name}: {notice.event}"
    text = one_line(notice.text, secret_filter(root))
    body = "\n".join([text, f"Workspace: {root}", *filter(None, notice.links)])
    problems = dict.fromkeys(names, f"it gave no answer in {PATIENCE_SECONDS:g} s")

    def send_through(name: str) -> None:
        try:
            _notify(_load_block(name), subject, body)
            problems[name] = ""
        except Exception as error:
            problems[name] = _without_address(error)

    threads = [threading.Thread(target=send_through, args=[name], daemon=True) for name in names]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + PATIENCE_SECONDS
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    return [
        f"The notice that {notice.event} did not go through {_printable(name)}: {problem}."
        for name, problem in problems.items()
        if problem
    ]


def _printable(name: str) -> str:
    return name if name.count("/") <= 1 else "an address"


def _notify(block: Any, subject: str, body: str) -> None:
    # Without this, most blocks keep quiet about a failure.
    with getattr(block, "raise_on_failure", contextlib.nullcontext)():
        if inspect.iscoroutine(sending := block.notify(body=body, subject=subject)):
            asyncio.run(sending)


def _without_address(error: Exception) -> str:
    """Describe an error without its own text, which may quote the webhook's secret address."""
    if isinstance(error, UserError):
        return str(error).removesuffix(".")
    status = getattr(getattr(error, "response", None), "status_code", None)
    return f"the answer had HTTP status {status}" if status else type(error).__name__


def claim(root: Path, flow_run: object) -> bool | None:
    """Return whether the caller is the first to tell how a run ended, or None if none can know.

    The flow, its hook for a crash and any number of watchers may all see the same end.
    """
    try:
        (root / NOTICES / "told").mkdir(parents=True, exist_ok=True)
        (root / NOTICES / "told" / str(flow_run)).touch(exist_ok=False)
    except FileExistsError:
        return False
    except OSError:
        return None
    return True


def forget_claims(root: Path, older_than_seconds: float) -> None:
    with contextlib.suppress(OSError):
        for file in (root / NOTICES / "told").iterdir():
            if file.stat().st_mtime < time.time() - older_than_seconds:
                file.unlink(missing_ok=True)
