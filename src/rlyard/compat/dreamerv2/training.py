"""`train`: DreamerV2 on one environment, with everything kept in `config.logdir`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from rlyard.agents.dreamer.policy import DreamerPolicy
from rlyard.agents.dreamer.standalone import Clock, StandaloneTrainer
from rlyard.compat.dreamerv2 import options
from rlyard.compat.dreamerv2.config import Config
from rlyard.compat.dreamerv2.outputs import (
    JSONLOutput,
    MLflowOutput,
    Summaries,
    TensorBoardOutput,
    TerminalOutput,
)
from rlyard.compat.dreamerv2.wrappers import OneStream
from rlyard.system.errors import UserError

Output = Callable[[Summaries], None]


def train(
    env: Any, config: Mapping[str, Any], outputs: Sequence[Output] | None = None
) -> DreamerPolicy:
    """Train for `config.steps` in total, resuming from the logdir if it holds a run.

    The policy is returned, and saved in `logdir/policy` for `rlyard.load_policy`.

    Resuming drops the episodes that came after the last checkpoint. It returns to the middle of an
    episode by repeating that episode's actions from its seed, so on a CPU the result equals an
    uninterrupted run's. A new episode starts instead if the environment doesn't repeat itself, or
    if the episode was past 100,000 actions.

    Each of `outputs` is a function that takes a list of (step, name, array).
    """
    config = options.complete(config)
    settings, logdir = options.native(config), Path(config.logdir).expanduser()
    if logdir == Path(os.devnull):
        raise UserError("Say where to keep the run: config.update({'logdir': ...}).")
    if (logdir / "variables.pkl").exists():
        raise UserError(
            f"{logdir} holds a TensorFlow run, which rlyard can't resume. Use a new logdir."
        )
    chosen = outputs or [TerminalOutput(), JSONLOutput(logdir), TensorBoardOutput(logdir)]

    def log(clock: Clock, metrics: dict[str, Any]) -> None:
        for output in chosen:
            output([(clock.frames, name, np.asarray(value)) for name, value in metrics.items()])

    stream = OneStream(env)
    with _exclusive(logdir):
        run = StandaloneTrainer(
            stream, settings, logdir, None, None, config.seed, config.device, log
        )
        config.save(logdir / "config.yaml")
        try:
            with _opened(chosen, config):
                run.finish()
        except KeyboardInterrupt:  # A run with the default number of steps usually ends this way.
            run.policy.save(logdir / "policy")
            raise
        run.policy.save(logdir / "policy")
    return run.policy


@contextmanager
def _exclusive(logdir: Path) -> Iterator[None]:
    logdir.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(logdir / "run.lock", blocking=False).acquire()
    except Timeout:
        raise UserError(f"Another run is using {logdir}. Give this one its own logdir.") from None
    with held:
        yield


@contextmanager
def _opened(outputs: Sequence[Output], config: Config) -> Iterator[None]:
    status = "FAILED"
    try:
        for output in outputs:
            if isinstance(output, MLflowOutput):
                output.open(config.flat)
        yield
        status = "FINISHED"
    except KeyboardInterrupt:
        status = "KILLED"
        raise
    finally:
        for output in outputs:
            if isinstance(output, MLflowOutput):
                output.close(status)
            elif isinstance(output, TensorBoardOutput):
                output.close()
