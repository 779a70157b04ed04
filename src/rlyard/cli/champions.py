"""The commands with which a person sees, approves, rolls back and releases a task's champion."""

from __future__ import annotations

from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer(
    help="See and steer the registered model that is served.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
Task = Annotated[str | None, Option(help="The task, if several have a registered model.")]


@app.command()
def show(task: Task = None) -> None:
    """Show each task's champion and challenger, and its latest versions."""
    from rlyard.pipeline.nightly import steering
    from rlyard.pipeline.workspace import find_workspace

    print(*steering.show(find_workspace(), task), sep="\n")


@app.command()
def approve(
    version: Annotated[
        int | None, Argument(min=1, help="The version that you expect. Any other is refused.")
    ] = None,
    task: Task = None,
) -> None:
    """Make the version that waits for approval the champion."""
    from rlyard.pipeline.nightly import steering
    from rlyard.pipeline.workspace import find_workspace

    print(steering.approve(find_workspace(), task, version))


@app.command()
def rollback(
    version: Annotated[
        int | None, Argument(min=1, help="Any version. The default is the champion before this.")
    ] = None,
    task: Task = None,
) -> None:
    """Make another version the champion, and keep it there until you release it."""
    from rlyard.pipeline.nightly import steering
    from rlyard.pipeline.workspace import find_workspace

    print(steering.roll_back(find_workspace(), task, version))


@app.command()
def release(task: Task = None) -> None:
    """Let runs move the aliases again, after a person has moved or deleted one."""
    from rlyard.pipeline.nightly import steering
    from rlyard.pipeline.workspace import find_workspace

    print(steering.release(find_workspace(), task))
