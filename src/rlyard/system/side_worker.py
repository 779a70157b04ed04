"""The script that `side_envs.call_in_side` runs in a side environment, to call one function."""

from __future__ import annotations

import json
import logging
import os
import pkgutil
import sys
import threading
from typing import Any

from rlyard.system.errors import UserError
from rlyard.system.memory import make_full_collections_rarer


def main() -> None:
    make_full_collections_rarer()
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Send other code's prints to stderr, so that stdout carries only replies.

    def send(**message: Any) -> None:
        answers.write(json.dumps(message, default=lambda value: value.tolist()) + "\n")

    class Notices(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            send(notice=record.getMessage())

    def follow_caller() -> None:
        os.read(0, 1)
        os._exit(1)

    request = json.loads(sys.stdin.readline())
    threading.Thread(target=follow_caller, daemon=True).start()
    logging.getLogger("rlyard").addHandler(Notices(logging.WARNING))
    if request.pop("logs"):
        request["log"] = lambda step, metrics: send(log=[step, metrics])
    try:
        send(result=pkgutil.resolve_name(request.pop("method"))(**request))
    except UserError as error:
        send(error=str(error))


if __name__ == "__main__":
    main()
