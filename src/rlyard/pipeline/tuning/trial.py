"""One trial of `rlyard tune`: a learner's stage with other params, and its score on validation.

The trial runs in its own folder, locally or on a node, so the workspace's outputs don't change.
"""

from __future__ import annotations

import math
import runpy
import sys
from pathlib import Path

from rlyard.pipeline.paths import was_skipped
from rlyard.system.cores import limit_threads
from rlyard.system.errors import UserError, exit_on_user_error
from rlyard.system.files import write_json


def main(result: str, policy: str, prepared: str, *command: str) -> None:
    sys.argv[:] = command
    runpy.run_path(command[0], run_name="__main__")

    from rlyard.agents.loading import load_policy
    from rlyard.evaluation.scoring import validation_score
    from rlyard.tasks.loading import load_task

    if was_skipped(folder := Path(policy)):
        raise UserError("The learner doesn't suit the task, so its stage is skipped.")
    limit_threads(1)  # As in evaluate, so that the policy gets the same score.
    loaded = load_task(Path(prepared))
    if not math.isfinite(score := validation_score(loaded, load_policy(folder))):
        raise UserError(f"The score on validation is {score}.")
    write_json(Path(result), {"score": score})


if __name__ == "__main__":
    with exit_on_user_error():
        main(*sys.argv[1:])
