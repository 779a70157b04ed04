"""Sending notices through the Prefect notification blocks that `nightly.notify` names.

If a named block doesn't exist, the run does its work and then fails.
"""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import re
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from filelock import FileLock
from pydantic import BaseModel

from rlyard.pipeline.params.document import parse_yaml
from rlyard.pipeline.params.file import read_params
from rlyard.pipeline.params.schema import PARAMS
from rlyard.pipeline.paths import STATE
from rlyard.system.durations import DAY
from rlyard.system.errors import UserError
from rlyard.system.files import read_text, write_json
from rlyard.system.secret_values import SecretFilter
from rlyard.tracking.stage_output import one_line
from rlyard.tracking.workspace_name import workspace_name

NOTICES = STATE / "notices"
PATIENCE_SECONDS = 30.0
RETRY_SECONDS = 60.0  # It is longer than the patience, so no notice is sent twice at once.
_LAST_SETTINGS = NOTICES / "settings.json"
_WAITING, _NOTICE_FILES = NOTICES / "waiting", "[0-9]*.json"
_LONGEST_WAIT, _MOST_WAITING = 7 * DAY, 100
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
    """The settings give the blocks that get a workspace's notices, and its name in them."""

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


class _Waiting(BaseModel):
    """This is a notice that one block has not taken yet. It is stored before the first try."""

    format_version: Literal[1] = 1
    block: str
    subject: str
    body: str
    made: float  # This and `due`, the time of the next try, are in seconds since 1970.
    due: float = 0

    def store(self, file: Path) -> None:
        """Keep the notice for a later try. The waits grow with its age."""
        self.due = time.time() + max(RETRY_SECONDS, (time.time() - self.made) / 2)
        with contextlib.suppress(OSError):  # A full disk is worth a notice, even with one try.
            write_json(file, self.model_dump())


def send(root: Path, notice: Notice) -> list[str]:
    """Send a notice through every named block, and return a line for each that didn't take it.

    `send_waiting` tries those blocks again.
    """
    if not (settings := read_settings(root)).notify:
        return []
    subject = f"rlyard, {settings.name or root.name}: {notice.event}"
    text = one_line(notice.text, secret_filter(root))
    body = "\n".join([text, f"Workspace: {root}", *filter(None, notice.links)])
    copies = {}
    for place, name in enumerate(settings.notify):
        file = root / _WAITING / f"{time.time_ns()}-{place}.json"
        copies[file] = _Waiting(block=name, subject=subject, body=body, made=time.time())
        copies[file].store(file)
    return [
        f"The notice that {notice.event} did not go through {_printable(name)}: {problem}. "
        "It will be sent again."
        for name, problem in _deliver(copies).items()
    ]


def send_waiting(root: Path) -> None:
    """Try again with the notices that are due, the oldest first, unless another process does."""
    if not any((root / _WAITING).glob(_NOTICE_FILES)):
        return
    with contextlib.suppress(OSError), FileLock(root / NOTICES / "waiting.lock", blocking=False):
        failing: set[str] = set()
        for file, notice in _due_notices(root):
            notice.store(file)
            if notice.block not in failing:
                made = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(notice.made))
                notice.body += f"\nThis notice is late. It is from {made}."
                failing.update(_deliver({file: notice}))


def _due_notices(root: Path) -> Iterator[tuple[Path, _Waiting]]:
    """Yield the notices that are due. Delete those that are too old, or that nobody wants."""
    files = sorted((root / _WAITING).glob(_NOTICE_FILES))
    for file in files:
        try:
            notice = _Waiting.model_validate_json(file.read_bytes())
        except (ValueError, FileNotFoundError):  # It is a newer release's, or has just gone out.
            continue
        if notice.due > time.time():
            continue
        is_old = notice.made < time.time() - _LONGEST_WAIT or file in files[:-_MOST_WAITING]
        if is_old or notice.block not in named_blocks(root):
            file.unlink(missing_ok=True)
        else:
            yield file, notice


def _deliver(copies: Mapping[Path, _Waiting]) -> dict[str, str]:
    """Send notices side by side, and delete the file of each that goes out.

    Returns the problem of each block that didn't take its notice.
    """
    silence = f"it gave no answer in {PATIENCE_SECONDS:g} s"
    problems = {each.block: silence for each in copies.values()}

    def send_one(file: Path, notice: _Waiting) -> None:
        try:
            _notify(_load_block(notice.block), notice.subject, notice.body)
        except Exception as error:
            problems[notice.block] = _without_address(error)
            return
        problems[notice.block] = ""
        with contextlib.suppress(OSError):
            file.unlink()

    threads = [threading.Thread(target=send_one, args=each, daemon=True) for each in copies.items()]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + PATIENCE_SECONDS
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    return {name: problem for name, problem in problems.items() if problem}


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
