"""The process that delivers journals to MLflow while stages run."""

from __future__ import annotations

import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rlyard.system.privacy import turn_off_analytics
from rlyard.system.secret_values import hide_secrets
from rlyard.system.subprocesses import companion, dismissal, quick_imports

PIPELINE_RUN = "RLYARD_PIPELINE_RUN"  # Set for the stages of a run that shares one relay.
_POLL_SECONDS = 10.0  # A delivery costs MLflow much the same time, however little it holds.
_shared = ExitStack()  # It holds the relay of `shared_relay`.


@contextmanager
def relay(root: Path) -> Iterator[tuple[int, ...]]:
    """Deliver journals during the block, unless an enclosing run already does.

    Yields a tuple with the new relay's pid, or an empty tuple if none was started.
    """
    if PIPELINE_RUN in os.environ:
        yield ()
    else:
        with companion(__name__, str(root)) as process:
            yield (process.pid,)


@contextmanager
def shared_relay(root: Path) -> Iterator[None]:
    """Share one relay, and one parent run, among all the stages that start in the block.

    An enclosing block only starts the relay early. It ends with the innermost one, so that the
    stages' runs are in MLflow for whatever follows them.
    """
    with _shared:
        if _shared.enter_context(relay(root)):
            os.environ[PIPELINE_RUN] = uuid.uuid4().hex
            _shared.callback(os.environ.pop, PIPELINE_RUN)
        yield


def main(root: Path) -> None:
    dismissed = dismissal()
    turn_off_analytics()
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")  # The loop below tries again.
    with quick_imports():
        from rlyard.tracking.linked_delivery import LinkingUploader

    uploader, last = None, False
    while not last:
        last, failure = dismissed.is_set(), None
        try:
            uploader = uploader or LinkingUploader(root)
            uploader.deliver()
        except Exception as error:  # Whatever is wrong with tracking, training goes on.
            failure = error
        dismissed.wait(_POLL_SECONDS)
    if failure:
        reason = hide_secrets(str(failure)).partition("\n")[0][:200]
        sys.exit(f"MLflow did not take this run's record ({reason}). The next run will send it.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    sys.stdout.flush()
    os._exit(0)  # All is delivered, and the run waits while Python takes its modules apart.
