"""The commands that run the pipeline: run, status and tune."""

from __future__ import annotations

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from rlyard.system.errors import USER_ERROR_EXIT, UserError, exit_on_user_error

if TYPE_CHECKING:
    from rlyard.pipeline.running.telling import Teller

Preset = Annotated[str | None, Option(help="Write presets/NAME.yaml into params.yaml first.")]
Ray = Annotated[
    str | None, Option(metavar="ADDRESS", help="Train on this Ray cluster: its HOST:PORT.")
]


def run(
    stages: Annotated[
        list[str] | None, Argument(help="Run only these, and what they need.")
    ] = None,
    preset: Preset = None,
    settings: Annotated[
        list[str] | None,
        Option("-S", "--set", metavar="KEY=VALUE", help="Write a value into params.yaml first."),
    ] = None,
    jobs: Annotated[
        int | None, Option(min=1, help="Stages at a time. By default, as many as the cores allow.")
    ] = None,
    register: Annotated[
        bool,
        Option(
            "--register",
            help="Do as a scheduled run does: pull new data, record the run in git, register the "
            "best policies in MLflow, and push.",
        ),
    ] = False,
    ray: Ray = None,
    force: Annotated[
        list[str] | None,
        Option(metavar="STAGE", help="Run this stage or group afresh, even if it is up to date."),
    ] = None,
) -> None:
    """Run the stages that are out of date."""
    from rlyard.migrations.train_own import refuse_train_own
    from rlyard.migrations.workspace import upgrade_before_run
    from rlyard.pipeline.nightly.loop import after_run
    from rlyard.pipeline.running.launch import launch
    from rlyard.pipeline.workspace import exclusive, find_workspace

    root = find_workspace()
    refuse_train_own([*(stages or ()), *(force or ())], settings or ())
    use_cluster(ray)
    if register and stages and "report" not in stages:
        raise UserError("--register goes by the leaderboard, so name report too, or no stage.")
    for line in upgrade_before_run(root):
        print(line)
    # Without the first, Typer would end on Ctrl-C without a word.
    with exit_on_user_error(), exclusive(root), _telling(root, register) as teller:
        failures = launch(root, stages or (), preset, settings or (), jobs, force or (), register)
        if failures is None:
            print("Everything is up to date.")
            if not stages:
                _print_leaderboard(root)
        elif failures:
            print(*(f"error: {failure}" for failure in failures), sep="\n", file=sys.stderr)
            if teller:
                teller.failed(*failures)
            raise typer.Exit(USER_ERROR_EXIT if all(each.by_user for each in failures) else 1)
        if teller:
            for outcome in after_run(root):
                teller.report(outcome)


def _telling(root: Path, register: bool) -> AbstractContextManager[Teller | None]:
    """Return the context in which `--register` reports its outcomes and sends its notices."""
    if not register:
        return nullcontext()
    from rlyard.pipeline.running.telling import telling

    return telling(root)


def status(
    stages: Annotated[
        list[str] | None, Argument(help="Look only at these, and what they need.")
    ] = None,
) -> None:
    """Say which stages would run, and why."""
    from rlyard.migrations.train_own import refuse_train_own
    from rlyard.pipeline.running.status import describe_status

    refuse_train_own(stages or ())
    print(*describe_status(current_workspace(), stages or ()), sep="\n")


def tune(
    learner: Annotated[str, Argument(help="Its name on the leaderboard.")],
    searches: Annotated[
        list[str] | None,
        Option(
            "--search",
            "-s",
            metavar="KEY=VALUES",
            help="A key of its block, and 0.1..0.9, 1e-4..1e-2:log, [32,64], or one value to hold.",
        ),
    ] = None,
    trials: Annotated[int, Option(min=1, help="Total trials, earlier calls included.")] = 20,
    task: Annotated[str | None, Option(help="The task, if the workspace has several.")] = None,
    jobs: Annotated[
        int | None, Option(min=1, help="Trials at a time. By default, as many as the cores allow.")
    ] = None,
    apply: Annotated[
        bool, Option("--apply", help="Then write the best values into params.yaml.")
    ] = False,
    ray: Ray = None,
) -> None:
    """Search a learner's params on validation. The same command resumes an interrupted search."""
    from rlyard.pipeline.tuning import search

    root = current_workspace()
    use_cluster(ray)
    with exit_on_user_error():
        search.tune(root, learner, task, searches or (), trials, jobs, apply)


def current_workspace() -> Path:
    """Return the workspace to run in, or stop if it needs an upgrade first."""
    from rlyard.migrations.workspace import refuse_old_workspace
    from rlyard.pipeline.workspace import find_workspace

    for line in refuse_old_workspace(root := find_workspace()):
        print(line, file=sys.stderr)
    return root


def use_cluster(address: str | None) -> None:
    """Make the training stages of this process's runs use the cluster, if one is named."""
    from rlyard.system.local_ray import CLUSTER, check_address

    if address:
        check_address(address)
        os.environ[CLUSTER] = address


def _print_leaderboard(root: Path) -> None:
    from rlyard.evaluation.diagnosis import print_findings, read_findings
    from rlyard.evaluation.leaderboard import print_tables
    from rlyard.pipeline.paths import DIAGNOSIS, LEADERBOARD, PAGE
    from rlyard.system.files import read_json

    if (root / LEADERBOARD).exists():
        print_tables(read_json(root / LEADERBOARD))
    if (root / DIAGNOSIS).exists():
        print_findings(read_findings(root / DIAGNOSIS))
    if (root / PAGE).exists():
        print(f"The report is in {PAGE}")
