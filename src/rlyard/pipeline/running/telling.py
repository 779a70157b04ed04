"""Telling the user how an unattended run went: on the terminal, and in notices."""

from __future__ import annotations

import contextlib
import logging
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import typer

from rlyard.pipeline.nightly import notices
from rlyard.pipeline.nightly.outcomes import Outcome
from rlyard.pipeline.running.prefect_server import prefect_server
from rlyard.pipeline.workspace import WorkspaceInUse
from rlyard.system.errors import UserError
from rlyard.system.privacy import turn_off_analytics
from rlyard.tracking.links import version_page

FAILED = "a run failed"
_NEW_CHAMPION, _WAITING = "there is a new champion", "a version waits for approval"


class Teller:
    """This reports on one run. `page` is its page in Prefect, and `log` adds to its log there."""

    def __init__(
        self, root: Path, page: str = "", log: Callable[[str, int], None] | None = None
    ) -> None:
        self._root, self._page, self._log = root, page, log
        self._has_told_failure = False

    def check_blocks(self) -> list[UserError]:
        """Return the mistakes in `nightly.notify`."""
        return notices.wrong_blocks(self._root)

    def begin(self) -> None:
        """Warn of wrong blocks, and send the notices that earlier runs could not."""
        for error in self.check_blocks():
            self._say(f"error: {error} Training goes on.", logging.ERROR)
        notices.send_waiting(self._root)

    def refuse_wrong_blocks(self) -> None:
        """Fail a run that has done its work, since its notices would otherwise be lost unseen."""
        if errors := self.check_blocks():
            raise UserError(" ".join(map(str, errors)))

    def report(self, outcome: Outcome) -> None:
        """Print an outcome. If it is a new champion, or waits to become one, send its notice."""
        self._say(notices.secret_filter(self._root)(outcome.text), logging.INFO)
        if outcome.is_new_champion or outcome.needs_approval:
            event = _NEW_CHAMPION if outcome.is_new_champion else _WAITING
            found = re.search(r"([\w.-]+) version (\d+)", outcome.text)
            links = [version_page(found[1], found[2]) if found else "", self._page]
            self._send(notices.Notice(event, outcome.text, links))

    def failed(self, *errors: BaseException) -> None:
        """Send the one notice of the run's failure."""
        if not self._has_told_failure:
            self._has_told_failure = True
            page = self._page or getattr(errors[0], "page", "")
            self._send(notices.Notice(FAILED, notices.cause_of(self._root, *errors), [page]))

    def _send(self, notice: notices.Notice) -> None:
        for problem in notices.send(self._root, notice):
            self._say(f"warning: {problem}", logging.WARNING)

    def _say(self, text: str, level: int) -> None:
        print(text, file=sys.stdout if level == logging.INFO else sys.stderr, flush=True)
        if self._log:
            self._log(text, level)


class _TellerOutsideFlow(Teller):
    """This starts a Prefect server to read the blocks from, once it finds that any are named."""

    def __init__(self, root: Path, stack: contextlib.ExitStack) -> None:
        super().__init__(root)
        self._stack, self._has_started = stack, False

    def check_blocks(self) -> list[UserError]:
        self._start_server()
        return super().check_blocks()

    def _send(self, notice: notices.Notice) -> None:
        self._start_server()
        super()._send(notice)

    def _start_server(self) -> None:
        if self._has_started or not notices.named_blocks(self._root):
            return
        self._has_started = True
        turn_off_analytics()
        try:
            wait_for_server = self._stack.enter_context(prefect_server(self._root))
            from prefect.context import refresh_global_settings_context
            from prefect.events.worker import EventsWorker

            refresh_global_settings_context()  # Prefect may know a server that has since stopped.
            self._stack.callback(EventsWorker.drain_all)
            wait_for_server()
        except (UserError, OSError, RuntimeError) as error:
            self._say(f"warning: No notice can be sent now. {error}", logging.WARNING)


@contextlib.contextmanager
def telling(root: Path) -> Iterator[Teller]:
    """Surround `rlyard run --register`. An error that leaves the block is sent as a notice."""
    with contextlib.ExitStack() as stack:
        teller = _TellerOutsideFlow(root, stack)
        teller.begin()
        try:
            yield teller
            teller.refuse_wrong_blocks()
        except (typer.Exit, WorkspaceInUse):
            raise
        except Exception as error:
            teller.failed(error)
            raise
